/* Reads and gathers: from what the caller asks for, to the parts that hold it. */
#include "common/box.h"
#include "common/tensor.h"
#include "worker/client/link/pending.h"
#include "worker/client/link/turn.h"
#include "worker/client/table/gather.h"
#include "worker/client/variable/fetch.h"
#include "worker/client/variable/rounding.h"
#include "worker/client/variable/strings.h"

typedef struct {
    vh_client *client;
    vh_arena *arena;
    const vh_read *reads;
    size_t count;
    bool owns_reads; /* They are a copy, with counts on their variables and ids. */
    bool at_one_cut, exact;
    uint64_t snapshot;
    vh_source *sources;
    size_t n_sources;
    size_t *first_sources; /* By read. */
    vh_tensor **values;    /* By read: the tensor that is filled, which the caller gets, */
    vh_tensor **shared;    /* unless there is one here. NULL without VH_SHARE. */
    vh_fetch *fetch;
    vh_gathers *gathers; /* From tables. */
} reading;

static bool is_rounded(const reading *r, const vh_variable *variable)
{
    return !r->exact && vh_variable_travels_rounded(variable);
}

static void add_source(reading *r, vh_source source)
{
    source.rounded = is_rounded(r, source.variable);
    if (source.selection.bytes > 0 || !source.target)
        VH_WIRE_APPEND(r->arena, r, sources, source);
}

static void add_box_sources(reading *r, const vh_read *read, vh_tensor *target,
                            vh_tensor **shared_frame)
{
    const vh_variable *variable = read->variable;
    const vh_shape *shape = vh_tensor_shape(target);
    if (!read->box && variable->slice_count == 1) {
        add_source(r,
                   (vh_source){variable, 0, NULL, vh_select_box(NULL, variable->dtype, shape, NULL),
                               target, shared_frame});
        return;
    }
    vh_box wanted = read->box ? *read->box : vh_box_whole(shape), shared;
    for (int i = 0; i < variable->slice_count; i++) {
        vh_box slice = vh_variable_slice_box(variable, i);
        if (!vh_box_intersect(&wanted, &slice, &shared))
            continue;
        vh_box in_slice = vh_box_within(&shared, &slice),
               in_target = vh_box_within(&shared, &wanted);
        add_source(r, (vh_source){variable, i, vh_arena_copy(r->arena, &in_slice, sizeof in_slice),
                                  vh_select_box(r->arena, variable->dtype, shape, &in_target),
                                  target});
    }
}

static vh_status plan_read(reading *r, const vh_read *read, size_t index)
{
    const vh_variable *variable = read->variable;
    VH_REQUIRE(!read->box || !read->ids);
    if (read->bags)
        VH_TRY(vh_variable_check_is_table(variable));
    if (variable->table)
        return vh_gathers_add(&r->gathers, read, is_rounded(r, read->variable), &r->values[index]);
    vh_rows rows;
    if (read->ids)
        VH_TRY(vh_rows_check(r->arena, variable, read->ids, &rows));
    if (read->box)
        VH_TRY(
            vh_context(vh_box_check(read->box, &variable->shape), "variable '%s'", variable->name));
    const vh_shape *shape = read->ids   ? &rows.shape
                            : read->box ? &read->box->size
                                        : &variable->shape;
    if (read->value)
        VH_TRY(vh_variable_check_value(variable, read->value, shape));
    else
        VH_TRY(vh_tensor_new(variable->dtype, shape, &r->values[index]));
    if (read->value)
        r->values[index] = vh_tensor_ref(read->value);

    vh_tensor *target = r->values[index];
    bool may_share = r->shared && !read->value && variable->slice_count == 1;
    vh_tensor **shared_frame = may_share ? &r->shared[index] : NULL;
    if (variable->dtype != VH_STRING && !read->ids) {
        add_box_sources(r, read, target, shared_frame);
        return VH_OK;
    }
    for (int i = 0; i < variable->slice_count; i++) {
        if (variable->dtype == VH_STRING)
            add_source(r, (vh_source){variable, i});
        else
            add_source(r,
                       (vh_source){variable, i, NULL, vh_select_rows(r->arena, variable, i, &rows),
                                   target, shared_frame});
    }
    return VH_OK;
}

static vh_status join_strings(const vh_variable *variable, const vh_source *sources,
                              vh_tensor **out)
{
    VH_TRY(vh_tensor_new(VH_STRING, &variable->shape, out));
    for (int i = 0; i < variable->slice_count; i++) {
        vh_box box = vh_variable_slice_box(variable, i);
        g_autoptr(vh_tensor) slice = NULL;
        VH_TRY(vh_strings_decode(sources[i].target, &box.size, &slice));
        VH_TRY(vh_tensor_paste(*out, box.start, slice));
    }
    return VH_OK;
}

/* Servers cannot index strings, so the whole variable comes, and the selection is made here. */
static vh_status finish_strings(reading *r, const vh_read *read, const vh_source *sources,
                                vh_tensor *target)
{
    const vh_variable *variable = read->variable;
    g_autoptr(vh_tensor) whole = NULL;
    VH_TRY(join_strings(variable, sources, &whole));
    vh_selection selection = vh_select_box(r->arena, VH_STRING, &variable->shape, read->box);
    if (read->ids) {
        vh_rows rows;
        VH_TRY(vh_rows_check(r->arena, variable, read->ids, &rows));
        uint32_t *places = vh_arena_alloc(r->arena, rows.count * sizeof *places);
        for (size_t i = 0; i < rows.count; i++)
            places[i] = (uint32_t)rows.ids[i];
        selection =
            (vh_selection){sizeof(vh_string), selection.bytes / MAX(variable->shape.dims[0], 1),
                           rows.count, vh_tensor_bytes(target), .places = places};
    }
    vh_selection_pack(&selection, 0, selection.bytes, vh_tensor_data(target),
                      vh_tensor_data(whole));
    vh_tensor_own_strings(target);
    return VH_OK;
}

static void drop_string_bytes(reading *r)
{
    for (size_t i = 0; i < r->n_sources; i++) {
        if (r->sources[i].variable->dtype == VH_STRING) {
            g_clear_pointer(&r->sources[i].target, vh_tensor_free);
            r->sources[i].selection = (vh_selection){0};
        }
    }
}

static void prepare_fetch(reading *r)
{
    r->fetch = vh_fetch_new(r->client, r->sources, r->n_sources, r->snapshot, r->at_one_cut);
}

static void drop_fetch(reading *r)
{
    g_clear_pointer(&r->fetch, vh_fetch_free);
    vh_gathers_rewind(r->gathers);
    drop_string_bytes(r);
}

static vh_status fetch_all(vh_pending *pending, reading *r)
{
    bool published = r->reads[0].variable->published;
    if (!r->fetch)
        prepare_fetch(r);
    vh_status status = vh_gathers_advance(r->gathers, r->snapshot);
    if (status == VH_OK || status == VH_NOT_YET) {
        vh_status of_variables = vh_fetch_advance(r->fetch);
        status = of_variables == VH_OK ? status : of_variables;
    }
    /* A published version never changes, so its parts serve unpinned while they last. */
    if (status == VH_ABORTED && (!r->snapshot || published)) {
        r->snapshot = 0;
        drop_fetch(r);
        return vh_pending_try_again(pending);
    }
    if (status == VH_NOT_FOUND && published && !r->snapshot)
        return vh_fail(VH_ABORTED, "a newer version has replaced the one that was held");
    return status;
}

static vh_status advance(vh_pending *pending)
{
    reading *r = pending->state;
    if (r->count > 0)
        VH_TRY(fetch_all(pending, r));
    for (size_t i = 0; i < r->count; i++) {
        if (r->reads[i].variable->dtype == VH_STRING)
            VH_TRY(finish_strings(r, &r->reads[i], r->sources + r->first_sources[i], r->values[i]));
        if (r->shared && r->shared[i]) {
            vh_tensor_free(r->values[i]);
            r->values[i] = g_steal_pointer(&r->shared[i]);
        }
    }
    return VH_OK;
}

static void clear(vh_pending *pending)
{
    reading *r = pending->state;
    drop_fetch(r);
    vh_gathers_free(r->gathers);
    for (size_t i = 0; i < r->count; i++) {
        if (r->shared)
            vh_tensor_free(r->shared[i]);
        if (r->owns_reads) {
            vh_variable_free((vh_variable *)r->reads[i].variable);
            vh_tensor_free((vh_tensor *)r->reads[i].ids);
        }
    }
}

static vh_status copy_reads(reading *r)
{
    const vh_read *given = r->reads;
    vh_read *copies = vh_arena_alloc(r->arena, r->count * sizeof *copies);
    r->reads = copies;
    r->owns_reads = true;
    for (size_t i = 0; i < r->count; i++) {
        const vh_tensor *ids = given[i].ids;
        copies[i] = given[i];
        copies[i].ids = NULL;
        vh_variable_ref(given[i].variable);
        if (given[i].box)
            copies[i].box = vh_arena_copy(r->arena, given[i].box, sizeof(vh_box));
        if (ids)
            VH_TRY(vh_tensor_from(vh_tensor_dtype(ids), vh_tensor_shape(ids), vh_tensor_data(ids),
                                  (vh_tensor **)&copies[i].ids));
    }
    return VH_OK;
}

static vh_status plan_all(reading *r, unsigned flags)
{
    r->first_sources = vh_arena_alloc(r->arena, r->count * sizeof *r->first_sources);
    r->exact = flags & VH_EXACT;
    if (flags & VH_SHARE)
        r->shared = vh_arena_alloc(r->arena, r->count * sizeof *r->shared);
    for (size_t i = 0; i < r->count; i++) {
        const vh_variable *variable = r->reads[i].variable;
        VH_REQUIRE(variable && variable->client == r->client);
        if (variable->snapshot != r->reads[0].variable->snapshot)
            return vh_fail(VH_INVALID_ARGUMENT,
                           "one read takes live variables, or those of one snapshot");
        r->snapshot = variable->snapshot;
        r->at_one_cut = !(flags & VH_PER_SERVER) && !variable->published;
        r->first_sources[i] = r->n_sources;
        VH_TRY(plan_read(r, &r->reads[i], i));
    }
    return VH_OK;
}

/* With VH_NO_WAIT, the operation outlasts the call's arguments. */
static vh_status start(vh_client *client, const vh_read *reads, size_t count, unsigned flags,
                       vh_pending **out)
{
    static const vh_pending_type type = {VH_ORDER_READ, sizeof(reading), advance, clear};
    VH_REQUIRE(reads || count == 0);
    g_autoptr(vh_pending) pending = vh_pending_new(client, &type, count);
    reading *r = pending->state;
    *r = (reading){client, pending->arena, reads, count, .values = pending->tensors};
    if (flags & VH_NO_WAIT)
        VH_TRY(copy_reads(r));
    VH_TRY(plan_all(r, flags));
    prepare_fetch(r);
    pending->cost = vh_fetch_cost(r->fetch) + vh_gathers_cost(r->gathers);
    pending->has_rounds = vh_fetch_has_rounds(r->fetch) || vh_gathers_have_rounds(r->gathers);
    VH_TRY(vh_gathers_announce(r->gathers));
    VH_TRY(vh_pending_start(pending));
    *out = g_steal_pointer(&pending);
    return VH_OK;
}

vh_status vh_client_start_read(vh_client *client, const vh_read *reads, size_t count,
                               unsigned flags, vh_pending **out)
{
    VH_REQUIRE(out);
    *out = NULL;
    VH_TAKE_TURN_AT_ONCE(client);
    return start(client, reads, count, flags | VH_NO_WAIT, out);
}

vh_status vh_client_read(vh_client *client, vh_read *reads, size_t count, unsigned flags)
{
    VH_TAKE_TURN_AT_ONCE(client);
    g_autoptr(vh_pending) pending = NULL;
    VH_TRY(start(client, reads, count, flags & ~VH_NO_WAIT, &pending));
    VH_TRY(vh_pending_finish(pending));
    for (size_t i = 0; i < count; i++) {
        if (!reads[i].value)
            reads[i].value = g_steal_pointer(&pending->tensors[i]);
    }
    return VH_OK;
}

static vh_status read_one(vh_read read, unsigned flags, vh_tensor **value)
{
    VH_REQUIRE(read.variable && value);
    read.value = *value;
    VH_TRY(vh_client_read(read.variable->client, &read, 1, flags));
    *value = read.value;
    return VH_OK;
}

vh_status vh_variable_read(const vh_variable *variable, vh_tensor **value)
{
    return read_one((vh_read){variable}, 0, value);
}

vh_status vh_variable_read_box(const vh_variable *variable, const vh_box *box, vh_tensor **value)
{
    return read_one((vh_read){variable, box}, 0, value);
}

vh_status vh_variable_gather(const vh_variable *variable, const vh_tensor *ids, vh_tensor **value)
{
    VH_REQUIRE(ids);
    return read_one((vh_read){variable, .ids = ids}, VH_PER_SERVER, value);
}
