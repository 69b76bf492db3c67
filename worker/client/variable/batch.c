#include "worker/client/variable/batch.h"

#include "common/tensor.h"
#include "worker/client/link/query.h"
#include "worker/client/link/turn.h"
#include "worker/client/link/verdict.h"
#include "worker/client/variable/rounding.h"
#include "worker/client/variable/strings.h"

/* Staging goes out in writes of about this size. */
#define STAGING_BYTES (16 * VH_CHUNK_BYTES)

vh_batch *vh_batch_new(vh_client *client, unsigned flags)
{
    vh_batch *batch = g_malloc0(sizeof *batch + client->shard_count * sizeof *batch->shards);
    *batch = (vh_batch){client, flags & VH_SHARE, .transaction = ++client->last_serial,
                        .receipt = vh_receipt_new(client)};
    return batch;
}

void vh_batch_free(vh_batch *batch)
{
    if (!batch)
        return;
    for (int shard = 0; shard < batch->client->shard_count; shard++) {
        vh_draft_clear(&batch->shards[shard].staging);
        vh_draft_clear(&batch->shards[shard].changes);
        if (batch->shards[shard].begun && !batch->client->turns.closed)
            vh_window_end_transaction(batch->client->shards[shard], batch->transaction);
    }
    vh_receipt_free(batch->receipt);
    g_free(batch);
}

vh_wire_op *vh_batch_change(vh_batch *batch, Vh__Wire__Op__Kind kind, const vh_variable *variable,
                            int slice, int plane)
{
    vh_wire_op *op =
        vh_draft_add(&batch->shards[variable->slices[slice].shard].changes, kind, variable);
    op->part = variable->slices[slice].part + plane;
    return op;
}

vh_wire_op *vh_batch_change_entry(vh_batch *batch, int shard, Vh__Wire__Op__Kind kind,
                                  const char *entry_kind, const char *name,
                                  const vh_variable *variable)
{
    vh_wire_op *op = vh_draft_add(&batch->shards[shard].changes, kind, variable);
    op->name = vh_entry_name(vh_batch_arena(batch, shard), entry_kind, name);
    return op;
}

vh_arena *vh_batch_arena(const vh_batch *batch, int shard)
{
    return batch->shards[shard].changes.arena;
}

static void set_dims(vh_arena *arena, vh_wire_op *op, const vh_shape *shape)
{
    op->n_dims = shape->rank;
    op->dims = vh_arena_copy(arena, shape->dims, shape->rank * sizeof *shape->dims);
}

vh_wire_op *vh_batch_stage(vh_batch *batch, const vh_variable *variable, int shard, uint64_t part,
                           vh_dtype dtype, const vh_shape *shape)
{
    vh_draft *draft = &batch->shards[shard].staging;
    vh_wire_op *op = vh_draft_add(draft, VH_WIRE_OP(STAGE), variable);
    op->part = part;
    op->name = variable->name;
    op->dtype = dtype;
    set_dims(draft->arena, op, shape);
    return op;
}

/* Sends the shard's staging and, unless the transaction is only kept, its changes. */
static void send(vh_batch *batch, int shard, vh_request header, vh_receipt *receipt)
{
    vh_batch_shard *part = &batch->shards[shard];
    if (part->begun || part->staging.n_ops > 0 || header.finish != VH_FINISH(APPLY)) {
        header.transaction = batch->transaction;
        header.begins = !part->begun;
        header.snapshot = batch->snapshot;
    }
    part->begun = header.finish == VH_FINISH(KEEP) || header.finish == VH_FINISH(PREPARE);
    vh_window_send(batch->client->shards[shard], &header, &part->staging,
                   header.finish == VH_FINISH(KEEP) ? NULL : &part->changes, receipt);
}

static vh_request header_for(Vh__Wire__Request__Finish finish, bool urgent)
{
    vh_request header = VH__WIRE__REQUEST__INIT;
    header.finish = finish;
    header.urgent = urgent;
    return header;
}

static void repeat_element(const vh_tensor *scalar, char *out, size_t size)
{
    size_t filled = vh_tensor_bytes(scalar);
    memcpy(out, vh_tensor_data(scalar), filled);
    for (; filled < size; filled *= 2)
        memcpy(out + filled, out, MIN(filled, size - filled));
}

vh_status vh_batch_pack(const vh_batch *batch, const vh_tensor *value,
                        const vh_selection *selection, size_t offset, size_t size, vh_draft *draft)
{
    vh_payload *payload = &draft->payload;
    vh_span all = vh_tensor_span(value);
    bool scalar = vh_tensor_shape(value)->rank == 0;
    size_t start = 0;
    bool shares =
        batch->shares && all.owner && !scalar && vh_selection_is_contiguous(selection, &start);
    /* A server keeps an operand that fits a frame in one piece, and larger ones chunk by chunk. */
    size_t most = !batch->rounds && size <= VH_JOINED_FRAME_BYTES ? size : VH_CHUNK_BYTES;
    for (size_t done = 0, piece; done < size; done += piece) {
        piece = MIN(size - done, most);
        if (batch->rounds) {
            VH_TRY(vh_draft_add_rounded(draft, selection, offset + done, piece, all.data));
            continue;
        }
        if (shares && piece >= VH_OWN_FRAME_BYTES) {
            vh_payload_share(payload, vh_span_share(&all, start + offset + done, piece));
            continue;
        }
        char *packed;
        VH_TRY(vh_payload_reserve(payload, piece, &packed));
        if (scalar)
            repeat_element(value, packed, piece);
        else
            vh_selection_pack(selection, offset + done, piece, packed, all.data);
    }
    return VH_OK;
}

vh_status vh_batch_pass_on_staging(vh_batch *batch, int shard)
{
    size_t cost = vh_draft_cost(&batch->shards[shard].staging);
    if (cost <= STAGING_BYTES)
        return VH_OK;
    VH_TRY(vh_window_make_room(batch->client, cost, batch->step_bytes));
    VH_TRY(vh_failure_report(&batch->receipt->failure));
    /* Staged values are stored once, so waiting gains nothing. Operands may never have to be. */
    send(batch, shard, header_for(VH_FINISH(KEEP), batch->operands_staged == 0), batch->receipt);
    return VH_OK;
}

vh_status vh_batch_fill(vh_batch *batch, const vh_variable *variable, int shard, uint64_t part,
                        const vh_box *box, const vh_tensor *value, const vh_selection *selection)
{
    vh_draft *draft = &batch->shards[shard].staging;
    for (size_t offset = 0; offset < selection->bytes; offset += STAGING_BYTES) {
        vh_wire_op *op = vh_draft_add(draft, VH_WIRE_OP(FILL), variable);
        op->part = part;
        op->offset = offset;
        op->bytes = MIN(selection->bytes - offset, STAGING_BYTES);
        if (box) {
            set_dims(draft->arena, op, &box->size);
            op->n_start = op->n_dims;
            op->start = vh_arena_copy(draft->arena, box->start, op->n_start * sizeof *op->start);
        }
        VH_TRY(vh_batch_pack(batch, value, selection, offset, op->bytes, draft));
        VH_TRY(vh_batch_pass_on_staging(batch, shard));
    }
    return VH_OK;
}

vh_status vh_batch_stage_strings(vh_batch *batch, const vh_variable *variable, int slice,
                                 const vh_tensor *value)
{
    const vh_slice *where = &variable->slices[slice];
    vh_box box = vh_variable_slice_box(variable, slice);
    if (!value) {
        vh_batch_stage(batch, variable, where->shard, where->part, VH_UINT8,
                       VH_SHAPE(vh_shape_count(&box.size) * (int64_t)sizeof(uint64_t)));
        return VH_OK;
    }
    g_autoptr(vh_tensor) strings = NULL;
    g_autoptr(vh_tensor) bytes = NULL;
    VH_TRY(vh_tensor_slice(value, &box, &strings));
    VH_TRY(vh_strings_encode(strings, &bytes));
    vh_selection all = vh_select_box(NULL, VH_UINT8, vh_tensor_shape(bytes), NULL);
    vh_batch_stage(batch, variable, where->shard, where->part, VH_UINT8, vh_tensor_shape(bytes));
    return vh_batch_fill(batch, variable, where->shard, where->part, NULL, bytes, &all);
}

static bool takes_part(const vh_batch_shard *shard)
{
    return shard->begun || shard->staging.n_ops + shard->changes.n_ops > 0;
}

/* What is left to send: its cost, how many shards get some, and the last of them. */
typedef struct {
    size_t cost;
    int count, last;
} extent;

static extent extent_of(const vh_batch *batch)
{
    extent all = {0};
    for (int shard = 0; shard < batch->client->shard_count; shard++) {
        if (takes_part(&batch->shards[shard])) {
            all.cost += vh_draft_cost(&batch->shards[shard].staging) +
                        vh_draft_cost(&batch->shards[shard].changes);
            all.count++;
            all.last = shard;
        }
    }
    return all;
}

static vh_status get_ready(vh_batch *batch, unsigned flags)
{
    size_t cost = extent_of(batch).cost;
    VH_TRY(vh_window_make_room(batch->client, cost, batch->step_bytes));
    VH_TRY(vh_line_make_room(batch->client, cost));
    VH_TRY(vh_failure_report(&batch->receipt->failure));
    return flags & VH_NO_WAIT ? vh_client_take_refusal(batch->client) : VH_OK;
}

static void send_changes(vh_batch *batch)
{
    vh_client *client = batch->client;
    vh_request header = header_for(VH_FINISH(APPLY), batch->urgent);
    g_autofree uint64_t *frontier =
        extent_of(batch).count > 1 ? g_new(uint64_t, client->shard_count) : NULL;
    for (int shard = 0; frontier && shard < client->shard_count; shard++)
        frontier[header.n_frontier++] =
            client->shards[shard]->numbered + takes_part(&batch->shards[shard]);
    header.frontier = frontier;
    for (int shard = 0; shard < client->shard_count; shard++) {
        if (takes_part(&batch->shards[shard]))
            send(batch, shard, header, batch->receipt);
    }
}

/* Moves the batch's writes into the line, as the state of an operation of `type`. */
static void leave_in_line(vh_batch *batch, const vh_pending_type *type)
{
    g_autoptr(vh_pending) pending = vh_pending_new(batch->client, type, 0);
    size_t shard_bytes = batch->client->shard_count * sizeof *batch->shards;
    pending->cost = extent_of(batch).cost;
    pending->state = g_memdup2(batch, sizeof *batch + shard_bytes);
    g_rc_box_acquire(batch->receipt);
    memset(batch->shards, 0, shard_bytes);
    vh_line_join(pending);
}

static void free_left_batch(vh_pending *pending)
{
    vh_batch_free(pending->state);
}

static vh_status send_left_batch(vh_pending *pending)
{
    vh_batch *batch = pending->state;
    send_changes(batch);
    vh_receipt_settle(batch->receipt);
    return VH_OK;
}

static void send_in_order(vh_batch *batch, bool urgent)
{
    static const vh_pending_type type = {VH_ORDER_WRITE, 0, send_left_batch, free_left_batch};
    batch->urgent = urgent;
    if (vh_line_is_clear(batch->client)) {
        send_changes(batch);
        return;
    }
    batch->receipt->pending++;
    leave_in_line(batch, &type);
}

vh_status vh_batch_apply(vh_batch *batch, unsigned flags)
{
    VH_TRY(get_ready(batch, flags));
    send_in_order(batch, !(flags & VH_NO_WAIT));
    if (!(flags & VH_NO_WAIT))
        return vh_receipt_wait(batch->receipt);
    vh_receipt_defer(batch->receipt);
    return VH_OK;
}

typedef struct {
    vh_receipt *receipt;
    vh_conclusion *conclude;
    vh_variable *variable;
} following;

static vh_status follow(vh_pending *pending)
{
    const following *f = pending->state;
    if (f->receipt->pending > 0)
        return VH_NOT_YET;
    VH_TRY(vh_failure_report(&f->receipt->failure));
    return f->conclude ? f->conclude(pending, f->receipt, f->variable) : VH_OK;
}

static void stop_following(vh_pending *pending)
{
    const following *f = pending->state;
    f->receipt->follower = NULL;
    vh_receipt_free(f->receipt);
    vh_variable_free(f->variable);
}

vh_status vh_batch_start(vh_batch *batch, vh_conclusion *conclude, const vh_variable *variable,
                         vh_pending **out)
{
    static const vh_pending_type type = {VH_ORDER_NONE, sizeof(following), follow, stop_following};
    VH_TRY(get_ready(batch, 0));
    send_in_order(batch, true);
    *out = batch->receipt->follower = vh_pending_new(batch->client, &type, 1);
    *(following *)(*out)->state =
        (following){g_rc_box_acquire(batch->receipt), conclude, vh_variable_ref(variable)};
    return vh_pending_start(*out);
}

/* Locks are taken in the order of the shards, so that two transactions never deadlock. */
static vh_status prepare(vh_batch *batch, int home, GPtrArray *participants)
{
    vh_request header = header_for(VH_FINISH(PREPARE), true);
    header.home = home;
    for (int shard = 0; shard < home; shard++) {
        if (!takes_part(&batch->shards[shard]))
            continue;
        g_autoptr(vh_query) barrier = vh_query_new(batch->client->shards[shard], VH_REQUEST(READ));
        g_ptr_array_add(participants, barrier->channel);
        send(batch, shard, header, batch->receipt);
        VH_TRY(vh_query_ask(barrier));
    }
    if (batch->shards[home].begun)
        vh_window_hurry(batch->client);
    vh_status status = vh_receipt_wait(batch->receipt);
    batch->receipt->deferred = false; /* Its fate is known: it is abandoned. */
    return status;
}

static vh_status commit_across_servers(vh_batch *batch)
{
    int home = extent_of(batch).last;
    g_autoptr(GPtrArray) participants = g_ptr_array_new();
    VH_TRY(prepare(batch, home, participants));
    send(batch, home, header_for(VH_FINISH(DECIDE), true), batch->receipt);
    for (int shard = 0; shard < home; shard++)
        batch->shards[shard].begun = false;
    vh_verdict_follow(batch->client->shards[home], batch->transaction, batch->receipt,
                      participants);
    return vh_receipt_wait(batch->receipt);
}

static vh_status commit_left_batch(vh_pending *pending)
{
    VH_TAKE_TURN(pending->client);
    return commit_across_servers(pending->state);
}

vh_status vh_batch_commit(vh_batch *batch, unsigned flags)
{
    static const vh_pending_type type = {VH_ORDER_ERRAND, 0, commit_left_batch, free_left_batch};
    if (extent_of(batch).count <= 1)
        return vh_batch_apply(batch, flags);
    VH_TRY(get_ready(batch, flags));
    if (flags & VH_NO_WAIT) {
        leave_in_line(batch, &type);
        return VH_OK;
    }
    VH_TRY(vh_line_await_clear(batch->client));
    return commit_across_servers(batch);
}
