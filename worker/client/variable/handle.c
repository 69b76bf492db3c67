#include "worker/client/variable/handle.h"

#include "common/crc.h"
#include "worker/client/table/handle.h"

#define PART_BITS 12
static_assert(VH_MAX_PARTITIONS * VH_PLANES <= 1 << PART_BITS, "parts fit below the id");

vh_variable *vh_variable_alloc(vh_client *client, const char *name, vh_dtype dtype,
                               const vh_shape *shape, int slice_count)
{
    size_t slice_bytes = sizeof(vh_slice) + 2 * sizeof(int64_t) * shape->rank;
    vh_variable *variable = g_malloc(sizeof *variable + slice_count * slice_bytes);
    *variable =
        (vh_variable){1, vh_client_ref(client), g_strdup(name), 0, dtype, *shape, slice_count};
    variable->slices = (vh_slice *)(variable + 1);
    variable->bounds = (int64_t *)(variable->slices + slice_count);
    return variable;
}

vh_variable *vh_variable_ref(const vh_variable *variable)
{
    vh_variable *shared = (vh_variable *)variable;
    if (shared)
        atomic_fetch_add_explicit(&shared->owners, 1, memory_order_relaxed);
    return shared;
}

void vh_variable_free(vh_variable *variable)
{
    if (!variable || atomic_fetch_sub(&variable->owners, 1) > 1)
        return;
    vh_variable_set_definition(variable, NULL);
    vh_variable_free(variable->whole);
    vh_client_unref(variable->client);
    g_free(variable->table);
    g_free(variable->name);
    g_free(variable);
}

uint64_t vh_variable_new_id(vh_client *client)
{
    return client->network.random(client->network.context) << PART_BITS | (uint64_t)1 << 63;
}

void vh_variable_set_id(vh_variable *variable, uint64_t id)
{
    variable->id = id;
    for (int i = 0; i < variable->slice_count; i++)
        variable->slices[i].part = id + (uint64_t)i * VH_PLANES;
}

bool vh_variable_has_part(const vh_variable *variable, uint64_t part)
{
    return part >> PART_BITS == variable->id >> PART_BITS;
}

void vh_variable_set_slice(vh_variable *variable, int slice, const vh_box *box, int shard)
{
    size_t rank = variable->shape.rank;
    memcpy(variable->bounds + 2 * rank * slice, box->start, rank * sizeof(int64_t));
    memcpy(variable->bounds + 2 * rank * slice + rank, box->size.dims, rank * sizeof(int64_t));
    variable->slices[slice].shard = shard;
}

vh_box vh_variable_slice_box(const vh_variable *variable, int slice)
{
    size_t rank = variable->shape.rank;
    vh_box box = {.size.rank = (int)rank};
    if (slice >= 0 && slice < variable->slice_count) {
        memcpy(box.start, variable->bounds + 2 * rank * slice, rank * sizeof(int64_t));
        memcpy(box.size.dims, variable->bounds + 2 * rank * slice + rank, rank * sizeof(int64_t));
    }
    return box;
}

void vh_variable_set_definition(vh_variable *variable, const vh_variable_def *definition)
{
    vh_variable_def *old = variable->definition;
    if (old) {
        g_free((char *)old->variable_name);
        g_free((char *)old->initial_value_name);
        g_free((char *)old->initializer_name);
        g_free((char *)old->snapshot_name);
        g_free(old);
    }
    vh_variable_def *copy = variable->definition = g_memdup2(definition, sizeof *definition);
    if (!copy)
        return;
    const char **names[] = {&copy->variable_name, &copy->initial_value_name,
                            &copy->initializer_name, &copy->snapshot_name};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        *names[i] = g_strdup(*names[i] ? *names[i] : "");
}

const char *vh_variable_name(const vh_variable *variable)
{
    return variable->name;
}

vh_dtype vh_variable_dtype(const vh_variable *variable)
{
    return variable->dtype;
}

const vh_shape *vh_variable_shape(const vh_variable *variable)
{
    return &variable->shape;
}

size_t vh_variable_bytes(const vh_variable *variable)
{
    return vh_shape_count(&variable->shape) * vh_dtype_size(variable->dtype);
}

const vh_variable_def *vh_variable_definition(const vh_variable *variable)
{
    return variable->definition;
}

int vh_variable_slice_count(const vh_variable *variable)
{
    return variable->slice_count;
}

int vh_variable_slice_shard(const vh_variable *variable, int slice)
{
    return slice >= 0 && slice < variable->slice_count ? variable->slices[slice].shard : -1;
}

bool vh_variable_has_same_slices(const vh_variable *a, const vh_variable *b)
{
    return vh_shape_equal(&a->shape, &b->shape) && a->slice_count == b->slice_count &&
           memcmp(a->bounds, b->bounds, 2 * sizeof(int64_t) * a->shape.rank * a->slice_count) == 0;
}

bool vh_variable_is_beside(const vh_variable *a, const vh_variable *b)
{
    bool beside = vh_variable_has_same_slices(a, b);
    for (int i = 0; beside && i < a->slice_count; i++)
        beside = a->slices[i].shard == b->slices[i].shard;
    return beside;
}

vh_optimizer_kind vh_variable_optimizer_kind(const vh_variable *variable)
{
    return variable->optimizer.kind;
}

static int list_slots(const vh_variable *variable, vh_slot slots[VH_MAX_SLOTS])
{
    return variable->optimizer.kind ? vh_optimizer_slots(&variable->optimizer, slots) : 0;
}

int vh_variable_slot_count(const vh_variable *variable)
{
    return list_slots(variable, (vh_slot[VH_MAX_SLOTS]){0});
}

const char *vh_variable_slot_name(const vh_variable *variable, int index)
{
    vh_slot slots[VH_MAX_SLOTS];
    return index >= 0 && index < list_slots(variable, slots) ? slots[index].name : NULL;
}

/* Slices `first` and on, `count` of them, with `plane` added to their parts. */
static vh_variable *copy_slices(const vh_variable *variable, const char *name,
                                const vh_shape *shape, int first, int count, int plane)
{
    vh_variable *copy = vh_variable_alloc(variable->client, name, variable->dtype, shape, count);
    copy->id = variable->id;
    copy->table = g_memdup2(variable->table, sizeof *variable->table);
    for (int i = 0; i < count; i++) {
        vh_box box = vh_variable_slice_box(variable, first + i);
        if (count == 1)
            memset(box.start, 0, sizeof box.start);
        vh_variable_set_slice(copy, i, &box, variable->slices[first + i].shard);
        copy->slices[i].part = variable->slices[first + i].part + plane;
    }
    return copy;
}

vh_variable *vh_variable_outline(const vh_variable *variable)
{
    return copy_slices(variable, variable->name, &variable->shape, 0, variable->slice_count, 0);
}

static vh_variable *make_view(vh_variable *view, const vh_variable *variable)
{
    view->whole = vh_variable_ref(variable->whole ? variable->whole : variable);
    view->snapshot = variable->snapshot;
    view->published = variable->published;
    return view;
}

vh_status vh_variable_slot(const vh_variable *variable, const char *name, vh_variable **out)
{
    VH_REQUIRE(variable && name && out);
    *out = NULL;
    VH_TRY(vh_variable_check_not_table(variable, "give its slots but in a scan"));
    vh_slot slots[VH_MAX_SLOTS];
    int count = list_slots(variable, slots), index = 0;
    while (index < count && strcmp(slots[index].name, name) != 0)
        index++;
    if (index == count)
        return vh_fail(VH_NOT_FOUND, "variable '%s' has no slot '%s'", variable->name, name);
    g_autofree char *full_name = g_strconcat(variable->name, "/", name, NULL);
    vh_shape shape = variable->shape;
    if (slots[index].per_row)
        shape.rank = 1;
    *out = make_view(copy_slices(variable, full_name, &shape, 0, variable->slice_count, 1 + index),
                     variable);
    return VH_OK;
}

vh_status vh_variable_slice(const vh_variable *variable, int slice, vh_variable **out)
{
    VH_REQUIRE(variable && out);
    *out = NULL;
    VH_TRY(vh_variable_check_not_table(variable, "be sliced"));
    VH_REQUIRE(slice >= 0 && slice < variable->slice_count);
    g_autofree char *name = g_strdup_printf("%s/part_%d", variable->name, slice);
    vh_box box = vh_variable_slice_box(variable, slice);
    *out = make_view(copy_slices(variable, name, &box.size, slice, 1, 0), variable);
    (*out)->optimizer = variable->optimizer;
    return VH_OK;
}

vh_status vh_variable_check_writable(const vh_variable *variable, const vh_client *client)
{
    VH_REQUIRE(variable && variable->client == client);
    if (variable->snapshot)
        return vh_fail(VH_INVALID_ARGUMENT,
                       "variable '%s' is from a snapshot, and cannot be written", variable->name);
    return VH_OK;
}

vh_status vh_variable_check_value(const vh_variable *variable, const vh_tensor *value,
                                  const vh_shape *shape)
{
    VH_REQUIRE(value);
    if (shape == &variable->shape)
        VH_TRY(vh_variable_check_not_table(variable, "be written without ids"));
    if (vh_tensor_dtype(value) != variable->dtype)
        return vh_fail(VH_INVALID_ARGUMENT, "variable '%s' has the dtype %s, not %s",
                       variable->name, vh_dtype_name(variable->dtype),
                       vh_dtype_name(vh_tensor_dtype(value)));
    if (shape && !vh_shape_equal(vh_tensor_shape(value), shape))
        return vh_fail(VH_INVALID_ARGUMENT, "variable '%s' needs the shape %s, not %s",
                       variable->name, vh_shape_format(shape).text,
                       vh_shape_format(vh_tensor_shape(value)).text);
    return VH_OK;
}

vh_status vh_name_check(const char *name, const char *what)
{
    if (!name || !*name)
        return vh_fail(VH_INVALID_ARGUMENT, "a %s needs a name", what);
    if (strnlen(name, VH_MAX_NAME + 1) > VH_MAX_NAME)
        return vh_fail(VH_LIMIT, "a %s's name has at most %d bytes", what, VH_MAX_NAME);
    if (!g_utf8_validate(name, -1, NULL))
        return vh_fail(VH_INVALID_ARGUMENT, "the %s name '%s' is not UTF-8", what, name);
    return VH_OK;
}

char *vh_entry_name(vh_arena *arena, const char *kind, const char *name)
{
    char *joined = vh_arena_alloc(arena, strlen(kind) + strlen(name) + 1);
    stpcpy(stpcpy(joined, kind), name);
    return joined;
}

int vh_home_shard(const vh_client *client, const char *name)
{
    /* A CRC is linear, so similar names would pile up without the product that mixes its bits. */
    uint64_t crc = vh_crc32c(0, name, strlen(name));
    return (int)(((crc * 0x9e3779b97f4a7c15U) >> 32) % (uint64_t)client->shard_count);
}
