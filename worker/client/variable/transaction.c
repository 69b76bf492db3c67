#include "worker/client/variable/transaction.h"

#include <unistd.h>

#include "common/box.h"
#include "worker/client/link/turn.h"
#include "worker/client/table/page.h"
#include "worker/client/variable/catalog.h"
#include "worker/client/variable/placement.h"

/* A part that the transaction has staged. */
typedef struct {
    uint64_t id;
    int64_t unwritten; /* Elements, if the writes must cover it. */
    bool is_new_value;
    vh_variable *variable;
} staged_part;

struct vh_transaction {
    vh_client *client;
    vh_batch *batch;
    GHashTable *staged;
    GHashTable *names; /* Those created or deleted. */
    bool ended;
};

static void free_staged(void *part)
{
    vh_variable_free(((staged_part *)part)->variable);
    g_free(part);
}

vh_status vh_transaction_begin(vh_client *client, unsigned flags, vh_transaction **out)
{
    VH_REQUIRE(out);
    *out = NULL;
    VH_TAKE_TURN_AT_ONCE(client);
    *out = g_new(vh_transaction, 1);
    **out = (vh_transaction){vh_client_ref(client), vh_batch_new(client, flags),
                             vh_id_table_new(free_staged),
                             g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    return VH_OK;
}

void vh_transaction_free(vh_transaction *transaction)
{
    if (!transaction || transaction->client->process != getpid())
        return;
    vh_client *client = transaction->client;
    bool open = vh_turn_insist(client);
    vh_batch_free(transaction->batch);
    if (open)
        vh_turn_end(client);
    g_hash_table_unref(transaction->staged);
    g_hash_table_unref(transaction->names);
    g_free(transaction);
    vh_client_unref(client);
}

void vh_transaction_allow_existing(vh_transaction *transaction)
{
    transaction->batch->receipt->may_exist = true;
}

/* Starts a step. The transaction counts as ended until the step succeeds. */
#define BEGIN_STEP(transaction)                         \
    VH_REQUIRE((transaction) && !(transaction)->ended); \
    (transaction)->ended = true;                        \
    VH_TAKE_TURN_AT_ONCE((transaction)->client)

static vh_status end_step(vh_transaction *transaction, vh_status status)
{
    transaction->ended = status != VH_OK;
    return status;
}

static staged_part *add_install(vh_transaction *transaction, const vh_variable *variable, int slice,
                                int plane, bool replaces)
{
    vh_wire_op *op =
        vh_batch_change(transaction->batch, VH_WIRE_OP(INSTALL), variable, slice, plane);
    op->replaces = replaces;
    staged_part *part = g_new(staged_part, 1);
    *part = (staged_part){op->part, .variable = vh_variable_ref(variable)};
    g_hash_table_replace(transaction->staged, &part->id, part);
    return part;
}

static vh_status stage_new_slice(vh_transaction *transaction, const vh_variable *variable,
                                 int slice, const vh_variable_spec *spec, bool in_place)
{
    vh_batch *batch = transaction->batch;
    const vh_slice *where = &variable->slices[slice];
    vh_box box = vh_variable_slice_box(variable, slice);
    batch->client->shards[where->shard]->stored_bytes +=
        vh_shape_count(&box.size) * vh_dtype_size(variable->dtype);
    add_install(transaction, variable, slice, 0, in_place);
    if (variable->dtype == VH_STRING)
        return vh_batch_stage_strings(batch, variable, slice, NULL);
    vh_wire_op *op =
        vh_batch_stage(batch, variable, where->shard, where->part, variable->dtype, &box.size);
    vh_arena *arena = batch->shards[where->shard].staging.arena;
    if (variable->table)
        vh_table_describe_stage(arena, variable, where->shard, op);
    if (!variable->optimizer.kind)
        return VH_OK;

    op->optimizer = vh_optimizer_text(arena, spec->optimizer);
    op->number = spec->steps;
    if (variable->table)
        return VH_OK;
    vh_slot slots[VH_MAX_SLOTS];
    for (int i = 0, count = vh_optimizer_slots(spec->optimizer, slots); i < count; i++) {
        op = vh_batch_stage(batch, variable, where->shard, where->part + 1 + i, variable->dtype,
                            slots[i].per_row ? VH_SHAPE(box.size.dims[0]) : &box.size);
        if (slots[i].initial_value != 0)
            VH_WIRE_APPEND(arena, op, scalars, slots[i].initial_value);
        add_install(transaction, variable, slice, 1 + i, in_place);
    }
    return VH_OK;
}

void vh_batch_drop_parts(vh_batch *batch, const vh_variable *variable)
{
    int planes = vh_variable_plane_count(variable);
    for (int slice = 0; slice < variable->slice_count; slice++) {
        for (int plane = 0; plane < planes; plane++)
            vh_batch_change(batch, VH_WIRE_OP(DROP), variable, slice, plane);
    }
}

static vh_status claim_name(vh_transaction *transaction, const vh_variable *variable)
{
    VH_TRY(vh_variable_check_writable(variable, transaction->client));
    if (variable->whole)
        return vh_fail(VH_INVALID_ARGUMENT, "'%s' is only a part of variable '%s'", variable->name,
                       variable->whole->name);
    if (!g_hash_table_add(transaction->names, g_strdup(variable->name)))
        return vh_fail(VH_INVALID_ARGUMENT, "variable '%s' is created or deleted twice at once",
                       variable->name);
    return VH_OK;
}

static bool fits_in_place(const vh_variable *planned, const vh_layout *layout,
                          const vh_variable *old)
{
    if (planned->dtype != old->dtype || !vh_shape_equal(&planned->shape, &old->shape) ||
        planned->optimizer.kind != old->optimizer.kind || vh_table_match(old, planned) != VH_OK)
        return false;
    for (int i = 0; i < VH_MAX_SLOTS; i++) {
        if (g_strcmp0(vh_variable_slot_name(planned, i), vh_variable_slot_name(old, i)) != 0)
            return false;
    }
    if (layout->beside)
        return vh_variable_is_beside(planned, old);
    return !vh_layout_is_given(layout) || vh_variable_has_same_slices(planned, old);
}

static vh_status plan_successor(vh_client *client, const vh_variable_spec *spec,
                                const vh_variable *old, vh_variable **out)
{
    VH_TRY(vh_variable_plan(client, spec, out));
    if (!old)
        return VH_OK;
    VH_TRY(vh_variable_check_writable(old, client));
    VH_REQUIRE(!old->whole && strcmp(old->name, spec->name) == 0);
    if (fits_in_place(*out, &spec->layout, old)) {
        g_autoptr(vh_variable) planned = *out;
        *out = vh_variable_outline(old);
        (*out)->optimizer = planned->optimizer;
        vh_variable_set_definition(*out, spec->definition);
    }
    /* A program that creates it as at first must still match, wherever the rate has gone since. */
    vh_optimizer first = (*out)->optimizer;
    first.lr = old->optimizer.lr;
    if (first.kind && vh_optimizer_compare(&old->optimizer, &first) == VH_OK)
        (*out)->optimizer = first;
    return VH_OK;
}

static vh_status create(vh_transaction *transaction, const vh_variable_spec *spec,
                        const vh_variable *old, vh_variable **out)
{
    vh_batch *batch = transaction->batch;
    g_autoptr(vh_variable) variable = NULL;
    VH_TRY(plan_successor(batch->client, spec, old, &variable));
    VH_TRY(claim_name(transaction, variable));
    int home = vh_home_shard(batch->client, variable->name);
    vh_wire_op *put = vh_batch_change_entry(batch, home, VH_WIRE_OP(PUT), VH_ENTRY_VARIABLE,
                                            variable->name, variable);
    g_autoptr(vh_arena) scratch = vh_arena_new();
    put->value =
        vh_proto_pack(vh_batch_arena(batch, home), vh_variable_describe(scratch, variable));
    put->tag = variable->id;
    put->expected_tag = old ? old->id : 0;
    bool in_place = put->tag == put->expected_tag;
    if (old && !in_place)
        vh_batch_drop_parts(batch, old);
    for (int i = 0; i < variable->slice_count; i++)
        VH_TRY(stage_new_slice(transaction, variable, i, spec, in_place));
    if (out)
        *out = g_steal_pointer(&variable);
    return VH_OK;
}

vh_status vh_transaction_create(vh_transaction *transaction, const vh_variable_spec *spec,
                                const vh_variable *replaced, vh_variable **out)
{
    if (out)
        *out = NULL;
    BEGIN_STEP(transaction);
    return end_step(transaction, create(transaction, spec, replaced, out));
}

/* Stages a new value for each slice of a live variable, unless it is staged already. */
static void begin_new_value(vh_transaction *transaction, const vh_variable *variable)
{
    for (int i = 0; i < variable->slice_count; i++) {
        const vh_slice *where = &variable->slices[i];
        if (g_hash_table_contains(transaction->staged, &where->part))
            continue;
        staged_part *part = add_install(transaction, variable, i, 0, true);
        if (variable->dtype == VH_STRING)
            continue;
        vh_box box = vh_variable_slice_box(variable, i);
        part->is_new_value = true;
        part->unwritten = vh_shape_count(&box.size);
        vh_batch_stage(transaction->batch, variable, where->shard, where->part, variable->dtype,
                       &box.size);
    }
}

static vh_status write_slice(vh_transaction *transaction, const vh_variable *variable, int slice,
                             const vh_box *written, const vh_tensor *value)
{
    if (variable->dtype == VH_STRING)
        return vh_batch_stage_strings(transaction->batch, variable, slice, value);
    const vh_slice *where = &variable->slices[slice];
    vh_box box = vh_variable_slice_box(variable, slice), shared;
    if (!vh_box_intersect(written, &box, &shared))
        return VH_OK;
    ((staged_part *)g_hash_table_lookup(transaction->staged, &where->part))->unwritten -=
        vh_shape_count(&shared.size);
    g_autoptr(vh_arena) arena = vh_arena_new();
    vh_box in_slice = vh_box_within(&shared, &box), in_value = vh_box_within(&shared, written);
    vh_selection selection = vh_select_box(arena, variable->dtype, &written->size, &in_value);
    return vh_batch_fill(transaction->batch, variable, where->shard, where->part, &in_slice, value,
                         &selection);
}

static vh_status write_box(vh_transaction *transaction, const vh_variable *variable,
                           const int64_t *start, const vh_tensor *value)
{
    VH_TRY(vh_variable_check_writable(variable, transaction->client));
    VH_TRY(vh_variable_check_not_table(variable, "be written without ids"));
    VH_TRY(vh_variable_check_value(
        variable, value, start && variable->dtype != VH_STRING ? NULL : &variable->shape));
    vh_box written = vh_box_whole(vh_tensor_shape(value));
    for (int i = 0; start && i < MIN(written.size.rank, variable->shape.rank); i++)
        written.start[i] = start[i];
    VH_TRY(vh_context(vh_box_check(&written, &variable->shape), "variable '%s'", variable->name));
    begin_new_value(transaction, variable);
    for (int i = 0; i < variable->slice_count; i++)
        VH_TRY(write_slice(transaction, variable, i, &written, value));
    return VH_OK;
}

vh_status vh_transaction_write(vh_transaction *transaction, const vh_variable *variable,
                               const int64_t *start, const vh_tensor *value)
{
    BEGIN_STEP(transaction);
    return end_step(transaction, write_box(transaction, variable, start, value));
}

vh_status vh_transaction_write_page(vh_transaction *transaction, const vh_variable *table,
                                    const vh_table_page *page)
{
    BEGIN_STEP(transaction);
    VH_TRY(vh_variable_check_is_table(table));
    VH_REQUIRE(g_hash_table_contains(transaction->staged, &table->id));
    return end_step(transaction, vh_batch_load_page(transaction->batch, table, page));
}

vh_status vh_transaction_delete(vh_transaction *transaction, const vh_variable *variable)
{
    BEGIN_STEP(transaction);
    VH_TRY(claim_name(transaction, variable));
    vh_batch_change_entry(transaction->batch, vh_home_shard(variable->client, variable->name),
                          VH_WIRE_OP(DELETE), VH_ENTRY_VARIABLE, variable->name, variable)
        ->expected_tag = variable->id;
    vh_batch_drop_parts(transaction->batch, variable);
    return end_step(transaction, VH_OK);
}

bool vh_transaction_can_expect_at_once(const vh_variable *variable, uint64_t version)
{
    uint64_t first;
    return variable->slice_count == 1 &&
           (variable->whole ? variable->whole : variable)->generation &&
           vh_variable_first_version(variable, &first) == VH_OK && version >= first;
}

/* Splits a variable's version into those of its parts. With one part, that takes no round trip. */
static vh_status split_version(const vh_variable *variable, uint64_t version,
                               uint64_t *part_versions)
{
    vh_variable_state state;
    if (!vh_transaction_can_expect_at_once(variable, version))
        VH_TRY(vh_line_await_writes(variable->client));
    if (variable->slice_count > 1)
        VH_TRY(vh_variable_stat_parts(variable, &state, part_versions));
    else
        VH_TRY(vh_variable_first_version(variable, &state.version));
    if (variable->slice_count > 1 ? version != state.version : version < state.version)
        return vh_fail(VH_ABORTED, "variable '%s': it was written since that version",
                       variable->name);
    if (variable->slice_count == 1)
        part_versions[0] = version - state.version;
    return VH_OK;
}

vh_status vh_transaction_expect(vh_transaction *transaction, const vh_variable *variable,
                                uint64_t version)
{
    BEGIN_STEP(transaction);
    VH_TRY(vh_variable_check_writable(variable, transaction->client));
    g_autofree uint64_t *part_versions = g_new0(uint64_t, variable->slice_count);
    VH_TRY(split_version(variable, version, part_versions));
    for (int i = 0; i < variable->slice_count; i++)
        vh_batch_change(transaction->batch, VH_WIRE_OP(EXPECT), variable, i, 0)->number =
            part_versions[i];
    return end_step(transaction, VH_OK);
}

vh_status vh_transaction_set_progress(vh_transaction *transaction, const vh_progress *progress)
{
    BEGIN_STEP(transaction);
    VH_REQUIRE(progress);
    VH_TRY(vh_name_check(progress->key, "job"));
    for (int shard = 0; shard < transaction->client->shard_count; shard++)
        vh_batch_change_entry(transaction->batch, shard, VH_WIRE_OP(SET_PROGRESS),
                              VH_ENTRY_PROGRESS, progress->key, NULL)
            ->number = progress->step;
    return end_step(transaction, VH_OK);
}

vh_status vh_transaction_commit(vh_transaction *transaction, unsigned flags)
{
    BEGIN_STEP(transaction);
    GHashTableIter each;
    g_hash_table_iter_init(&each, transaction->staged);
    for (void *found; g_hash_table_iter_next(&each, NULL, &found);) {
        const staged_part *part = found;
        if (part->is_new_value && part->unwritten != 0)
            return vh_fail(VH_INVALID_ARGUMENT,
                           "the writes do not cover variable '%s' exactly once",
                           part->variable->name);
    }
    return vh_batch_commit(transaction->batch, flags);
}

vh_status vh_transaction_start(vh_transaction *transaction, vh_conclusion *conclude,
                               const vh_variable *variable, vh_pending **out)
{
    BEGIN_STEP(transaction);
    return vh_batch_start(transaction->batch, conclude, variable, out);
}
