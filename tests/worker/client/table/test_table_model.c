/* Random calls on a table, with faults and little memory, against a plain model of it. */
#include "common/ids.h"
#include "paramserver/rules/first_value.h"
#include "tests/support/sim.h"
#include "tests/support/tables.h"
#include "varhold/snapshot.h"

#define ID_COUNT 400
#define MOST_DIM 2048
#define RATE 0.25F

/* What the model knows of one id, as a row or as a candidate. */
typedef struct {
    bool present;
    int64_t used; /* Its shard's clock then. */
    uint32_t sights;
    float *value; /* And then the velocity. */
} known;

typedef struct {
    known rows[ID_COUNT], candidates[ID_COUNT];
    int64_t clocks[SIM_MAX_SERVERS];
    float *memory;
} contents;

typedef struct {
    vh_sim *sim;
    GRand *dice;
    vh_client *client;
    vh_variable *table;
    vh_table_settings settings;
    vh_optimizer optimizer;
    int servers;
    int64_t dim;
    contents now, held, published;
    vh_snapshot *snapshot;
    bool has_published;
} trial;

/* Spread over all of int64, the ends included. */
static int64_t id_of(int number)
{
    return number == 0 ? 0 : number == 1 ? INT64_MIN : number == 2 ? -1 : (int64_t)vh_mix(number);
}

static int shard_of(const trial *t, int number)
{
    return (int)vh_id_shard(id_of(number), t->servers);
}

static int roll(trial *t, int end)
{
    return g_rand_int_range(t->dice, 0, end);
}

static void copy_contents(const trial *t, contents *to, const contents *from)
{
    g_free(to->memory);
    *to = *from;
    size_t floats = 2 * t->dim * ID_COUNT;
    to->memory =
        from->memory ? g_memdup2(from->memory, floats * sizeof(float)) : g_new0(float, floats);
    for (int i = 0; i < ID_COUNT; i++)
        to->rows[i].value = to->memory + 2 * t->dim * i;
}

/* A call's ids, with repeats, by their numbers. */
typedef struct {
    int count, numbers[ID_COUNT];
    vh_tensor *ids;
} call;

static call draw_call(trial *t)
{
    call c = {roll(t, 4) ? roll(t, 40) : roll(t, 200)};
    c.ids = id_range(0, c.count);
    for (int i = 0, range = roll(t, 2) ? ID_COUNT : 30; i < c.count; i++)
        ((int64_t *)vh_tensor_data(c.ids))[i] = id_of(c.numbers[i] = roll(t, range));
    return c;
}

/* Multiples of 1/8, so that sums are exact in any order. */
static vh_tensor *draw_floats(trial *t, const vh_shape *shape)
{
    vh_tensor *tensor = filled_with(0, shape);
    uint64_t state = g_rand_int(t->dice);
    for (int64_t i = 0; i < vh_tensor_count(tensor); i++)
        ((float *)vh_tensor_data(tensor))[i] = (float)((int)(vh_mix(state + i) % 17) - 8) / 8;
    return tensor;
}

static uint64_t seniority(const trial *t, const known *set, int number)
{
    uint64_t age = t->now.clocks[shard_of(t, number)] - set[number].used;
    return age << 32 | vh_mix(~id_of(number)) >> 32;
}

static void expire(trial *t, known *set, int shard)
{
    int64_t cap = t->settings.max_rows / t->servers + (shard < t->settings.max_rows % t->servers);
    int64_t count = 0;
    for (int i = 0; i < ID_COUNT; i++) {
        if (shard_of(t, i) == shard && t->settings.expire_after_steps)
            set[i].present &= t->now.clocks[shard] - set[i].used <= t->settings.expire_after_steps;
        count += shard_of(t, i) == shard && set[i].present;
    }
    for (bool over = cap && count > cap; over && count > cap - cap / 16; count--) {
        int oldest = -1;
        for (int i = 0; i < ID_COUNT; i++) {
            if (set[i].present && shard_of(t, i) == shard &&
                (oldest < 0 || seniority(t, set, i) > seniority(t, set, oldest)))
                oldest = i;
        }
        set[oldest].present = false;
    }
}

/* Moves the clocks that a change moves. The model expires rows only after the change. */
static void tick(trial *t, const call *c, bool is_push)
{
    for (int shard = 0; shard < t->servers; shard++) {
        bool reached = is_push;
        for (int i = 0; i < c->count; i++)
            reached |= shard_of(t, c->numbers[i]) == shard;
        t->now.clocks[shard] += t->settings.expire_after_steps ? is_push : reached;
    }
}

static void end_change(trial *t, call *c)
{
    for (int shard = 0; shard < t->servers; shard++) {
        expire(t, t->now.rows, shard);
        expire(t, t->now.candidates, shard);
    }
    vh_tensor_free(c->ids);
}

static float *use_row(trial *t, int number)
{
    known *row = &t->now.rows[number];
    if (!row->present) {
        vh_first_value(&t->settings, id_of(number), VH_FLOAT32, t->dim, row->value);
        memset(row->value + t->dim, 0, t->dim * sizeof(float));
    }
    row->present = true;
    row->used = t->now.clocks[shard_of(t, number)];
    t->now.candidates[number].present = false;
    return row->value;
}

static void expected_value(const trial *t, const contents *model, int number, float *out)
{
    if (model->rows[number].present)
        memcpy(out, model->rows[number].value, t->dim * sizeof(float));
    else if (t->settings.admit_after > 1)
        memset(out, 0, t->dim * sizeof(float));
    else
        vh_first_value(&t->settings, id_of(number), VH_FLOAT32, t->dim, out);
}

static void check_rows(const trial *t, const contents *model, const call *c, const vh_tensor *rows)
{
    float expected[MOST_DIM];
    for (int i = 0; i < c->count; i++) {
        expected_value(t, model, c->numbers[i], expected);
        assert_true(memcmp((float *)vh_tensor_data(rows) + i * t->dim, expected,
                           t->dim * sizeof(float)) == 0);
    }
}

static void gather(trial *t)
{
    call c = draw_call(t);
    g_autoptr(vh_tensor) rows = NULL;
    assert_ok(vh_variable_gather(t->table, c.ids, &rows));
    tick(t, &c, false);
    for (int i = 0; i < c.count; i++) {
        known *candidate = &t->now.candidates[c.numbers[i]];
        *candidate = (known){true, t->now.clocks[shard_of(t, c.numbers[i])],
                             1 + (candidate->present ? candidate->sights : 0)};
        if (t->now.rows[c.numbers[i]].present || candidate->sights >= t->settings.admit_after)
            use_row(t, c.numbers[i]);
    }
    end_change(t, &c);
    check_rows(t, &t->now, &c, rows);
}

static void peek(trial *t, const vh_variable *table, const contents *model)
{
    call c = draw_call(t);
    g_autoptr(vh_tensor) ids = c.ids;
    g_autoptr(vh_tensor) rows = peeked(table, ids);
    check_rows(t, model, &c, rows);
}

static void push_number(trial *t, const call *c, int number, const float *gradients)
{
    float sum[MOST_DIM];
    memset(sum, 0, t->dim * sizeof *sum);
    for (int i = 0; i < c->count; i++) {
        for (int64_t j = 0; c->numbers[i] == number && j < t->dim; j++)
            sum[j] += gradients[i * t->dim + j];
    }
    float *value = use_row(t, number), *velocity = value + t->dim;
    for (int64_t j = 0; j < t->dim; j++) {
        velocity[j] = velocity[j] * 0.5F + sum[j];
        value[j] -= RATE * velocity[j];
    }
}

static void push(trial *t)
{
    call c = draw_call(t);
    g_autoptr(vh_tensor) gradient = draw_floats(t, VH_SHAPE(c.count, t->dim));
    assert_ok(vh_variable_push(t->table, c.ids, gradient, roll(t, 4) ? VH_NO_WAIT : 0));
    tick(t, &c, true);
    bool pushed[ID_COUNT] = {0};
    for (int i = 0; i < c.count; i++) {
        int number = c.numbers[i];
        if (!pushed[number] && (t->now.rows[number].present || t->settings.admit_after == 1))
            push_number(t, &c, number, vh_tensor_data(gradient));
        pushed[number] = true;
    }
    end_change(t, &c);
}

static void scatter(trial *t)
{
    call c = draw_call(t);
    vh_rule rule = roll(t, 2) ? VH_ASSIGN : VH_ADD;
    g_autoptr(vh_tensor) rows = draw_floats(t, VH_SHAPE(c.count, t->dim));
    assert_ok(vh_variable_scatter(t->table, rule, c.ids, rows, VH_NO_WAIT));
    tick(t, &c, false);
    const float *given = vh_tensor_data(rows);
    for (int i = 0; i < c.count; i++, given += t->dim) {
        float *value = use_row(t, c.numbers[i]);
        for (int64_t j = 0; j < t->dim; j++)
            value[j] = rule == VH_ADD ? value[j] + given[j] : given[j];
    }
    end_change(t, &c);
}

static void remove_some(trial *t)
{
    call c = draw_call(t);
    assert_ok(vh_table_remove(t->table, c.ids, VH_NO_WAIT));
    tick(t, &c, false);
    for (int i = 0; i < c.count; i++)
        t->now.rows[c.numbers[i]].present = t->now.candidates[c.numbers[i]].present = false;
    end_change(t, &c);
}

static void check_page(const trial *t, const contents *model, const vh_table_page *page, bool *met)
{
    size_t bytes = t->dim * sizeof(float);
    for (int64_t i = 0; i < vh_tensor_count(page->ids); i++) {
        int number = 0;
        while (id_of(number) != ((int64_t *)vh_tensor_data(page->ids))[i])
            assert_true(++number < ID_COUNT);
        const known *k = page->sights ? &model->candidates[number] : &model->rows[number];
        assert_true(k->present && !met[number]);
        met[number] = true;
        if (page->ages)
            assert_int_equal(((uint32_t *)vh_tensor_data(page->ages))[i],
                             model->clocks[shard_of(t, number)] - k->used);
        if (page->sights)
            assert_int_equal(((uint32_t *)vh_tensor_data(page->sights))[i], k->sights);
        if (page->values)
            assert_true(memcmp((char *)vh_tensor_data(page->values) + i * bytes, k->value, bytes) ==
                        0);
        for (int64_t j = 0; page->slots[0] && j < t->dim; j++)
            assert_true(((float *)vh_tensor_data(page->slots[0]))[i * t->dim + j] ==
                        k->value[t->dim + j]);
    }
}

/* Checks all of the table, and copies it into `copy` unless `transaction` is NULL. */
static void check_all(const trial *t, const vh_variable *table, const contents *model,
                      vh_transaction *transaction, const vh_variable *copy)
{
    for (int candidates = 0; candidates < 2; candidates++) {
        g_autoptr(vh_table_scan) scan = NULL;
        assert_ok(vh_table_scan_open(table, candidates ? VH_SCAN_CANDIDATES : VH_SCAN_ROWS, &scan));
        bool met[ID_COUNT] = {0};
        for (bool more = true; more;) {
            g_auto(vh_table_page) page = {0};
            assert_ok(vh_table_scan_next(scan, &page));
            if ((more = page.ids != NULL))
                check_page(t, model, &page, met);
            if (more && transaction)
                assert_ok(vh_transaction_write_page(transaction, copy, &page));
        }
        uint64_t count = 0;
        for (int i = 0; i < ID_COUNT; i++) {
            assert_int_equal(met[i], (candidates ? model->candidates : model->rows)[i].present);
            count += met[i];
        }
        assert_int_equal(candidates ? size_of(table).candidates : size_of(table).rows, count);
    }
}

/* Snapshots and scans do not outlast a connection, so these run with no faults. */
static void reload(trial *t)
{
    g_autoptr(vh_transaction) transaction = NULL;
    g_autoptr(vh_variable) copy = NULL;
    vh_variable_state state;
    assert_ok(vh_variable_stat(t->table, &state));
    vh_variable_spec spec = {"t",
                             VH_FLOAT32,
                             *VH_SHAPE(0, t->dim),
                             .optimizer = &t->optimizer,
                             .steps = state.steps,
                             .table = &t->settings};
    assert_ok(vh_transaction_begin(t->client, 0, &transaction));
    assert_ok(vh_transaction_create(transaction, &spec, t->table, &copy));
    check_all(t, t->table, &t->now, transaction, copy);
    assert_ok(vh_transaction_commit(transaction, 0));
}

static void take_snapshot(trial *t)
{
    if (t->snapshot) {
        peek(t, vh_snapshot_variables(t->snapshot)->items[0], &t->held);
        check_all(t, vh_snapshot_variables(t->snapshot)->items[0], &t->held, NULL, NULL);
        vh_snapshot_free(t->snapshot);
    }
    assert_ok(vh_client_snapshot(t->client, "", VH_WITH_TABLES, &t->snapshot));
    copy_contents(t, &t->held, &t->now);
}

static void publish(trial *t)
{
    if (t->has_published) {
        vh_snapshot *version;
        assert_ok(vh_client_watch(t->client, "topic", 0, 0, &version));
        peek(t, vh_snapshot_variables(version)->items[0], &t->published);
        check_all(t, vh_snapshot_variables(version)->items[0], &t->published, NULL, NULL);
        vh_snapshot_free(version);
    }
    assert_ok(vh_client_publish(t->client, "topic", (const vh_variable *[]){t->table}, 1, NULL));
    copy_contents(t, &t->published, &t->now);
    t->has_published = true;
}

static void change_or_read(trial *t)
{
    static void (*const changes[])(trial *) = {gather, gather,  push,       push,
                                               push,   scatter, remove_some};
    int choice = roll(t, G_N_ELEMENTS(changes) + 1);
    if (choice < (int)G_N_ELEMENTS(changes))
        changes[choice](t);
    else
        peek(t, t->table, &t->now);
}

static void weather_faults(trial *t)
{
    g_clear_pointer(&t->snapshot, vh_snapshot_free);
    *sim_faults_of(t->sim) = (sim_faults){.lose = 0.01, .disconnect = 0.01, .crash = 0.02};
    for (int i = 0; i < 12; i++)
        change_or_read(t);
    *sim_faults_of(t->sim) = (sim_faults){0};
    sim_crash(t->sim, roll(t, t->servers), 0.01);
    assert_ok(vh_client_flush(t->client));
    size_of(t->table);
}

static void run_trial(uint32_t seed)
{
    static const int64_t dims[] = {1, 7, 300, MOST_DIM};
    g_autoptr(vh_sim) sim = sim_new(1 + (int)(seed % 3), seed);
    g_autofree trial *t = g_new0(trial, 1);
    *t = (trial){sim,
                 sim_dice(sim),
                 .settings = vh_table_defaults(),
                 .optimizer = vh_optimizer_defaults(VH_SGD),
                 .servers = 1 + (int)(seed % 3),
                 .dim = dims[seed % 4]};
    t->optimizer.lr = RATE;
    t->optimizer.momentum = 0.5;
    t->settings.seed = seed;
    t->settings.admit_after = roll(t, 2) ? 1 : 3;
    t->settings.expire_after_steps = seed % 5 == 1 ? 2 + roll(t, 30) : 0;
    t->settings.max_rows = seed % 5 == 2 ? 20 + roll(t, 150) : 0;
    /* With the widest rows, that is a small part of the table and of its copies. */
    sim_set_memory(sim, (size_t)(roll(t, 4) ? 7 : 1000) << 20);
    for (int i = 0; i < t->servers; i++)
        sim_crash(sim, i, 0);
    t->client = sim_connect(sim);
    t->table = given_table(t->client, "t", t->dim, &t->optimizer, t->settings);
    copy_contents(t, &t->now, &(contents){0});

    static void (*const events[])(trial *) = {take_snapshot, take_snapshot, publish, reload,
                                              weather_faults};
    for (int round = 0; round < 14; round++) {
        for (int i = roll(t, 8); i > 0; i--)
            change_or_read(t);
        events[roll(t, G_N_ELEMENTS(events))](t);
    }
    weather_faults(t);
    check_all(t, t->table, &t->now, NULL, NULL);
    vh_variable_free(t->table);
    g_free(t->now.memory);
    g_free(t->held.memory);
    g_free(t->published.memory);
}

static void a_table_follows_its_model_through_faults(void **)
{
    for (uint32_t seed = 0; seed < seed_count(20); seed++)
        run_trial(seed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_table_follows_its_model_through_faults)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
