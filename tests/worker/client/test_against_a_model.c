/* Random operations on 1 to 3 servers, with restarts, against plain arrays in memory. */
#include "tests/support/sim.h"
#include "tests/support/store.h"

#include <math.h>
#include <stdio.h>

#include "varhold/pending.h"
#include "varhold/server.h"

#define NAMES 4

/* Small whole numbers, which every type below holds exactly, stand for the elements. */
typedef struct {
    vh_variable *handle; /* NULL if the variable does not exist. */
    vh_dtype dtype;
    vh_shape shape;
    int32_t *values;
    uint64_t last_version;
} model;

/* An operation under way, and how the model said that it would end when it was started. */
typedef struct {
    vh_pending *pending;
    vh_status status;
    GPtrArray *tensors;
    GString *names; /* Of the variables that it gives, if any. */
} forecast;

typedef struct {
    GRand *dice;
    vh_sim *sim; /* Or, for real servers on LMDB: */
    char *dir;
    int servers, restarts;
    vh_client *client;
    model models[NAMES];
    GQueue forecasts;
    int forecasts_checked;
} world;

static int roll(world *w, int64_t sides)
{
    return g_rand_int_range(w->dice, 0, (int)sides);
}

static const char *name_of(const world *w, const model *m)
{
    static const char *const names[NAMES] = {"a", "a/b", "weights ✓", "z\nz"};
    return names[m - w->models];
}

static unsigned some_flags(world *w)
{
    return (roll(w, 2) ? VH_NO_WAIT : 0) | (roll(w, 2) ? VH_SHARE : 0);
}

static forecast *expect(world *w, vh_status status)
{
    forecast *added = g_new(forecast, 1);
    *added =
        (forecast){NULL, status, g_ptr_array_new_with_free_func((GDestroyNotify)vh_tensor_free),
                   g_string_new("")};
    g_queue_push_tail(&w->forecasts, added);
    return added;
}

static void check_forecast(world *w, const forecast *f)
{
    assert_int_equal(vh_pending_wait(f->pending, INFINITY), f->status);
    for (guint i = 0; i < f->tensors->len; i++)
        assert_tensor_equal(vh_pending_tensor(f->pending, i), f->tensors->pdata[i]);
    const vh_variable_list *variables = vh_pending_variables(f->pending);
    g_autoptr(GString) names = g_string_new("");
    for (size_t i = 0; variables && i < variables->count; i++)
        g_string_append(names, vh_variable_name(variables->items[i]));
    assert_string_equal(names->str, f->names->str);
    w->forecasts_checked++;
}

/* Takes any one, so that they end in any order. Some are abandoned. */
static void settle_a_forecast(world *w, model *)
{
    forecast *f = g_queue_pop_nth(&w->forecasts, roll(w, w->forecasts.length + 1));
    if (!f)
        return;
    if (f->status != VH_OK || roll(w, 8))
        check_forecast(w, f);
    vh_pending_free(f->pending);
    g_ptr_array_unref(f->tensors);
    g_string_free(f->names, TRUE);
    g_free(f);
}

static void settle_all(world *w)
{
    while (w->forecasts.length > 0)
        settle_a_forecast(w, NULL);
}

/* Reads now, or starts to. It takes over `wanted`. */
static void check_reads(world *w, vh_read *reads, vh_tensor **wanted, size_t count, unsigned flags)
{
    forecast *later = roll(w, 3) ? expect(w, VH_OK) : NULL;
    if (later)
        assert_ok(vh_client_start_read(w->client, reads, count, flags, &later->pending));
    else
        assert_ok(vh_client_read(w->client, reads, count, flags));
    for (size_t i = 0; i < count; i++) {
        if (later)
            g_ptr_array_add(later->tensors, vh_tensor_ref(wanted[i]));
        else
            assert_tensor_equal(reads[i].value, wanted[i]);
        vh_tensor_free(reads[i].value);
        vh_tensor_free(wanted[i]);
    }
}

static vh_tensor *as_tensor(vh_dtype dtype, const vh_shape *shape, const int32_t *values)
{
    vh_tensor *tensor;
    assert_ok(vh_tensor_new(dtype, shape, &tensor));
    void *data = vh_tensor_data(tensor);
    for (int64_t i = 0, count = vh_tensor_count(tensor); i < count; i++) {
        char text[16];
        if (dtype == VH_STRING)
            assert_ok(vh_tensor_set_string(tensor, i, text,
                                           values[i] ? sprintf(text, "%d", values[i]) + 1 : 0));
        else if (dtype == VH_FLOAT64)
            ((double *)data)[i] = values[i];
        else if (dtype == VH_FLOAT32)
            ((float *)data)[i] = (float)values[i];
        else
            ((int16_t *)data)[i] = (int16_t)values[i];
    }
    return tensor;
}

static int32_t *random_values(world *w, const vh_shape *shape)
{
    int64_t count = vh_shape_count(shape);
    int32_t *values = g_new(int32_t, count + 1);
    uint32_t bits = g_rand_int(w->dice);
    for (int64_t i = 0; i < count; i++)
        values[i] = (int32_t)((bits = bits * 1664525 + 1013904223) >> 27) - 16;
    return values;
}

/* Now and then large enough for several chunks and several answers. */
static vh_shape random_shape(world *w, vh_dtype dtype)
{
    if (dtype != VH_STRING && roll(w, 10) == 0)
        return (vh_shape){2, {500 + roll(w, 200), 200 + roll(w, 100)}};
    vh_shape shape = {roll(w, 4)};
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = roll(w, 20) ? 1 + roll(w, 9) : 0;
    return shape;
}

static vh_layout random_layout(world *w, const vh_shape *shape)
{
    int axis = shape->rank ? roll(w, shape->rank) : 0;
    return shape->rank ? (vh_layout){roll(w, 1 + MIN(shape->dims[axis], 5)), axis} : (vh_layout){0};
}

static void create(world *w, model *m)
{
    static const vh_dtype dtypes[] = {VH_FLOAT32, VH_FLOAT64, VH_INT16, VH_STRING};
    m->dtype = dtypes[roll(w, 4)];
    m->shape = random_shape(w, m->dtype);
    bool zeros = roll(w, 4) == 0;
    m->values =
        zeros ? g_new0(int32_t, vh_shape_count(&m->shape) + 1) : random_values(w, &m->shape);
    g_autoptr(vh_tensor) value = zeros ? NULL : as_tensor(m->dtype, &m->shape, m->values);
    vh_variable_spec spec = {name_of(w, m), m->dtype, m->shape, random_layout(w, &m->shape)};
    if (roll(w, 2)) {
        assert_ok(vh_client_create(w->client, &spec, value, some_flags(w), NULL));
    } else {
        vh_pending *pending;
        assert_ok(vh_client_start_create(w->client, &spec, value, some_flags(w), &pending));
        assert_ok(vh_pending_wait(pending, INFINITY));
        m->handle = vh_variable_ref(vh_pending_variables(pending)->items[0]);
        vh_pending_free(pending);
        return;
    }
    m->handle = found(w->client, spec.name);
}

static void create_again(world *w, model *m)
{
    vh_variable_spec spec = {name_of(w, m), m->dtype, m->shape};
    assert_ok(vh_client_create(w->client, &spec, NULL, some_flags(w), NULL));
    forecast *same = expect(w, VH_OK);
    g_string_assign(same->names, spec.name);
    assert_ok(vh_client_start_create(w->client, &spec, NULL, 0, &same->pending));
    spec.dtype = VH_BOOL;
    if (roll(w, 2)) {
        assert_ok(
            vh_client_start_create(w->client, &spec, NULL, 0, &expect(w, VH_MISMATCH)->pending));
        return;
    }
    vh_status status = vh_client_create(w->client, &spec, NULL, some_flags(w), NULL);
    assert_fails(status == VH_OK ? vh_client_flush(w->client) : status, VH_MISMATCH, "not bool");
}

static void forget(model *m)
{
    g_clear_pointer(&m->handle, vh_variable_free);
    g_clear_pointer(&m->values, g_free);
}

static void delete_it(world *w, model *m)
{
    assert_ok(vh_variable_delete(m->handle, some_flags(w)));
    forget(m);
    assert_fails(vh_client_find(w->client, name_of(w, m), &m->handle), VH_NOT_FOUND, "no variable");
}

static void assign(world *w, model *m)
{
    g_free(m->values);
    m->values = random_values(w, &m->shape);
    g_autoptr(vh_tensor) value = as_tensor(m->dtype, &m->shape, m->values);
    assert_ok(vh_variable_assign(m->handle, value, some_flags(w)));
}

static void compare_and_assign(world *w, model *m)
{
    vh_variable_state state;
    assert_ok(vh_variable_stat(m->handle, &state));
    assert_true(state.version > m->last_version);
    m->last_version = state.version;
    int32_t *values = random_values(w, &m->shape);
    g_autoptr(vh_tensor) value = as_tensor(m->dtype, &m->shape, values);
    g_autoptr(vh_tensor) old = as_tensor(m->dtype, &m->shape, m->values);
    for (int attempt = 0; attempt < 2; attempt++) {
        const vh_tensor *offered = attempt == 0 ? value : old;
        bool assigned = attempt == 0;
        if (roll(w, 2))
            assert_ok(
                vh_variable_compare_and_assign(m->handle, state.version, offered, 0, &assigned));
        else
            assert_ok(vh_variable_start_compare_and_assign(
                m->handle, state.version, offered, some_flags(w) & VH_SHARE,
                &expect(w, assigned ? VH_OK : VH_ABORTED)->pending));
        assert_true(assigned == (attempt == 0));
    }
    g_free(m->values);
    m->values = values;
}

static int32_t combine(vh_rule rule, int32_t old, int32_t operand)
{
    switch (rule) {
    case VH_ADD:
        return old + operand;
    case VH_SUBTRACT:
        return old - operand;
    case VH_MIN:
        return MIN(old, operand);
    case VH_MAX:
        return MAX(old, operand);
    default:
        return operand;
    }
}

static void add_or_subtract(world *w, model *m)
{
    if (m->dtype == VH_STRING)
        return;
    vh_rule rule = roll(w, 2) ? VH_ADD : VH_SUBTRACT;
    g_autofree int32_t *values = random_values(w, &m->shape);
    g_autoptr(vh_tensor) operand = as_tensor(m->dtype, &m->shape, values);
    for (int64_t i = 0, count = vh_shape_count(&m->shape); i < count; i++)
        m->values[i] = combine(rule, m->values[i], values[i]);
    if (rule == VH_ADD && m->shape.rank == 0 && roll(w, 4)) {
        forecast *counted = expect(w, VH_OK);
        g_ptr_array_add(counted->tensors, as_tensor(m->dtype, &m->shape, m->values));
        assert_ok(vh_variable_start_increment(m->handle, operand, &counted->pending));
        return;
    }
    assert_ok((rule == VH_ADD ? vh_variable_add : vh_variable_subtract)(m->handle, operand,
                                                                        some_flags(w)));
}

/* NULL if the variable has no rows. Sets the shape of those picked, and the elements in each. */
static vh_tensor *random_ids(world *w, const model *m, vh_shape *rows, int64_t *width)
{
    if (m->shape.rank == 0 || m->shape.dims[0] == 0)
        return NULL;
    *width = vh_shape_count(&m->shape) / m->shape.dims[0];
    *rows = m->shape;
    rows->dims[0] = roll(w, roll(w, 8) ? 12 : 1000);
    vh_tensor *ids;
    assert_ok(vh_tensor_new(VH_INT64, VH_SHAPE(rows->dims[0]), &ids));
    for (int64_t i = 0; i < rows->dims[0]; i++)
        ((int64_t *)vh_tensor_data(ids))[i] = roll(w, m->shape.dims[0]);
    return ids;
}

static void scatter(world *w, model *m)
{
    static const vh_rule rules[] = {VH_ASSIGN, VH_MIN, VH_MAX, VH_ADD};
    vh_shape shape;
    int64_t width;
    g_autoptr(vh_tensor) ids = random_ids(w, m, &shape, &width);
    if (!ids)
        return;
    vh_rule rule = rules[m->dtype == VH_STRING ? 0 : roll(w, 4)];
    g_autofree int32_t *values = random_values(w, &shape);
    g_autoptr(vh_tensor) rows = as_tensor(m->dtype, &shape, values);
    assert_ok(vh_variable_scatter(m->handle, rule, ids, rows, some_flags(w)));
    const int64_t *picked = vh_tensor_data(ids);
    for (int64_t i = 0; i < shape.dims[0] * width; i++) {
        int32_t *element = &m->values[picked[i / width] * width + i % width];
        *element = combine(rule, *element, values[i]);
    }
}

static void gather(world *w, model *m)
{
    vh_shape shape;
    int64_t width;
    g_autoptr(vh_tensor) ids = random_ids(w, m, &shape, &width);
    if (!ids)
        return;
    g_autofree int32_t *values = random_values(w, &shape);
    const int64_t *picked = vh_tensor_data(ids);
    for (int64_t i = 0; i < shape.dims[0] * width; i++)
        values[i] = m->values[picked[i / width] * width + i % width];
    vh_tensor *want = as_tensor(m->dtype, &shape, values);
    check_reads(w, &(vh_read){m->handle, .ids = ids}, &want, 1, VH_PER_SERVER);
}

static void read_a_box(world *w, model *m)
{
    vh_box box = {.size = m->shape};
    for (int i = 0; i < m->shape.rank; i++) {
        box.start[i] = roll(w, 2) ? roll(w, m->shape.dims[i] + 1) : 0;
        box.size.dims[i] -= box.start[i];
        box.size.dims[i] -= roll(w, 2) ? roll(w, box.size.dims[i] + 1) : 0;
    }
    g_autoptr(vh_tensor) whole = as_tensor(m->dtype, &m->shape, m->values);
    vh_tensor *want, *got = NULL;
    assert_ok(vh_tensor_slice(whole, &box, &want));
    if (roll(w, 2))
        assert_ok(vh_tensor_zeros(m->dtype, &box.size, &got));
    check_reads(w, &(vh_read){m->handle, &box, .value = got}, &want, 1, 0);
}

static void move(world *w, model *m)
{
    vh_layout layout = random_layout(w, &m->shape);
    g_autoptr(vh_variable) old = m->handle;
    assert_ok(vh_variable_move(old, &layout, &m->handle));
}

static void read_everything(world *w, model *)
{
    vh_variable_list list;
    vh_read reads[NAMES];
    vh_tensor *wanted[NAMES];
    size_t count = 0;
    assert_ok(vh_client_list(w->client, "", 0, &list));
    for (const model *m = w->models; m < w->models + NAMES; m++) {
        if (!m->values)
            continue;
        assert_true(count < list.count);
        assert_string_equal(vh_variable_name(list.items[count]), name_of(w, m));
        reads[count] = (vh_read){list.items[count]};
        wanted[count++] = as_tensor(m->dtype, &m->shape, m->values);
    }
    assert_int_equal(count, list.count);
    check_reads(w, reads, wanted, count, some_flags(w) & VH_SHARE);
    vh_variable_list_clear(&list);
}

static void start_a_listing(world *w, model *)
{
    forecast *listed = expect(w, VH_OK);
    for (const model *m = w->models; m < w->models + NAMES; m++)
        g_string_append(listed->names, m->values ? name_of(w, m) : "");
    assert_ok(vh_client_start_list(w->client, "", 0, &listed->pending));
}

static void restart(world *w, model *)
{
    w->restarts++;
    if (w->sim) {
        sim_crash(w->sim, roll(w, w->servers), 0.1);
        return;
    }
    settle_all(w);
    assert_ok(vh_client_close(w->client));
    assert_ok(vh_client_open(w->dir, NULL, &w->client));
    for (model *m = w->models; m < w->models + NAMES; m++) {
        vh_variable_free(m->handle);
        m->handle = m->values ? found(w->client, name_of(w, m)) : NULL;
    }
}

static void play(world *w, int steps)
{
    static void (*const moves[])(world *, model *) = {create_again,
                                                      delete_it,
                                                      assign,
                                                      compare_and_assign,
                                                      add_or_subtract,
                                                      add_or_subtract,
                                                      scatter,
                                                      scatter,
                                                      gather,
                                                      read_a_box,
                                                      move,
                                                      read_everything,
                                                      restart,
                                                      gather,
                                                      read_a_box,
                                                      start_a_listing,
                                                      settle_a_forecast,
                                                      settle_a_forecast};
    for (int step = 0; step < steps; step++) {
        model *m = &w->models[roll(w, NAMES)];
        (m->handle ? moves[roll(w, G_N_ELEMENTS(moves))] : create)(w, m);
    }
    assert_ok(vh_client_flush(w->client));
    restart(w, NULL);
    read_everything(w, NULL);
    settle_all(w);
    assert_true(w->restarts > 1 && w->forecasts_checked > 10);
    for (model *m = w->models; m < w->models + NAMES; m++)
        forget(m);
}

static void simulated_servers_that_crash_follow_the_model(void **)
{
    for (uint32_t seed = 0; seed < seed_count(12); seed++) {
        g_autoptr(vh_sim) sim = sim_new(1 + (int)seed % 3, seed);
        *sim_faults_of(sim) = (sim_faults){.lose = 0.005, .repeat = 0.005, .disconnect = 0.005};
        play(&(world){sim_dice(sim), sim, .servers = 1 + (int)seed % 3, .client = sim_connect(sim)},
             250);
    }
}

static void real_servers_on_lmdb_follow_the_model(void **)
{
    for (uint32_t seed = 0; seed < seed_count(3); seed++) {
        g_autoptr(GRand) dice = g_rand_new_with_seed(seed);
        world w = {dice, .dir = make_scratch()};
        char **shards;
        assert_ok(vh_store_shards(w.dir, 1 + (int)seed % 3, &shards));
        vh_store_shards_free(shards);
        assert_ok(vh_client_open(w.dir, NULL, &w.client));
        play(&w, 250);
        assert_ok(vh_client_close(w.client));
        remove_scratch(w.dir);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(simulated_servers_that_crash_follow_the_model),
        cmocka_unit_test(real_servers_on_lmdb_follow_the_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
