/* Reads and gathers: from what the caller asks for, to the parts that hold it. */
#include "common/box.h"
#include "common/tensor.h"
#include "worker/client/link/turn.h"
#include "worker/client/link/wait.h"
#include "worker/client/variable/fetch.h"
#include "worker/client/variable/strings.h"

typedef struct {
    vh_client *client;
    vh_arena *arena;
    vh_source *sources;
    size_t n_sources;
    vh_tensor **made;   /* By read: the tensor that the caller gets on success, */
    vh_tensor **shared; /* unless there is one here. NULL without VH_SHARE. */
} reading;

static void add_source(reading *r, vh_source source)
{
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
    vh_tensor **made = &r->made[index];
    const vh_variable *variable = read->variable;
    VH_REQUIRE(!read->box || !read->ids);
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
        VH_TRY(vh_tensor_new(variable->dtype, shape, made));

    vh_tensor *target = read->value ? read->value : *made;
    if (variable->dtype != VH_STRING && !read->ids) {
        add_box_sources(r, read, target, r->shared && !read->value ? &r->shared[index] : NULL);
        return VH_OK;
    }
    for (int i = 0; i < variable->slice_count; i++) {
        if (variable->dtype == VH_STRING)
            add_source(r, (vh_source){variable, i});
        else
            add_source(r, (vh_source){variable, i, NULL,
                                      vh_select_rows(r->arena, variable, i, &rows), target});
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

static vh_status fetch_all(reading *r, const vh_variable *first, unsigned flags)
{
    vh_status status = VH_OK;
    if (first->snapshot) {
        status = vh_fetch(r->client, r->sources, r->n_sources, first->snapshot, false);
        /* A published version never changes, so its parts serve unpinned while they last. */
        if (status != VH_ABORTED || !first->published)
            return status;
    }
    vh_retry retry = {r->client};
    do {
        drop_string_bytes(r);
        status = vh_fetch(r->client, r->sources, r->n_sources, 0,
                          !(flags & VH_PER_SERVER) && !first->published);
    } while (vh_retry_again(&retry, &status));
    if (status == VH_NOT_FOUND && first->published)
        return vh_fail(VH_ABORTED, "a newer version has replaced the one that was held");
    return status;
}

static vh_status read_all(reading *r, const vh_read *reads, size_t count, unsigned flags)
{
    size_t *first_sources = vh_arena_alloc(r->arena, count * sizeof *first_sources);
    for (size_t i = 0; i < count; i++) {
        const vh_variable *variable = reads[i].variable;
        VH_REQUIRE(variable && variable->client == r->client);
        if (variable->snapshot != reads[0].variable->snapshot)
            return vh_fail(VH_INVALID_ARGUMENT,
                           "one read takes live variables, or those of one snapshot");
        first_sources[i] = r->n_sources;
        VH_TRY(plan_read(r, &reads[i], i));
    }
    VH_TRY(fetch_all(r, reads[0].variable, flags));
    for (size_t i = 0; i < count; i++) {
        if (reads[i].variable->dtype == VH_STRING)
            VH_TRY(finish_strings(r, &reads[i], r->sources + first_sources[i],
                                  r->made[i] ? r->made[i] : reads[i].value));
    }
    return VH_OK;
}

vh_status vh_client_read(vh_client *client, vh_read *reads, size_t count, unsigned flags)
{
    VH_REQUIRE(reads || count == 0);
    VH_TAKE_TURN(client);
    if (count == 0)
        return VH_OK;
    g_autoptr(vh_arena) arena = vh_arena_new();
    reading r = {client, arena, .made = vh_arena_alloc(arena, count * sizeof(vh_tensor *))};
    if (flags & VH_SHARE)
        r.shared = vh_arena_alloc(arena, count * sizeof(vh_tensor *));
    vh_status status = read_all(&r, reads, count, flags);
    drop_string_bytes(&r);
    for (size_t i = 0; i < count; i++) {
        if (r.shared && r.shared[i]) {
            vh_tensor_free(r.made[i]);
            r.made[i] = r.shared[i];
        }
        if (status == VH_OK && r.made[i])
            reads[i].value = r.made[i];
        else
            vh_tensor_free(r.made[i]);
    }
    return status;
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
