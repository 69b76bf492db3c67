/*
 * A really full disk: a small tmpfs in a mount namespace of the test's own. With
 * VARHOLD_TEST_FILESYSTEM=ext4, root gets that on a loop device instead.
 */
#include "tests/support/files.h"
#include "tests/support/namespace.h"
#include "tests/support/process.h"
#include "tests/support/seeds.h"
#include "tests/support/store.h"

#include <fcntl.h>
#include <glib/gstdio.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "varhold/checkpoint.h"
#include "varhold/snapshot.h"
#include "varhold/table.h"

#define SERVERS 2
#define MIB (1 << 20)
#define FLOATS_IN(bytes) ((int64_t)(bytes) / (int64_t)sizeof(float))
#define PARTS 3

static bool may_mount;
static test_cluster *cluster;
static vh_client *client;

static int mount_disk(void **state)
{
    if (!may_mount)
        return 0;
    assert_int_equal(enter_scratch(state), 0);
    assert_int_equal(g_mkdir("disk", 0700), 0);
    if (g_strcmp0(g_getenv("VARHOLD_TEST_FILESYSTEM"), "ext4") == 0) {
        run_command("mkfs.ext4 -q -m 0 -b 4096 image 32M");
        run_command("mount -n -o loop image disk");
    } else {
        assert_int_equal(mount("small", "disk", "tmpfs", 0, "size=24m"), 0);
    }
    cluster = cluster_start_at(SERVERS, "disk/store", "127.0.0.1");
    client = cluster_connect(cluster);
    return 0;
}

static int unmount_disk(void **state)
{
    if (!may_mount)
        return 0;
    vh_client_free(client);
    cluster_end(cluster);
    assert_int_equal(umount("disk"), 0);
    return leave_scratch(state);
}

static size_t free_bytes(void)
{
    struct statvfs disk;
    assert_int_equal(statvfs("disk", &disk), 0);
    return disk.f_bavail * disk.f_frsize;
}

/* As another program would: takes all the room, and then gives `left` back. */
static void fill_disk(size_t left)
{
    int fd = open("disk/filler", O_WRONLY | O_CREAT, 0600);
    off_t size = lseek(fd, 0, SEEK_END);
    for (off_t step = MIB; step >= 4096; step /= 2) {
        while (fallocate(fd, 0, size, step) == 0)
            size += step;
    }
    assert_in_range(free_bytes(), 0, 4096);
    assert_int_equal(ftruncate(fd, MAX(lseek(fd, 0, SEEK_END) - (off_t)left, 0)), 0);
    assert_int_equal(fsync(fd), 0);
    close(fd);
}

static void empty_disk(void)
{
    fill_disk(SIZE_MAX / 2);
}

static vh_status put(const char *name, size_t bytes, float value)
{
    g_autoptr(vh_tensor) tensor = filled_with(value, VH_SHAPE(FLOATS_IN(bytes)));
    return vh_client_create(client, &(vh_variable_spec){name, .layout = {SERVERS}}, tensor, 0,
                            NULL);
}

static float value_named(const char *name)
{
    g_autoptr(vh_variable) variable = found(client, name);
    return value_of(variable);
}

static void delete_named(const char *name)
{
    g_autoptr(vh_variable) variable = found(client, name);
    assert_ok(vh_variable_delete(variable, 0));
    assert_ok(vh_client_flush(client));
}

static void restart_servers(void)
{
    for (int i = 0; i < SERVERS; i++)
        cluster_restart(cluster, i);
}

static void a_store_that_fills_its_disk_goes_on_after_a_delete(void **state)
{
    if (!*state)
        skip();
    char name[16];
    int count = 0;
    vh_status status;
    do
        g_snprintf(name, sizeof name, "v%d", count);
    while ((status = put(name, 2 * MIB, (float)count)) == VH_OK && ++count < 100);
    assert_fails(status, VH_IO, "disk is full");
    assert_true(count >= 8);
    assert_fails(vh_client_find(client, name, &(vh_variable *){NULL}), VH_NOT_FOUND, "");
    assert_true(value_named("v3") == 3);

    delete_named("v0");
    delete_named("v1");

    assert_ok(put(name, 2 * MIB, -1));
    restart_servers();
    assert_true(value_named(name) == -1 && value_named("v3") == 3);
}

static void with_no_byte_left_writes_are_refused_and_reading_and_deleting_work(void **state)
{
    if (!*state)
        skip();
    assert_ok(put("kept", 2 * MIB, 1));
    assert_ok(put("spare", 8 * MIB, 2));
    g_autoptr(vh_variable) kept = found(client, "kept");
    assert_ok(vh_client_publish(client, "topic", (const vh_variable *[]){kept}, 1, NULL));
    fill_disk(0);

    assert_fails(add_to_all(kept, 1, 0), VH_IO, "disk is full");
    assert_ok(add_to_all(kept, 1, VH_NO_WAIT));
    assert_fails(vh_client_flush(client), VH_IO, "disk is full");
    assert_true(value_of(kept) == 1);
    assert_ok(vh_client_save(client, "elsewhere.npz", NULL, NULL));
    fill_disk(0);
    restart_servers();
    fill_disk(0);
    assert_ok(vh_client_publish(client, "topic", NULL, 0, NULL));
    fill_disk(0);
    delete_named("spare");

    assert_true(free_bytes() > 4 * MIB);
    assert_ok(add_to_all(kept, 1, 0));
    assert_true(value_of(kept) == 2);
}

static void a_table_that_fills_the_disk_can_be_read_and_deleted(void **state)
{
    if (!*state)
        skip();
    enum {
        BATCH = 512,
        DIM = 512
    };
    vh_table_settings settings = vh_table_defaults();
    settings.scale = 0;
    vh_variable_spec spec = {"table", VH_FLOAT32, {2, {0, DIM}}, .table = &settings};
    g_autoptr(vh_variable) table = NULL;
    assert_ok(vh_client_create(client, &spec, NULL, 0, &table));
    int64_t numbers[BATCH];
    for (int i = 0; i < BATCH; i++)
        numbers[i] = i;
    g_autoptr(vh_tensor) first = tensor_of(VH_INT64, VH_SHAPE(BATCH), numbers);
    g_autoptr(vh_tensor) ones = filled_with(1, VH_SHAPE(BATCH, DIM));
    vh_status status = VH_OK;
    for (int batch = 0; status == VH_OK && batch < 100; batch++) {
        g_autoptr(vh_tensor) ids = tensor_of(VH_INT64, VH_SHAPE(BATCH), numbers);
        status = vh_variable_scatter(table, VH_ADD, ids, ones, 0);
        for (int i = 0; i < BATCH; i++)
            numbers[i] += BATCH;
    }
    assert_fails(status, VH_IO, "disk is full");
    fill_disk(0);

    vh_read read = {table, .ids = first, .read_only = true};
    assert_ok(vh_client_read(client, &read, 1, VH_PER_SERVER));
    g_autoptr(vh_tensor) rows = read.value;
    assert_true(uniform_value(rows) == 1);
    assert_ok(vh_variable_gather(table, first, &rows));
    assert_true(uniform_value(rows) == 1);
    assert_fails(vh_client_flush(client), VH_IO, "disk is full"); /* For the sights. */
    delete_named("table");
    assert_ok(put("next", 8 * MIB, 1));
}

static void room_that_another_program_frees_is_used_at_once(void **state)
{
    if (!*state)
        skip();
    fill_disk(0);
    assert_fails(put("w", MIB, 1), VH_IO, "disk is full");
    empty_disk();
    assert_ok(put("w", MIB, 1));
}

static void a_write_whose_room_is_taken_before_its_commit_ends_as_refused(void **state)
{
    if (!*state)
        skip();
    assert_ok(put("w", 6 * MIB, 1));
    g_autoptr(vh_variable) w = found(client, "w");
    /* The commit comes within a second, and on a slow machine may come first. */
    float value = 1;
    vh_status status;
    for (;; value++) {
        assert_true(value < 10);
        empty_disk();
        assert_ok(add_to_all(w, 1, VH_NO_WAIT));
        assert_true(value_of(w) == value + 1);
        fill_disk(0);
        if ((status = vh_client_flush(client)) != VH_OK)
            break;
    }
    assert_fails(status, VH_IO, "could not store it");
    g_autoptr(vh_variable) slice = NULL;
    assert_ok(vh_variable_slice(w, 0, &slice));
    assert_in_range((int)value_of(slice), (int)value, (int)value + 1);

    delete_named("w");
    assert_ok(put("next", MIB, 7));
    restart_servers();
    assert_true(value_named("next") == 7);
}

static void set_all(float value)
{
    for (char name[] = "a"; *name < 'a' + PARTS; ++*name) {
        g_autoptr(vh_variable) variable = given_variable(client, name, FLOATS_IN(MIB), SERVERS);
        assert_ok(assign_to_all(variable, value, 0));
    }
}

static float value_in_store(void)
{
    vh_variable_list list;
    float value;
    assert_ok(vh_client_list(client, "", 0, &list));
    assert_int_equal(list.count, PARTS);
    assert_ok(value_of_all(&list, &value));
    vh_variable_list_clear(&list);
    return value;
}

static float value_in_checkpoint(const char *path)
{
    vh_checkpoint *checkpoint;
    float values[PARTS];
    assert_ok(vh_checkpoint_open(path, &checkpoint));
    for (char name[] = "a"; *name < 'a' + PARTS; ++*name) {
        g_autoptr(vh_tensor) tensor = NULL;
        assert_ok(vh_checkpoint_read(checkpoint, name, NULL, &tensor));
        assert_true((values[*name - 'a'] = uniform_value(tensor)) == values[0]);
    }
    vh_checkpoint_free(checkpoint);
    return values[0];
}

static void a_save_that_runs_out_of_room_leaves_the_last_one_whole(void **state)
{
    if (!*state)
        skip();
    static const char *const paths[] = {"disk/out/model", "disk/out/model.safetensors",
                                        "disk/out/model.npz"};
    float saved[G_N_ELEMENTS(paths)] = {0};
    int failures = 0;
    set_all(0);
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++)
        assert_ok(vh_client_save(client, paths[i], NULL, NULL));
    FOR_EACH_SEED (seed, 9) {
        g_autoptr(GRand) dice = g_rand_new_with_seed(seed);
        size_t format = seed % G_N_ELEMENTS(paths);
        set_all((float)seed + 1);
        /* Half of the time it ends among the last small files. */
        fill_disk(g_rand_boolean(dice) ? g_rand_int_range(dice, 0, (PARTS + 1) * MIB)
                                       : PARTS * MIB + g_rand_int_range(dice, 0, 24000));
        vh_status status = vh_client_save(client, paths[format], NULL, NULL);
        float value = value_in_checkpoint(paths[format]);
        if (status != VH_OK)
            assert_fails(status, VH_IO, "No space left");
        assert_true(value == (float)seed + 1 || (status != VH_OK && value == saved[format]));
        saved[format] = value;
        failures += status != VH_OK;
        empty_disk();
    }
    print_message("%d of %u saves ran out of room\n", failures, seed_count(9));
    assert_true(failures > 0);
}

typedef struct {
    uint64_t after_bytes;
    size_t left;
    bool happened;
} filling;

static bool fill_on_the_way(void *context, uint64_t done, uint64_t total)
{
    filling *plan = context;
    if (!plan->happened && done >= MIN(plan->after_bytes, total)) {
        fill_disk(plan->left);
        plan->happened = true;
    }
    return true;
}

static void a_restore_that_runs_out_of_room_changes_nothing(void **state)
{
    if (!*state)
        skip();
    int failures = 0;
    set_all(1);
    assert_ok(vh_client_save(client, "ones", NULL, NULL));
    FOR_EACH_SEED (seed, 4) {
        g_autoptr(GRand) dice = g_rand_new_with_seed(seed);
        set_all(2);
        /* Deleting on a full disk makes the servers hand back the pages that they have to spare. */
        assert_ok(put("spare", MIB, 1));
        fill_disk(0);
        delete_named("spare");
        empty_disk();
        filling plan = {g_rand_int_range(dice, 0, PARTS * MIB),
                        g_rand_int_range(dice, 0, (PARTS + 1) * MIB)};
        vh_restore_options options = {sizeof options, .meter = {fill_on_the_way, &plan}};
        vh_status status = vh_client_restore(client, "ones", &options, NULL);
        assert_true(plan.happened);
        if (status != VH_OK)
            assert_fails(status, VH_IO, "disk is full");
        assert_true(value_in_store() == (status == VH_OK ? 1 : 2));
        assert_ok(vh_client_flush(client));
        if (seed % 2)
            restart_servers();
        assert_true(value_in_store() == (status == VH_OK ? 1 : 2));
        failures += status != VH_OK;
        empty_disk();
    }
    print_message("%d of %u restores ran out of room\n", failures, seed_count(4));
    assert_true(failures > 0);
}

int main(int argc, char **argv)
{
    cluster_serve_if_asked(argc, argv);
    may_mount = enter_namespaces(CLONE_NEWNS);
#define ON_A_SMALL_DISK(test) cmocka_unit_test_setup_teardown(test, mount_disk, unmount_disk)
    const struct CMUnitTest tests[] = {
        ON_A_SMALL_DISK(a_store_that_fills_its_disk_goes_on_after_a_delete),
        ON_A_SMALL_DISK(with_no_byte_left_writes_are_refused_and_reading_and_deleting_work),
        ON_A_SMALL_DISK(a_table_that_fills_the_disk_can_be_read_and_deleted),
        ON_A_SMALL_DISK(room_that_another_program_frees_is_used_at_once),
        ON_A_SMALL_DISK(a_write_whose_room_is_taken_before_its_commit_ends_as_refused),
        ON_A_SMALL_DISK(a_save_that_runs_out_of_room_leaves_the_last_one_whole),
        ON_A_SMALL_DISK(a_restore_that_runs_out_of_room_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
