/* Promises 1, 2, 3, 6 and 7, with one fault at a time. */
#include "tests/support/sim.h"
#include "tests/support/store.h"

static int writes_received(const vh_sim *sim)
{
    return sim_counts_of(sim)->requests[VH_REQUEST(WRITE)];
}

static void a_write_that_returned_survives_with_no_client_to_replay_it(void **)
{
    g_autoptr(vh_sim) sim = sim_new(1, 1);
    vh_client *client = sim_connect(sim);
    g_autoptr(vh_variable) w = given_variable(client, "w", 4, 1);
    assert_ok(add_to_all(w, 2, 0));

    sim_kill_after(sim, client, 0);
    sim_crash(sim, 0, 1);

    g_autoptr(vh_variable) again = found(sim_connect(sim), "w");
    assert_true(value_of(again) == 2);
}

static void a_write_whose_confirmation_is_lost_is_applied_once(void **)
{
    g_autoptr(vh_sim) sim = sim_new(1, 1);
    g_autoptr(vh_variable) w = given_variable(sim_connect(sim), "w", 4, 1);
    sim_lose_next_reply(sim);

    assert_ok(add_to_all(w, 0.5F, 0));

    assert_int_equal(sim_counts_of(sim)->lost, 1);
    assert_true(value_of(w) == 0.5F);
}

static void unconfirmed_writes_are_replayed_to_a_restarted_server(void **)
{
    g_autoptr(vh_sim) sim = sim_new(1, 1);
    g_autoptr(vh_variable) w = given_variable(sim_connect(sim), "w", 4, 1);
    int before = writes_received(sim);
    for (int i = 0; i < 10; i++)
        assert_ok(add_to_all(w, 1, VH_NO_WAIT));
    assert_true(value_of(w) == 10);

    sim_crash(sim, 0, 5);

    assert_true(value_of(w) == 10);
    assert_int_equal(writes_received(sim) - before, 20);
}

static void writes_that_no_one_waits_for_share_one_commit_within_a_second(void **)
{
    g_autoptr(vh_sim) sim = sim_new(1, 1);
    vh_client *client = sim_connect(sim);
    g_autoptr(vh_variable) w = given_variable(client, "w", 4, 1);
    int before = sim_counts_of(sim)->commits;
    for (int i = 0; i < 100; i++)
        assert_ok(add_to_all(w, 1, VH_NO_WAIT));
    sim_kill_after(sim, client, 0);

    sim_sleep(sim, 1.1);
    assert_int_equal(sim_counts_of(sim)->commits - before, 1);
    sim_crash(sim, 0, 0);

    g_autoptr(vh_variable) again = found(sim_connect(sim), "w");
    assert_true(value_of(again) == 100);
}

static void a_silent_server_is_named_and_flush_settles_the_write(void **)
{
    g_autoptr(vh_sim) sim = sim_new(1, 1);
    vh_client *client = sim_connect(sim);
    g_autoptr(vh_variable) w = given_variable(client, "w", 4, 1);
    sim_crash(sim, 0, 90);

    assert_fails(add_to_all(w, 1, 0), VH_UNAVAILABLE, "alpha in 60 s: nothing is listening");
    assert_ok(vh_client_flush(client));

    assert_true(value_of(w) == 1);
}

static void a_refusal_that_no_one_waited_for_is_reported_once(void **)
{
    g_autoptr(vh_sim) sim = sim_new(1, 1);
    vh_client *client = sim_connect(sim);
    g_autoptr(vh_variable) w = given_variable(client, "w", 4, 1);
    assert_ok(vh_variable_delete(w, 0));

    assert_ok(add_to_all(w, 1, VH_NO_WAIT));
    sim_sleep(sim, 2);
    sim_crash(sim, 0, 1);

    assert_fails(vh_client_flush(client), VH_NOT_FOUND, "variable 'w': it was deleted");
    assert_ok(vh_client_flush(client));
}

static void a_refused_request_changes_none_of_its_variables(void **)
{
    g_autoptr(vh_sim) sim = sim_new(1, 1);
    vh_client *client = sim_connect(sim);
    g_autoptr(vh_variable) kept = given_variable(client, "kept", 4, 1);
    g_autoptr(vh_variable) gone = given_variable(client, "gone", 4, 1);
    g_autoptr(vh_tensor) one = filled_with(1, VH_SCALAR);
    assert_ok(vh_variable_delete(gone, 0));

    vh_update updates[] = {{VH_ADD, {kept}, one}, {VH_ADD, {gone}, one}};
    assert_fails(vh_client_update(client, updates, 2, NULL, 0), VH_NOT_FOUND, "'gone'");

    assert_true(value_of(kept) == 0);
}

static void a_failing_disk_refuses_new_writes_and_keeps_those_applied(void **)
{
    g_autoptr(vh_sim) sim = sim_new(1, 1);
    vh_client *client = sim_connect(sim);
    g_autoptr(vh_variable) w = given_variable(client, "w", 4, 1);
    sim_set_disk_failing(sim, 0, true);

    assert_fails(add_to_all(w, 1, 0), VH_UNAVAILABLE, "Input/output error");
    assert_fails(add_to_all(w, 10, 0), VH_IO, "Input/output error");
    assert_true(value_of(w) == 1);
    sim_set_disk_failing(sim, 0, false);
    sim_crash(sim, 0, 1);

    assert_ok(vh_client_flush(client));
    assert_true(value_of(w) == 1);
}

static void a_crash_cannot_undo_a_value_that_was_read_after_its_version(void **)
{
    g_autoptr(vh_sim) sim = sim_new(1, 1);
    vh_client *dying = sim_connect(sim);
    g_autoptr(vh_variable) theirs = given_variable(dying, "w", 4, 1);
    g_autoptr(vh_variable) ours = found(sim_connect(sim), "w");
    vh_variable_state seen;
    assert_ok(vh_variable_stat(ours, &seen));
    assert_ok(add_to_all(theirs, 1, VH_NO_WAIT));
    sim_kill_after(sim, dying, 0);
    sim_sleep(sim, 0.1);

    assert_true(value_of(ours) == 1);
    sim_crash(sim, 0, 1);

    g_autoptr(vh_tensor) next = filled_with(2, VH_SHAPE(4));
    assert_fails(vh_variable_compare_and_assign(ours, seen.version, next, 0, NULL), VH_ABORTED,
                 "written since");
}

static void a_value_read_without_a_copy_does_not_change_with_the_variable(void **)
{
    g_autoptr(vh_sim) sim = sim_new(1, 1);
    g_autoptr(vh_variable) w = given_variable(sim_connect(sim), "w", 400000, 1);
    assert_ok(add_to_all(w, 1, 0));
    vh_read first = {w}, second = {w};
    assert_ok(vh_client_read(w->client, &first, 1, VH_SHARE));
    assert_ok(vh_client_read(w->client, &second, 1, VH_SHARE));
    assert_ptr_equal(vh_tensor_data(first.value), vh_tensor_data(second.value));

    assert_ok(add_to_all(w, 1, 0));

    assert_true(uniform_value(first.value) == 1 && value_of(w) == 2);
    vh_tensor_free(first.value);
    vh_tensor_free(second.value);
}

static vh_status take_step(const vh_variable *w, uint64_t step)
{
    g_autoptr(vh_tensor) one = filled_with(1, VH_SCALAR);
    return vh_client_update(w->client, &(vh_update){VH_ADD, {w}, one}, 1,
                            &(vh_progress){"job", step}, 0);
}

static void a_step_that_reached_one_server_is_finished_by_the_successor(void **)
{
    g_autoptr(vh_sim) sim = sim_new(2, 1);
    vh_client *first = sim_connect(sim), *second = sim_connect(sim);
    g_autoptr(vh_variable) w = given_variable(first, "w", 2, 2);
    uint64_t step;
    assert_ok(vh_client_claim_progress(first, "job", &step));
    assert_ok(take_step(w, 1));
    sim_kill_after(sim, first, 1);
    assert_fails(take_step(w, 2), VH_CANCELLED, "");

    g_autoptr(vh_variable) same = found(second, "w");
    g_autoptr(vh_tensor) half_done = NULL;
    assert_ok(vh_variable_read(same, &half_done));
    const float *values = vh_tensor_data(half_done);
    assert_true(values[0] + values[1] == 3);
    assert_ok(vh_client_claim_progress(second, "job", &step));
    assert_int_equal(step, 1);
    assert_ok(take_step(same, 2));

    assert_true(value_of(same) == 2);
}

static void a_successor_fences_its_predecessor(void **)
{
    g_autoptr(vh_sim) sim = sim_new(2, 1);
    vh_client *first = sim_connect(sim);
    g_autoptr(vh_variable) w = given_variable(first, "w", 2, 2);
    uint64_t step;
    assert_ok(vh_client_claim_progress(first, "job", &step));
    assert_ok(vh_client_claim_progress(sim_connect(sim), "job", &step));

    assert_fails(take_step(w, 1), VH_FENCED, "taken over");
    assert_true(value_of(w) == 0);
}

static void wiped_missing_and_foreign_shards_are_errors(void **)
{
    g_autoptr(vh_sim) sim = sim_new(4, 1);
    vh_client *client, *other;
    assert_ok(sim_connect_to(sim, (int[]){0, 1, -1}, &client));
    assert_ok(sim_connect_to(sim, (int[]){2, 3, -1}, &other));
    g_autoptr(vh_variable) w = given_variable(client, "w", 2, 2);

    assert_fails(sim_connect_to(sim, (int[]){1, -1}, &other), VH_CORRUPT, "a shard is missing");
    assert_fails(sim_connect_to(sim, (int[]){0, 3, -1}, &other), VH_CORRUPT,
                 "delta is a shard of another");
    assert_fails(sim_connect_to(sim, (int[]){0, 0, -1}, &other), VH_INVALID_ARGUMENT, "same shard");
    sim_wipe(sim, 1);
    assert_fails(sim_connect_to(sim, (int[]){0, 1, -1}, &other), VH_CORRUPT,
                 "beta has an empty store");
    assert_fails(add_to_all(w, 1, 0), VH_CORRUPT, "beta now serves another store");
}

static void the_order_of_the_list_matters_only_the_first_time(void **)
{
    g_autoptr(vh_sim) sim = sim_new(3, 1);
    vh_client *first, *second;
    assert_ok(sim_connect_to(sim, (int[]){2, 0, 1, -1}, &first));
    assert_ok(sim_connect_to(sim, (int[]){0, 1, 2, -1}, &second));
    assert_string_equal(vh_client_shard_address(second, 0), "gamma");
    assert_string_equal(vh_client_shard_address(second, 2), "beta");
}

static void changed_rows_cost_their_size_and_the_disk_stays_bounded(void **)
{
    enum {
        ROWS = 16384,
        WIDTH = 64,
        PICKED = 64,
        ROUNDS = 800,
        BYTES = ROWS * WIDTH * 4
    };
    g_autoptr(vh_sim) sim = sim_new(1, 1);
    g_autoptr(vh_tensor) want = filled_with(1, VH_SHAPE(ROWS, WIDTH));
    g_autoptr(vh_tensor) one = filled_with(1, VH_SCALAR);
    g_autoptr(vh_variable) table = NULL;
    assert_ok(vh_client_create(sim_connect(sim), &(vh_variable_spec){"table"}, want, 0, &table));
    size_t before = sim_counts_of(sim)->committed_bytes;
    float *values = vh_tensor_data(want);
    for (int round = 1; round <= ROUNDS; round++) {
        int32_t picked[PICKED];
        for (int i = 0; i < PICKED; i++) {
            picked[i] = g_rand_int_range(sim_dice(sim), 0, ROWS);
            for (int j = 0; j < WIDTH; j++)
                values[picked[i] * WIDTH + j]++;
        }
        g_autoptr(vh_tensor) ids = tensor_of(VH_INT32, VH_SHAPE(PICKED), picked);
        assert_ok(vh_variable_scatter(table, VH_ADD, ids, one, 0));
        assert_in_range(sim_disk_bytes(sim, 0), BYTES, 5 * BYTES / 2);
        if (round % 130 == 0)
            sim_crash(sim, 0, 0);
    }
    assert_in_range(sim_counts_of(sim)->committed_bytes - before, 0,
                    3 * ROUNDS * PICKED * WIDTH * 4);

    sim_crash(sim, 0, 0);
    g_autoptr(vh_tensor) got = NULL;
    assert_ok(vh_variable_read(table, &got));
    assert_tensor_equal(got, want);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_write_that_returned_survives_with_no_client_to_replay_it),
        cmocka_unit_test(a_write_whose_confirmation_is_lost_is_applied_once),
        cmocka_unit_test(unconfirmed_writes_are_replayed_to_a_restarted_server),
        cmocka_unit_test(writes_that_no_one_waits_for_share_one_commit_within_a_second),
        cmocka_unit_test(a_silent_server_is_named_and_flush_settles_the_write),
        cmocka_unit_test(a_refusal_that_no_one_waited_for_is_reported_once),
        cmocka_unit_test(a_refused_request_changes_none_of_its_variables),
        cmocka_unit_test(a_failing_disk_refuses_new_writes_and_keeps_those_applied),
        cmocka_unit_test(a_crash_cannot_undo_a_value_that_was_read_after_its_version),
        cmocka_unit_test(a_value_read_without_a_copy_does_not_change_with_the_variable),
        cmocka_unit_test(a_step_that_reached_one_server_is_finished_by_the_successor),
        cmocka_unit_test(a_successor_fences_its_predecessor),
        cmocka_unit_test(wiped_missing_and_foreign_shards_are_errors),
        cmocka_unit_test(the_order_of_the_list_matters_only_the_first_time),
        cmocka_unit_test(changed_rows_cost_their_size_and_the_disk_stays_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
