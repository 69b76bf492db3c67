/* Promise 4: several clients at once, while messages are lost and servers and clients die. */
#include "tests/support/sim.h"
#include "tests/support/store.h"

#include "varhold/snapshot.h"

#define SERVERS 3
#define PUBLISHED 100

typedef struct {
    int writers; /* Still at work. */
    int kills, checks, changes_seen;
    float confirmed; /* The last value, or the sum, that a writer was told is stored. */
    int added;
} scene;

static const sim_faults stormy = {
    .lose = 0.002, .repeat = 0.005, .disconnect = 0.003, .crash = 0.003};

static int roll(vh_sim *sim, int sides)
{
    return g_rand_int_range(sim_dice(sim), 0, sides);
}

static void look(scene *s, float value, float *last)
{
    s->checks++;
    s->changes_seen += value != *last;
    *last = value;
}

static void read_whole_values(vh_sim *sim, void *context)
{
    scene *s = context;
    g_autoptr(vh_variable) w = found(sim_connect(sim), "w");
    for (float last = 0; s->writers > 0; sim_sleep(sim, roll(sim, 20) * 1e-3)) {
        float at_least = s->confirmed, value = value_of(w);
        assert_true(value >= at_least);
        look(s, value, &last);
    }
}

static void assign_and_die(vh_sim *sim, void *context)
{
    scene *s = context;
    for (float value = 1; s->kills < 6; s->kills++) {
        vh_client *client = sim_connect(sim);
        g_autoptr(vh_variable) w = found(client, "w");
        sim_kill_after(sim, client, 1 + roll(sim, 30));
        vh_status status;
        while ((status = assign_to_all(w, value++, 0)) == VH_OK)
            s->confirmed = value - 1;
        assert_fails(status, VH_CANCELLED, "");
    }
    s->writers--;
}

static void assert_it_was_stormy(const sim_counts *total)
{
    assert_true(total->lost > 0 && total->crashes > 0 && total->disconnects > 0);
}

static void readers_never_see_half_of_a_dying_clients_assign(void **)
{
    sim_counts total = {0};
    for (uint32_t seed = 0; seed < seed_count(40); seed++) {
        g_autoptr(vh_sim) sim = sim_new(SERVERS, seed);
        vh_variable_free(given_variable(sim_connect(sim), "w", 30, SERVERS));
        *sim_faults_of(sim) = stormy;
        scene s = {.writers = 1};
        sim_run(
            sim,
            (sim_actor[]){{assign_and_die, &s}, {read_whole_values, &s}, {read_whole_values, &s}},
            3);

        g_autoptr(vh_variable) w = found(sim_connect(sim), "w");
        assert_true(value_of(w) >= s.confirmed);
        assert_ok(assign_to_all(w, -1, 0));
        assert_true(value_of(w) == -1);
        sim_counts_add(&total, sim_counts_of(sim));
    }
    assert_it_was_stormy(&total);
    assert_true(total.requests[VH_REQUEST(RESOLVE)] > 0);
}

static void add_everywhere(vh_sim *sim, void *context)
{
    scene *s = context;
    vh_client *client = sim_connect(sim);
    g_autoptr(vh_variable) w = found(client, "w");
    for (int i = 0; i < 60; i++) {
        assert_ok(add_to_all(w, 1, roll(sim, 4) ? VH_NO_WAIT : 0));
        s->added++;
        /* A short pause stands for the keeper thread, which the simulation lacks. */
        sim_sleep(sim, roll(sim, 3) * 1e-3);
    }
    assert_ok(vh_client_flush(client));
    s->writers--;
}

static void read_snapshots(vh_sim *sim, void *context)
{
    scene *s = context;
    vh_client *client = sim_connect(sim);
    for (float last = 0; s->writers > 0;) {
        vh_snapshot *snapshot;
        assert_ok(vh_client_snapshot(client, "", 0, &snapshot));
        sim_sleep(sim, roll(sim, 10) * 1e-3);
        g_autoptr(vh_tensor) value = NULL;
        vh_status status = vh_variable_read(vh_snapshot_variables(snapshot)->items[0], &value);
        if (status == VH_OK)
            look(s, uniform_value(value), &last);
        else
            assert_fails(status, VH_ABORTED, "");
        vh_snapshot_free(snapshot);
    }
}

static void cuts_see_each_spanning_add_everywhere_or_nowhere(void **)
{
    sim_counts total = {0};
    for (uint32_t seed = 0; seed < seed_count(30); seed++) {
        g_autoptr(vh_sim) sim = sim_new(SERVERS, seed);
        g_autoptr(vh_variable) w = given_variable(sim_connect(sim), "w", 30, SERVERS);
        *sim_faults_of(sim) = stormy;
        scene s = {.writers = 3};
        sim_actor writer = {add_everywhere, &s};
        sim_run(
            sim,
            (sim_actor[]){writer, writer, writer, {read_whole_values, &s}, {read_snapshots, &s}},
            5);

        assert_true(value_of(w) == (float)s.added);
        assert_true(s.changes_seen > 1);
        sim_counts_add(&total, sim_counts_of(sim));
    }
    assert_it_was_stormy(&total);
}

static void count_by_compare_and_assign(vh_sim *sim, void *context)
{
    scene *s = context;
    g_autoptr(vh_variable) w = found(sim_connect(sim), "w");
    for (int i = 0; i < 10; i++) {
        vh_variable_state seen;
        bool assigned;
        assert_ok(vh_variable_stat(w, &seen));
        g_autoptr(vh_tensor) next = filled_with(value_of(w) + 1, vh_variable_shape(w));
        assert_ok(vh_variable_compare_and_assign(w, seen.version, next, 0, &assigned));
        s->added += assigned;
        s->checks++;
    }
}

static void of_racing_compare_and_assigns_only_those_that_say_so_happen(void **)
{
    int beaten = 0;
    for (uint32_t seed = 0; seed < seed_count(30); seed++) {
        g_autoptr(vh_sim) sim = sim_new(SERVERS, seed);
        g_autoptr(vh_variable) w =
            given_variable(sim_connect(sim), "w", 30, 1 + (int)seed % SERVERS);
        *sim_faults_of(sim) = stormy;
        scene s = {0};
        sim_actor racer = {count_by_compare_and_assign, &s};
        sim_run(sim, (sim_actor[]){racer, racer, racer}, 3);

        assert_true(s.added > 0 && value_of(w) == (float)s.added);
        beaten += s.checks - s.added;
    }
    assert_true(beaten > 0);
}

static void publish_and_die(vh_sim *sim, void *context)
{
    scene *s = context;
    for (float value = 1; s->kills < 4; s->kills++) {
        vh_client *client = sim_connect(sim);
        vh_variable_list list;
        assert_ok(vh_client_list(client, "", 0, &list));
        sim_kill_after(sim, client, 1 + roll(sim, 80));
        vh_status status;
        while ((status = set_all_and_publish(client, &list, value++)) == VH_OK)
            s->confirmed = value - 1;
        assert_fails(status, VH_CANCELLED, "");
        vh_variable_list_clear(&list);
    }
    s->writers--;
}

static void watch_versions(vh_sim *sim, void *context)
{
    scene *s = context;
    vh_client *client = sim_connect(sim);
    uint64_t seen = 0;
    for (float last = 0; s->writers > 0;) {
        vh_snapshot *version;
        vh_status status = vh_client_watch(client, "weights", seen, 0.2, &version);
        if (status == VH_TIMED_OUT)
            continue;
        assert_ok(status);
        assert_true(vh_snapshot_version(version) > seen);
        seen = vh_snapshot_version(version);
        sim_sleep(sim, roll(sim, 20) * 1e-3);
        float value;
        assert_int_equal(vh_snapshot_variables(version)->count, PUBLISHED);
        status = value_of_all(vh_snapshot_variables(version), &value);
        if (status == VH_OK) {
            assert_true(value > last);
            look(s, value, &last);
        } else {
            assert_fails(status, VH_ABORTED, "newer version");
        }
        vh_snapshot_free(version);
    }
}

static void a_published_version_is_whole_though_its_publisher_dies(void **)
{
    int checks = 0;
    for (uint32_t seed = 0; seed < seed_count(12); seed++) {
        g_autoptr(vh_sim) sim = sim_new(SERVERS, seed);
        given_layers(sim_connect(sim), PUBLISHED);
        *sim_faults_of(sim) = stormy;
        scene s = {.writers = 1};
        sim_run(sim, (sim_actor[]){{publish_and_die, &s}, {watch_versions, &s}}, 2);
        checks += s.checks;
    }
    assert_true(checks > 10);
}

static void what_dead_clients_and_old_versions_held_is_freed(void **)
{
    enum {
        LENGTH = 3 << 20,
        SHARE = LENGTH * sizeof(float) / 2
    };
    g_autoptr(vh_sim) sim = sim_new(2, 1);
    vh_client *client = sim_connect(sim), *dying = sim_connect(sim);
    g_autoptr(vh_variable) w = given_variable(client, "w", LENGTH, 2);
    g_autoptr(vh_variable) same = found(dying, "w");
    for (int i = 1; i <= 3; i++) {
        assert_ok(assign_to_all(w, (float)i, 0));
        assert_ok(vh_client_publish(client, "weights", (const vh_variable *[]){w}, 1, NULL));
    }
    sim_kill_after(sim, dying, 1);
    assert_fails(assign_to_all(same, 9, 0), VH_CANCELLED, "");
    sim_sleep(sim, 2);
    assert_true(sim_disk_bytes(sim, 0) + sim_disk_bytes(sim, 1) > 9 * SHARE / 2);

    sim_sleep(sim, 200);
    for (int server = 0; server < 2; server++)
        assert_in_range(sim_disk_bytes(sim, server), 2 * SHARE, 2 * SHARE + 2000);
}

static void a_large_assign_reaches_the_disk_once(void **)
{
    size_t bytes = (size_t)34 << 20;
    g_autoptr(vh_sim) sim = sim_new(1, 1);
    vh_client *client = sim_connect(sim);
    g_autoptr(vh_variable) w = given_variable(client, "w", (int64_t)bytes / 4, 1);
    for (int round = 1; round <= 2; round++) {
        assert_ok(assign_to_all(w, (float)round, round == 1 ? 0 : VH_NO_WAIT));
        assert_ok(vh_client_flush(client));
        assert_in_range(sim_counts_of(sim)->committed_bytes, round * bytes, round * bytes + 65536);
        sim_crash(sim, 0, 0);
        assert_true(value_of(w) == round);
    }
}

static void steps_of_a_large_model_share_a_commit_and_their_gradients_are_not_stored(void **)
{
    size_t bytes = (size_t)34 << 20;
    g_autoptr(vh_sim) sim = sim_new(1, 1);
    vh_client *client = sim_connect(sim);
    vh_optimizer sgd = vh_optimizer_defaults(VH_SGD);
    sgd.lr = 1;
    vh_variable_spec spec = {"w", VH_FLOAT32, {1, {(int64_t)bytes / 4}}, {1}, &sgd};
    g_autoptr(vh_variable) w = NULL;
    assert_ok(vh_client_create(client, &spec, NULL, 0, &w));
    g_autoptr(vh_tensor) gradient = filled_with(-1, &spec.shape);
    for (int step = 0; step < 3; step++)
        assert_ok(vh_variable_push(w, NULL, gradient, VH_NO_WAIT));
    assert_true(value_of(w) == 3);
    sim_crash(sim, 0, 0);
    assert_ok(vh_client_flush(client));
    assert_in_range(sim_counts_of(sim)->committed_bytes, bytes, bytes + 65536);
    sim_crash(sim, 0, 0);
    assert_true(value_of(w) == 3);
}

enum {
    GATHERED_ROWS = 3000,
    ROW_FLOATS = 256,
    DENSE_FLOATS = 3 << 19
};

static vh_variable *given_rows(vh_client *client, int partitions)
{
    vh_variable *rows;
    vh_variable_spec spec = {"rows", VH_FLOAT32, {2, {GATHERED_ROWS, ROW_FLOATS}}, {partitions}};
    assert_ok(vh_client_create(client, &spec, NULL, 0, &rows));
    return rows;
}

static vh_tensor *all_ids_backwards(void)
{
    vh_tensor *ids;
    assert_ok(vh_tensor_new(VH_INT64, VH_SHAPE(GATHERED_ROWS), &ids));
    for (int64_t i = 0; i < GATHERED_ROWS; i++)
        ((int64_t *)vh_tensor_data(ids))[i] = GATHERED_ROWS - 1 - i;
    return ids;
}

/* More requests would need a pin, under which each write copies whole chunks. */
static void a_large_gather_is_one_request(void **)
{
    g_autoptr(vh_sim) sim = sim_new(1, 1);
    g_autoptr(vh_variable) rows = given_rows(sim_connect(sim), 1);
    g_autoptr(vh_tensor) value = filled_with(0, vh_variable_shape(rows));
    float *floats = vh_tensor_data(value);
    for (int i = 0; i < GATHERED_ROWS * ROW_FLOATS; i++)
        floats[i] = (float)i;
    assert_ok(vh_variable_assign(rows, value, 0));

    g_autoptr(vh_tensor) ids = all_ids_backwards();
    g_autoptr(vh_tensor) gathered = NULL;
    int before = sim_counts_of(sim)->requests[VH_REQUEST(READ)];
    assert_ok(vh_variable_gather(rows, ids, &gathered));
    assert_int_equal(sim_counts_of(sim)->requests[VH_REQUEST(READ)], before + 1);
    for (size_t i = 0; i < GATHERED_ROWS; i++)
        assert_memory_equal((float *)vh_tensor_data(gathered) + i * ROW_FLOATS,
                            floats + (GATHERED_ROWS - 1 - i) * ROW_FLOATS,
                            sizeof(float[ROW_FLOATS]));
}

static void add_to_rows_and_dense(vh_sim *sim, void *shared)
{
    vh_client *client = sim_connect(sim);
    g_autoptr(vh_variable) rows = found(client, "rows");
    g_autoptr(vh_variable) dense = found(client, "dense");
    g_autoptr(vh_tensor) one = filled_with(1, VH_SCALAR);
    for (int i = 0; i < 8; i++) {
        const vh_update both[] = {{VH_ADD, {rows}, one}, {VH_ADD, {dense}, one}};
        assert_ok(vh_client_update(client, both, 2, NULL, 0));
    }
    *(bool *)shared = true;
}

static void read_rows_and_dense(vh_sim *sim, void *shared)
{
    vh_client *client = sim_connect(sim);
    g_autoptr(vh_variable) rows = found(client, "rows");
    g_autoptr(vh_variable) dense = found(client, "dense");
    g_autoptr(vh_tensor) ids = all_ids_backwards();
    do {
        vh_read reads[] = {{dense}, {rows, .ids = ids}};
        assert_ok(vh_client_read(client, reads, 2, 0));
        assert_true(uniform_value(reads[0].value) == uniform_value(reads[1].value));
        vh_tensor_free(reads[0].value);
        vh_tensor_free(reads[1].value);
    } while (!*(bool *)shared);
}

static void gathered_rows_and_streamed_values_are_of_one_instant(void **)
{
    int lost = 0;
    for (int servers = 1; servers <= 2; servers++) {
        g_autoptr(vh_sim) sim = sim_new(servers, servers);
        vh_client *client = sim_connect(sim);
        vh_variable_free(given_rows(client, servers));
        vh_variable_free(given_variable(client, "dense", DENSE_FLOATS, servers));
        *sim_faults_of(sim) = (sim_faults){.lose = 0.02, .repeat = 0.02};
        bool written = false;
        const sim_actor actors[] = {{add_to_rows_and_dense, &written},
                                    {read_rows_and_dense, &written}};
        sim_run(sim, actors, 2);
        lost += sim_counts_of(sim)->lost;
    }
    assert_true(lost > 0);
}

static void an_assign_that_fits_a_message_needs_no_room_for_a_copy(void **)
{
    g_autoptr(vh_sim) sim = sim_new(1, 1);
    sim_set_memory(sim, (size_t)12 << 20);
    sim_crash(sim, 0, 0);
    g_autoptr(vh_variable) w = given_variable(sim_connect(sim), "w", 2 << 20, 1);
    assert_ok(assign_to_all(w, 1, 0));
    assert_ok(assign_to_all(w, 2, 0));
    sim_crash(sim, 0, 0);
    assert_true(value_of(w) == 2);
}

int main(void)
{
    /* cmocka cannot jump out of an actor's stack. */
    g_setenv("CMOCKA_TEST_ABORT", "1", TRUE);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(readers_never_see_half_of_a_dying_clients_assign),
        cmocka_unit_test(cuts_see_each_spanning_add_everywhere_or_nowhere),
        cmocka_unit_test(of_racing_compare_and_assigns_only_those_that_say_so_happen),
        cmocka_unit_test(a_published_version_is_whole_though_its_publisher_dies),
        cmocka_unit_test(what_dead_clients_and_old_versions_held_is_freed),
        cmocka_unit_test(a_large_assign_reaches_the_disk_once),
        cmocka_unit_test(steps_of_a_large_model_share_a_commit_and_their_gradients_are_not_stored),
        cmocka_unit_test(a_large_gather_is_one_request),
        cmocka_unit_test(gathered_rows_and_streamed_values_are_of_one_instant),
        cmocka_unit_test(an_assign_that_fits_a_message_needs_no_room_for_a_copy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
