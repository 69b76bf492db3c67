/* Promises 1 and 2 on the real LMDB, while the power, the disk and the memory fail. */
#include "tests/faults/machine.h"
#include "tests/support/process.h"
#include "tests/support/seeds.h"
#include "tests/support/store.h"

#include "worker/client/link/state.h"

#define ROWS 3000
#define WIDTH 32
#define CHANGED_ROWS 64

/* Each write adds one to a step counter, and changes the rest in a way that the step fixes. */
typedef struct {
    test_cluster *cluster;
    vh_client *client;
    vh_variable *step, *rows, *block;
    int confirmed;
} fixture;

static void connect_again(fixture *f)
{
    g_clear_pointer(&f->step, vh_variable_free);
    g_clear_pointer(&f->rows, vh_variable_free);
    g_clear_pointer(&f->block, vh_variable_free);
    f->client = cluster_connect_and_tend(f->cluster);
    f->step = given_variable(f->client, "step", 1, 1);
    f->block = given_variable(f->client, "block", 5000, 1);
    vh_variable_spec spec = {"rows", VH_FLOAT32, {2, {ROWS, WIDTH}}};
    assert_ok(vh_client_create(f->client, &spec, NULL, 0, &f->rows));
}

static int set_up(void **state)
{
    fixture *f = *state = g_new0(fixture, 1);
    f->cluster = cluster_start(1);
    connect_again(f);
    return 0;
}

static int tear_down(void **state)
{
    g_autofree fixture *f = *state;
    machine->countdown = 0;
    machine->syncs_lie = false;
    vh_variable_free(f->step);
    vh_variable_free(f->rows);
    vh_variable_free(f->block);
    vh_client_free(f->client);
    cluster_end(f->cluster);
    return 0;
}

static int32_t changed_row(int step, int i)
{
    return (step * 131 + i * 47) % ROWS;
}

static vh_status take_step(const fixture *f, int step, unsigned flags)
{
    int32_t rows[CHANGED_ROWS];
    for (int i = 0; i < CHANGED_ROWS; i++)
        rows[i] = changed_row(step, i);
    static float ones[5000];
    for (size_t i = 0; i < G_N_ELEMENTS(ones); i++)
        ones[i] = 1;
    g_autoptr(vh_tensor) ids = tensor_of(VH_INT32, VH_SHAPE(CHANGED_ROWS), rows);
    g_autoptr(vh_tensor) one = filled_with(1, VH_SCALAR);
    g_autoptr(vh_tensor) block = NULL;
    VH_TRY(vh_tensor_from(VH_FLOAT32, vh_variable_shape(f->block), ones, &block));
    vh_update updates[] = {
        {VH_ADD, {f->step}, one}, {VH_ADD, {f->block}, block}, {VH_ADD, {f->rows}, one, ids}};
    return vh_client_update(f->client, updates, G_N_ELEMENTS(updates), NULL, flags);
}

/* Gives the step, after checking that the rest is as it was at that step. */
static int stored_step(const fixture *f)
{
    int step = (int)value_of(f->step);
    assert_true(value_of(f->block) == (float)step);
    g_autoptr(vh_tensor) want = filled_with(0, vh_variable_shape(f->rows));
    g_autoptr(vh_tensor) got = NULL;
    float *values = vh_tensor_data(want);
    for (int i = 0; i < step * CHANGED_ROWS; i++)
        values[changed_row(1 + i / CHANGED_ROWS, i % CHANGED_ROWS) * WIDTH]++;
    for (int i = 0; i < ROWS * WIDTH; i++)
        values[i] = values[i - i % WIDTH];
    assert_ok(vh_variable_read(f->rows, &got));
    assert_tensor_equal(got, want);
    return step;
}

static void arm(mishap kind, int calls, uint32_t seed)
{
    machine->mishap = kind;
    machine->seed = seed;
    machine->countdown = calls;
}

static bool power_is_off(void *)
{
    return machine->countdown <= 0;
}

/* The client loses its power too, so nothing is sent again. Gives the last step that it began. */
static int work_until_the_power_fails(fixture *f, uint32_t seed)
{
    g_autoptr(GRand) dice = g_rand_new_with_seed(seed);
    f->client->options.interrupted = power_is_off;
    arm(POWER_LOSS, g_rand_int_range(dice, 1, 120), seed);
    int step = f->confirmed;
    for (vh_status status = VH_OK; status == VH_OK;) {
        unsigned flags = g_rand_boolean(dice) ? VH_NO_WAIT : 0;
        status = take_step(f, ++step, flags);
        if (status != VH_OK)
            assert_fails(status, VH_CANCELLED, "");
        else if (flags == 0)
            f->confirmed = step;
    }
    g_clear_pointer(&f->client, vh_client_free);
    return step;
}

static void no_confirmed_write_is_lost_with_the_power(void **state)
{
    fixture *f = *state;
    machine->discarded_sectors = 0;
    FOR_EACH_SEED (seed, 8) {
        int begun = work_until_the_power_fails(f, seed);
        connect_again(f);
        int step = stored_step(f);
        assert_in_range(step, f->confirmed, begun);
        f->confirmed = step;
    }
    print_message("%d power losses discarded %ld sectors, in %d steps\n",
                  cluster_revivals(f->cluster), (long)machine->discarded_sectors, f->confirmed);
    assert_int_equal(cluster_revivals(f->cluster), seed_count(8));
    assert_true(machine->discarded_sectors > 0);
}

/* This shows that the test above would notice a missing sync. */
static void a_disk_that_lies_about_syncing_does_lose_writes(void **state)
{
    fixture *f = *state;
    uint32_t loses_all = 0;
    for (;; loses_all += 2) {
        g_autoptr(GRand) dice = g_rand_new_with_seed(loses_all);
        if (g_rand_int_range(dice, 0, 5) == 4)
            break;
    }
    machine->syncs_lie = true;
    for (; f->confirmed < 3; f->confirmed++)
        assert_ok(take_step(f, f->confirmed + 1, 0));
    f->client->options.interrupted = power_is_off;
    arm(POWER_LOSS, 1, loses_all);
    assert_fails(take_step(f, 4, 0), VH_CANCELLED, "");
    vh_client_free(f->client);

    connect_again(f);
    assert_int_equal(stored_step(f), 0);
}

/* A step is stored, or refused with `refusal` and then as if never sent. */
static void step_past_the_mishap(fixture *f, vh_status refusal)
{
    for (int tries = 0;; tries++) {
        assert_true(tries < 10000);
        bool was_armed = machine->countdown > 0;
        vh_status status = take_step(f, f->confirmed + 1, 0);
        f->confirmed += status == VH_OK;
        if (status != VH_OK)
            assert_fails(status, refusal, "");
        if (!was_armed && status == VH_OK)
            return;
        g_usleep(status == VH_OK ? 0 : 10000);
    }
}

static void assert_steps_survive_a_restart(const fixture *f)
{
    assert_int_equal(stored_step(f), f->confirmed);
    cluster_restart(f->cluster, 0);
    assert_int_equal(stored_step(f), f->confirmed);
}

static void each_write_to_the_disk_may_fail_in_turn(void **state)
{
    fixture *f = *state;
    FOR_EACH_SEED (seed, 3) {
        arm(FAILED_WRITE, 1 + (int)(seed * 3 % 20), seed);
        step_past_the_mishap(f, VH_IO);
    }
    assert_int_equal(cluster_revivals(f->cluster), 0);
    assert_steps_survive_a_restart(f);
}

static void fail_each_allocation(fixture *f, mishap kind)
{
    FOR_EACH_SEED (seed, 6) {
        arm(kind, 1 + (int)(seed % 12), seed);
        step_past_the_mishap(f, VH_NO_MEMORY);
    }
    assert_steps_survive_a_restart(f);
}

static void each_allocation_of_a_server_may_fail_in_turn(void **state)
{
    fail_each_allocation(*state, SERVER_OUT_OF_MEMORY);
}

static void each_allocation_of_a_client_may_fail_in_turn(void **state)
{
    fail_each_allocation(*state, CLIENT_OUT_OF_MEMORY);
}

int main(int argc, char **argv)
{
    machine_start();
    cluster_serve_if_asked(argc, argv);
#define ON_A_SERVER(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        ON_A_SERVER(no_confirmed_write_is_lost_with_the_power),
        ON_A_SERVER(a_disk_that_lies_about_syncing_does_lose_writes),
        ON_A_SERVER(each_write_to_the_disk_may_fail_in_turn),
        ON_A_SERVER(each_allocation_of_a_server_may_fail_in_turn),
        ON_A_SERVER(each_allocation_of_a_client_may_fail_in_turn),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
