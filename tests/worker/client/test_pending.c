/* Pipelined calls: their order through faults, and their progress while the program is busy. */
#include "tests/support/process.h"
#include "tests/support/sim.h"
#include "tests/support/store.h"

#include <math.h>

#include "varhold/pending.h"
#include "varhold/table.h"

#define SERVERS FIXTURE_SERVERS
#define STREAMED_LENGTH (7 << 20) /* Floats: more than a server sends without further requests. */

static vh_pending *start_reading(const vh_variable *variable, unsigned flags)
{
    vh_pending *pending;
    assert_ok(vh_client_start_read(variable->client, &(vh_read){variable}, 1, flags, &pending));
    return pending;
}

/* Frees the handle. */
static float result_of(vh_pending *pending)
{
    assert_ok(vh_pending_wait(pending, INFINITY));
    float value = uniform_value(vh_pending_tensor(pending, 0));
    vh_pending_free(pending);
    return value;
}

static void a_read_sees_earlier_writes_and_no_later_ones_through_crashes(void **)
{
    enum {
        ROUNDS = 40
    };
    int crashes = 0;
    for (uint32_t seed = 0; seed < seed_count(12); seed++) {
        g_autoptr(vh_sim) sim = sim_new(1 + (int)seed % 3, seed);
        g_autoptr(vh_variable) w = given_variable(sim_connect(sim), "w", 6, 1 + (int)seed % 4);
        *sim_faults_of(sim) = (sim_faults){0.02, 0.01, 0.01, 0.005};
        vh_pending *reads[ROUNDS];
        for (int i = 0; i < ROUNDS; i++) {
            reads[i] = start_reading(w, i % 2 ? VH_PER_SERVER : 0);
            assert_ok(i % 5 ? add_to_all(w, 1, VH_NO_WAIT)
                            : assign_to_all(w, (float)i + 1, VH_NO_WAIT));
        }
        for (int i = ROUNDS - 1; i >= 0; i--)
            assert_true(result_of(reads[i]) == (float)i);
        assert_ok(vh_client_flush(w->client));
        crashes += sim_counts_of(sim)->crashes;
    }
    assert_true(crashes > 5);
}

static void gathers_of_a_table_keep_their_order_too(void **)
{
    enum {
        ROUNDS = 40
    };
    vh_table_settings zeros = vh_table_defaults();
    zeros.scale = 0;
    vh_variable_spec spec = {"t", VH_FLOAT32, *VH_SHAPE(0, 2), .table = &zeros};
    g_autoptr(vh_tensor) ids = tensor_of(VH_INT64, VH_SHAPE(5), (int64_t[]){-7, 0, 1, 2, 99});
    g_autoptr(vh_tensor) one = filled_with(1, VH_SCALAR);
    for (uint32_t seed = 0; seed < seed_count(6); seed++) {
        g_autoptr(vh_sim) sim = sim_new(1 + (int)seed % 3, seed);
        g_autoptr(vh_variable) table = NULL;
        assert_ok(vh_client_create(sim_connect(sim), &spec, NULL, 0, &table));
        *sim_faults_of(sim) = (sim_faults){0.02, 0.01, 0.01, 0.005};
        vh_pending *gathers[ROUNDS];
        for (int i = 0; i < ROUNDS; i++) {
            assert_ok(vh_client_start_read(table->client, &(vh_read){table, .ids = ids}, 1,
                                           VH_PER_SERVER, &gathers[i]));
            assert_ok(vh_variable_scatter(table, VH_ADD, ids, one, VH_NO_WAIT));
        }
        for (int i = 0; i < ROUNDS; i++)
            assert_true(result_of(gathers[i]) == (float)i);
    }
}

static void no_start_waits_for_a_server(void **)
{
    g_autoptr(vh_sim) sim = sim_new(SERVERS, 1);
    vh_client *client = sim_connect(sim);
    g_autoptr(vh_variable) w = given_variable(client, "w", 6, SERVERS);
    g_autoptr(vh_variable) doomed = given_variable(client, "doomed", 6, SERVERS);
    g_autoptr(vh_tensor) ones = filled_with(1, VH_SHAPE(6));
    for (int i = 0; i < SERVERS; i++)
        sim_crash(sim, i, 10);
    double before = sim_now(sim);

    vh_pending *first = start_reading(w, 0), *swapped, *created, *listed;
    assert_ok(assign_to_all(w, 2, VH_NO_WAIT));
    assert_ok(vh_variable_start_compare_and_assign(w, 1, ones, 0, &swapped));
    assert_ok(vh_variable_delete(doomed, VH_NO_WAIT));
    assert_ok(vh_client_start_create(client, &(vh_variable_spec){"x", .layout = {SERVERS}}, ones, 0,
                                     &created));
    assert_ok(vh_client_start_list(client, "", 0, &listed));
    vh_pending *second = start_reading(w, 0);
    assert_fails(vh_pending_wait(first, 0), VH_TIMED_OUT, "has not ended");
    assert_null(vh_pending_tensor(first, 0));
    assert_true(sim_now(sim) - before < 0.1);

    assert_true(result_of(second) == 2 && result_of(first) == 0);
    assert_fails(vh_pending_wait(swapped, 0), VH_ABORTED, "written since");
    assert_true(value_of(vh_pending_variables(created)->items[0]) == 1);
    assert_int_equal(vh_pending_variables(listed)->count, 2);
    assert_string_equal(vh_variable_name(vh_pending_variables(listed)->items[1]), "x");
    vh_pending_free(swapped), vh_pending_free(created), vh_pending_free(listed);
    assert_ok(vh_client_flush(client));
}

static void many_counts_share_a_few_commits_and_each_gets_its_value(void **)
{
    enum {
        COUNT = 200
    };
    g_autoptr(vh_sim) sim = sim_new(1, 1);
    g_autoptr(vh_tensor) one = filled_with(1, VH_SCALAR);
    g_autoptr(vh_variable) counter = NULL;
    assert_ok(vh_client_create(sim_connect(sim), &(vh_variable_spec){"n"}, one, 0, &counter));
    int commits = sim_counts_of(sim)->commits;
    vh_pending *counts[COUNT];
    for (int i = 0; i < COUNT; i++)
        assert_ok(vh_variable_start_increment(counter, one, &counts[i]));
    for (int i = 0; i < COUNT; i++)
        assert_true(result_of(counts[i]) == (float)i + 2);
    assert_true(sim_counts_of(sim)->commits - commits < COUNT / 4);
}

static void a_refusal_is_reported_once_by_the_handle_or_else_by_flush(void **)
{
    g_autoptr(vh_sim) sim = sim_new(2, 1);
    vh_client *client = sim_connect(sim);
    vh_variable_free(given_variable(client, "w", 6, 0));
    for (int partitions = 0; partitions <= 2; partitions += 2) {
        vh_variable_spec other = {"w", VH_INT8, *VH_SHAPE(6), {partitions}};
        vh_pending *awaited, *abandoned, *unread;
        assert_ok(vh_client_start_create(client, &other, NULL, 0, &awaited));
        assert_fails(vh_pending_wait(awaited, INFINITY), VH_MISMATCH, "not int8");
        assert_null(vh_pending_variables(awaited));
        vh_pending_free(awaited);
        assert_ok(vh_client_flush(client));

        assert_ok(vh_client_start_create(client, &other, NULL, 0, &abandoned));
        vh_pending_free(abandoned);
        assert_fails(vh_client_flush(client), VH_MISMATCH, "an earlier write");

        assert_ok(vh_client_start_create(client, &other, NULL, 0, &unread));
        assert_ok(vh_client_flush(client));
        vh_pending_free(unread);
        assert_fails(vh_client_flush(client), VH_MISMATCH, "an earlier write");
    }
}

static void polls_of_an_absent_server_time_out_and_the_read_goes_on(void **)
{
    g_autoptr(vh_sim) sim = sim_new(1, 1);
    g_autoptr(vh_variable) w = given_variable(sim_connect(sim), "w", 6, 0);
    vh_client_set_timeout(w->client, 5);
    sim_crash(sim, 0, 8);
    vh_pending *pending = start_reading(w, 0);
    vh_status status;
    while ((status = vh_pending_wait(pending, 0.25)) == VH_TIMED_OUT)
        continue;
    assert_fails(status, VH_UNAVAILABLE, "no answer");
    assert_true(result_of(pending) == 0);
}

static void an_abandoned_cut_holds_no_one_up(void **)
{
    g_autoptr(vh_sim) sim = sim_new(SERVERS, 1);
    g_autoptr(vh_variable) w = given_variable(sim_connect(sim), "w", 6, SERVERS);
    g_autoptr(vh_variable) others = found(sim_connect(sim), "w");
    g_autoptr(vh_tensor) buffer = filled_with(7, VH_SHAPE(6));
    vh_pending *pending;
    assert_ok(vh_client_start_read(w->client, &(vh_read){w, .value = buffer}, 1, 0, &pending));
    assert_ok(add_to_all(w, 1, VH_NO_WAIT));
    sim_sleep(sim, 0.05);
    assert_int_equal(sim_counts_of(sim)->requests[VH_REQUEST(HOLD)], 1);
    vh_pending_free(pending);
    double before = sim_now(sim);
    assert_ok(add_to_all(others, 1, 0));
    assert_true(sim_now(sim) - before < 1);
    assert_true(value_of(w) == 2 && uniform_value(buffer) == 7);
}

static void a_start_waits_while_the_line_is_full(void **)
{
    g_autoptr(vh_sim) sim = sim_new(1, 1);
    g_autoptr(vh_variable) w = given_variable(sim_connect(sim), "w", 6, 0);
    g_autoptr(GPtrArray) reads = g_ptr_array_new_with_free_func((GDestroyNotify)vh_pending_free);
    sim_crash(sim, 0, 10);
    double before = sim_now(sim);
    while (sim_now(sim) - before < 5)
        g_ptr_array_add(reads, start_reading(w, 0));
    assert_int_equal(reads->len, 1024 + 1);
}

/* With real servers, and so with a keeper. */

/* It never takes a turn at the client. */
static void stay_busy_until_it_ends(const vh_pending *pending)
{
    for (int naps = 0; !vh_pending_has_ended(pending); naps++) {
        assert_true(naps < 60000);
        g_usleep(1000);
    }
}

static void operations_of_many_rounds_go_on_while_the_program_is_busy(void **state)
{
    cluster_fixture *f = *state;
    g_autoptr(vh_variable) w = given_variable(f->client, "busy", STREAMED_LENGTH, SERVERS);
    vh_pending *before = start_reading(w, 0);
    assert_ok(assign_to_all(w, 3, VH_NO_WAIT));
    assert_ok(add_to_all(w, 1, VH_NO_WAIT));
    vh_pending *after = start_reading(w, 0);
    cluster_restart(f->cluster, 1);
    stay_busy_until_it_ends(after);
    assert_true(vh_pending_has_ended(before));
    assert_true(result_of(before) == 0 && result_of(after) == 4);
}

static void *read_and_write_in_turns(void *variable)
{
    enum {
        DEPTH = 10
    };
    for (int round = 0; round < 3; round++) {
        vh_pending *reads[DEPTH];
        for (int i = 0; i < DEPTH; i++) {
            assert_ok(i ? add_to_all(variable, 1, VH_NO_WAIT)
                        : assign_to_all(variable, 0, VH_NO_WAIT));
            reads[i] = start_reading(variable, 0);
        }
        for (int i = 0; i < DEPTH; i++)
            assert_true(result_of(reads[i]) == (float)i);
    }
    vh_variable_free(variable);
    return NULL;
}

static void threads_pipeline_through_one_client(void **state)
{
    cluster_fixture *f = *state;
    GThread *threads[4];
    for (int i = 0; i < 4; i++) {
        g_autofree char *name = g_strdup_printf("thread%d", i);
        threads[i] =
            g_thread_new(name, read_and_write_in_turns, given_variable(f->client, name, 12, i));
    }
    for (int i = 0; i < 4; i++)
        g_thread_join(threads[i]);
}

static void handles_outlive_a_client_that_is_freed_in_mid_operation(void **state)
{
    cluster_fixture *f = *state;
    g_autoptr(vh_variable) shared = given_variable(f->client, "outlived", 1 << 18, SERVERS);
    for (int delay = 0; delay < 4000; delay += 500) {
        vh_client *client = cluster_connect(f->cluster);
        g_autoptr(vh_variable) w = found(client, "outlived");
        vh_pending *early = start_reading(w, 0);
        assert_ok(vh_pending_wait(early, INFINITY));
        assert_ok(assign_to_all(w, (float)delay, VH_NO_WAIT));
        vh_pending *late = start_reading(w, 0);
        g_usleep(delay);
        vh_client_free(client);
        assert_true(result_of(early) <= (float)delay);
        vh_status status = vh_pending_wait(late, INFINITY);
        if (status != VH_OK)
            assert_fails(status, VH_CANCELLED, "closed");
        vh_pending_free(late);
    }
    assert_true(value_of(shared) < 4000);
}

int main(int argc, char **argv)
{
    cluster_serve_if_asked(argc, argv);
    const struct CMUnitTest simulated[] = {
        cmocka_unit_test(a_read_sees_earlier_writes_and_no_later_ones_through_crashes),
        cmocka_unit_test(gathers_of_a_table_keep_their_order_too),
        cmocka_unit_test(no_start_waits_for_a_server),
        cmocka_unit_test(many_counts_share_a_few_commits_and_each_gets_its_value),
        cmocka_unit_test(a_refusal_is_reported_once_by_the_handle_or_else_by_flush),
        cmocka_unit_test(polls_of_an_absent_server_time_out_and_the_read_goes_on),
        cmocka_unit_test(an_abandoned_cut_holds_no_one_up),
        cmocka_unit_test(a_start_waits_while_the_line_is_full),
    };
    const struct CMUnitTest real[] = {
        cmocka_unit_test(operations_of_many_rounds_go_on_while_the_program_is_busy),
        cmocka_unit_test(threads_pipeline_through_one_client),
        cmocka_unit_test(handles_outlive_a_client_that_is_freed_in_mid_operation),
    };
    return cmocka_run_group_tests(simulated, NULL, NULL) +
           cmocka_run_group_tests(real, cluster_set_up, cluster_tear_down);
}
