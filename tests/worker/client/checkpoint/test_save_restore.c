#include "tests/support/files.h"
#include "tests/support/sim.h"
#include "tests/support/store.h"
#include "worker/client/checkpoint/write.h"

#define SAVE(...) (&(vh_save_options){sizeof(vh_save_options), __VA_ARGS__})
#define RESTORE(...) (&(vh_restore_options){sizeof(vh_restore_options), __VA_ARGS__})
#define PATTERNS(...) ((const char *const[]){__VA_ARGS__, NULL})

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_checkpoint_report, vh_checkpoint_report_clear)

static const char *const paths[] = {"c", "c.safetensors", "c.safetensors.index.json", "c.npz"};

static void given_value(vh_client *client, const char *name, float value)
{
    g_autoptr(vh_variable) variable =
        given_variable(client, name, 6, vh_client_shard_count(client));
    assert_ok(assign_to_all(variable, value, 0));
}

static void assert_value(vh_client *client, const char *name, float want)
{
    g_autoptr(vh_variable) variable = found(client, name);
    assert_true(value_of(variable) == want);
}

static void assert_absent(vh_client *client, const char *name)
{
    assert_fails(vh_client_find(client, name, &(vh_variable *){0}), VH_NOT_FOUND, "");
}

static void set_step(vh_client *client, const char *key, uint64_t step)
{
    g_autoptr(vh_transaction) transaction = NULL;
    assert_ok(vh_transaction_begin(client, 0, &transaction));
    assert_ok(vh_transaction_set_progress(transaction, &(vh_progress){key, step}));
    assert_ok(vh_transaction_commit(transaction, 0));
}

static uint64_t step_of(vh_client *client, const char *key)
{
    uint64_t step = 0;
    assert_ok(vh_client_claim_progress(client, key, &step));
    return step;
}

static vh_tensor *train(vh_client *client, const char *name, int first, int end)
{
    g_autoptr(vh_variable) variable = found(client, name);
    for (int step = first; step < end; step++) {
        g_autoptr(vh_tensor) gradient = filled_with(1.5F - (float)step, VH_SHAPE(6, 2));
        ((float *)vh_tensor_data(gradient))[step] = 9;
        assert_ok(vh_variable_push(variable, NULL, gradient, 0));
    }
    vh_tensor *value = NULL;
    assert_ok(vh_variable_read(variable, &value));
    return value;
}

static void training_goes_on_with_the_same_bits_on_other_servers(void **)
{
    for (vh_optimizer_kind kind = VH_SGD; kind < VH_OPTIMIZER_KIND_COUNT; kind++) {
        const char *path = paths[kind % G_N_ELEMENTS(paths)];
        g_autoptr(vh_sim) first = sim_new(2, kind);
        vh_client *client = sim_connect(first);
        vh_optimizer optimizer = vh_optimizer_defaults(kind);
        vh_variable_def definition = {"w:0", .trainable = true, .aggregation = 2};
        vh_variable_spec spec = {"w", VH_FLOAT32, *VH_SHAPE(6, 2), {2}, &optimizer, 0, &definition};
        g_autoptr(vh_variable) variable = NULL;
        assert_ok(vh_client_create(client, &spec, NULL, 0, &variable));
        assert_ok(vh_variable_set_learning_rate(variable, 0.3, 0));
        vh_tensor_free(train(client, "w", 0, 3));
        assert_ok(vh_client_save(client, path, NULL, NULL));
        g_autoptr(vh_tensor) want = train(client, "w", 3, 6);
        for (int servers = 1; servers <= 3; servers += 2) {
            g_autoptr(vh_sim) second = sim_new(servers, kind);
            vh_client *moved = sim_connect(second);
            assert_ok(
                vh_client_restore(moved, path, RESTORE(.partitions = servers & 2 ? 3 : 0), NULL));
            g_autoptr(vh_tensor) got = train(moved, "w", 3, 6);
            g_autoptr(vh_variable) restored = found(moved, "w");
            assert_tensor_equal(got, want);
            assert_int_equal(vh_variable_slice_count(restored), servers == 3 ? 3 : 2);
            assert_string_equal(vh_variable_definition(restored)->variable_name, "w:0");
            assert_int_equal(vh_variable_definition(restored)->aggregation, 2);
        }
    }
}

static void keep_adding(vh_sim *sim, void *stop)
{
    vh_client *client = sim_connect(sim);
    g_autoptr(vh_variable) a = found(client, "a"), b = found(client, "b");
    g_autoptr(vh_tensor) one = filled_with(1, VH_SCALAR);
    while (!*(bool *)stop) {
        vh_update updates[] = {{VH_ADD, {a}, one}, {VH_ADD, {b}, one}};
        assert_ok(vh_client_update(client, updates, 2, NULL, 0));
    }
}

static void keep_saving(vh_sim *sim, void *stop)
{
    vh_client *client = sim_connect(sim);
    float last = 0;
    for (int i = 0; i < 100; i++) {
        g_autoptr(vh_checkpoint) checkpoint = NULL;
        g_autoptr(vh_tensor) a = NULL, b = NULL;
        assert_ok(vh_client_save(client, "c.safetensors", NULL, NULL));
        assert_ok(vh_checkpoint_open("c.safetensors", &checkpoint));
        assert_ok(vh_checkpoint_read(checkpoint, "a", NULL, &a));
        assert_ok(vh_checkpoint_read(checkpoint, "b", NULL, &b));
        assert_true(uniform_value(a) == uniform_value(b) && uniform_value(a) >= last);
        last = uniform_value(a);
    }
    assert_true(last >= 10);
    *(bool *)stop = true;
}

static void every_save_among_writers_is_one_cut(void **)
{
    g_autoptr(vh_sim) sim = sim_new(3, 1);
    vh_client *client = sim_connect(sim);
    given_value(client, "a", 0);
    given_value(client, "b", 0);
    bool stop = false;
    sim_run(sim, (sim_actor[]){{keep_adding, &stop}, {keep_adding, &stop}, {keep_saving, &stop}},
            3);
}

static void a_restore_whose_client_dies_is_all_or_nothing(void **)
{
    g_autoptr(vh_tensor) twos = filled_with(2, VH_SHAPE(6));
    assert_ok(
        vh_checkpoint_write("c", NULL, (vh_checkpoint_item[]){{"a", twos}, {"b", twos}}, 2, NULL));
    vh_status status = VH_CANCELLED;
    int messages = 0;
    for (; status != VH_OK; messages++) {
        g_autoptr(vh_sim) sim = sim_new(3, messages);
        vh_client *reader = sim_connect(sim), *doomed = sim_connect(sim);
        given_value(reader, "a", 1);
        given_value(reader, "b", 1);
        sim_kill_after(sim, doomed, messages);
        status = vh_client_restore(doomed, "c", NULL, NULL);
        g_autoptr(vh_variable) a = found(reader, "a");
        assert_value(reader, "b", value_of(a));
        assert_true(status != VH_OK || value_of(a) == 2);
    }
    assert_true(messages > 6);
}

static void a_restore_among_crashes_or_onto_a_full_disk_is_all_or_nothing(void **)
{
    g_autoptr(vh_tensor) twos = filled_with(2, VH_SHAPE(6));
    assert_ok(
        vh_checkpoint_write("c", NULL, (vh_checkpoint_item[]){{"a", twos}, {"b", twos}}, 2, NULL));
    int crashes = 0, refusals = 0;
    for (int seed = 0; seed < 60; seed++) {
        g_autoptr(vh_sim) sim = sim_new(3, seed);
        vh_client *client = sim_connect(sim);
        given_value(client, "a", 1);
        given_value(client, "b", 1);
        sim_set_disk_full(sim, seed % 3, seed < 6);
        sim_faults_of(sim)->crash = 0.05;
        vh_status status = vh_client_restore(client, "c", NULL, NULL);
        sim_faults_of(sim)->crash = 0;
        sim_set_disk_full(sim, seed % 3, false);
        vh_client *reader = sim_connect(sim);
        g_autoptr(vh_variable) a = found(reader, "a");
        assert_value(reader, "b", value_of(a));
        assert_true(status != VH_OK || value_of(a) == 2);
        crashes += sim_counts_of(sim)->crashes;
        refusals += status == VH_IO;
    }
    assert_true(crashes > 0 && refusals > 0);
}

static bool refuse(void *, uint64_t done, uint64_t total)
{
    return done < total / 2;
}

static void damage_or_an_interruption_changes_nothing(void **)
{
    g_autoptr(vh_sim) sim = sim_new(2, 1);
    vh_client *client = sim_connect(sim);
    given_value(client, "a", 1);
    given_value(client, "b", 1);
    assert_fails(vh_client_save(client, "c", SAVE(.meter = {refuse}), NULL), VH_CANCELLED, "");
    assert_listing(".", "");
    assert_ok(vh_client_save(client, "c", NULL, NULL));
    given_value(client, "a", 2);
    assert_fails(vh_client_restore(client, "c", RESTORE(.meter = {refuse}), NULL), VH_CANCELLED,
                 "");
    size_t size = 0;
    g_autofree char *data = contents_of("c.data-00000-of-00001", &size);
    data[size - 1] ^= 1;
    given_bytes("c.data-00000-of-00001", data, size);
    assert_fails(vh_client_restore(client, "c", NULL, NULL), VH_CORRUPT,
                 "'b' in 'c': its checksum");
    assert_value(client, "a", 2);
}

static void a_subset_is_renamed_and_the_rest_reported(void **)
{
    g_autoptr(vh_sim) sim = sim_new(1, 1);
    vh_client *client = sim_connect(sim);
    given_value(client, "enc/w", 1);
    given_value(client, "enc/b", 2);
    given_value(client, "head", 3);
    assert_ok(vh_client_save(client, "c", NULL, NULL));
    given_value(client, "new/body/w", 0);
    given_value(client, "new/body/gain", 0);
    vh_restore_options options = {
        sizeof options, PATTERNS("enc/*"), &(vh_rename){"enc/", "body/"}, 1, "new", .strict = true};
    assert_fails(vh_client_restore(client, "c", &options, NULL), VH_MISMATCH, "'new/body/gain'");
    options.strict = false;
    for (int is_real = 0; is_real < 2; is_real++) {
        g_auto(vh_checkpoint_report) report = {0};
        options.dry_run = !is_real;
        assert_ok(vh_client_restore(client, "c", &options, &report));
        assert_true(g_strv_equal((const char **)report.missing, PATTERNS("new/body/gain")));
        assert_true(g_strv_equal((const char **)report.extra, PATTERNS("new/body/b")));
        assert_value(client, "new/body/w", (float)is_real);
    }
    assert_absent(client, "new/head");
    assert_fails(vh_client_restore(client, "c", RESTORE(PATTERNS("dec/*")), NULL), VH_NOT_FOUND,
                 "'dec/*'");
    vh_variable_free(given_variable(client, "other/head", 2, 1));
    assert_fails(vh_client_restore(client, "c", RESTORE(.scope = "other"), NULL), VH_MISMATCH,
                 "float32 [2] in the store, but float32 [6]");
    assert_ok(vh_client_restore(client, "c", RESTORE(.scope = "other", .replace = true), NULL));
    assert_value(client, "other/head", 3);
}

static void progress_and_records_follow_their_scope_unseen(void **)
{
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        g_autoptr(vh_sim) sim = sim_new(2, 1);
        vh_client *client = sim_connect(sim);
        given_value(client, "a/w", 1);
        given_value(client, "outside", 1);
        given_value(client, VH_HIDDEN_PREFIX "a/record", 5);
        vh_variable_free(given_variable(client, VH_HIDDEN_PREFIX "a/long", 20000, 1));
        set_step(client, "a/job", 7);
        set_step(client, "b/later", 9);
        assert_ok(vh_client_save(client, paths[i], SAVE("a"), NULL));
        g_autoptr(vh_checkpoint) checkpoint = NULL;
        assert_ok(vh_checkpoint_open(paths[i], &checkpoint));
        assert_int_equal(vh_checkpoint_count(checkpoint), 1);
        assert_ok(vh_client_restore(client, paths[i], RESTORE(.scope = "b"), NULL));
        assert_value(client, VH_HIDDEN_PREFIX "b/record", 5);
        assert_int_equal(step_of(client, "b/job"), 7);
        assert_int_equal(step_of(client, "b/later"), 0);
        assert_ok(vh_client_restore(client, paths[i], RESTORE(PATTERNS("*"), .scope = "c"), NULL));
        assert_absent(client, VH_HIDDEN_PREFIX "c/record");
        assert_int_equal(step_of(client, "c/job"), 0);
    }
}

static void object_based_keys_get_a_graph(void **)
{
    g_autoptr(vh_sim) sim = sim_new(1, 1);
    vh_client *client = sim_connect(sim);
    given_value(client, "net/a.Sb/.ATTRIBUTES/VARIABLE_VALUE", 1);
    assert_ok(vh_client_save(client, "c", NULL, NULL));
    g_autoptr(vh_checkpoint) checkpoint = NULL;
    g_autoptr(vh_tensor) graph = NULL;
    assert_ok(vh_checkpoint_open("c", &checkpoint));
    assert_ok(vh_checkpoint_read(checkpoint, VH_OBJECT_GRAPH_KEY, NULL, &graph));
    /* The root, which has the child "net"; the variable; and "net", which has the child "a/b". */
    static const char want[] =
        "\n\t\n\7\b\2\22\3net"
        "\n\67\22\65\n\16VARIABLE_VALUE\32\43net/a.Sb/.ATTRIBUTES/VARIABLE_VALUE"
        "\n\t\n\7\b\1\22\3a/b";
    g_autoptr(vh_tensor) wanted =
        tensor_of(VH_STRING, VH_SCALAR, &(vh_string){want, sizeof want - 1});
    assert_tensor_equal(graph, wanted);
}

static void another_tools_safetensors_file_comes_out_as_it_went_in(void **)
{
    static const char file[] =
        "\x69\0\0\0\0\0\0\0{\"b\":{\"dtype\":\"U8\",\"shape\":[1],\"data_offsets\":[0,1]},"
        "\"a\":{\"dtype\":\"I16\",\"shape\":[],\"data_offsets\":[1,3]}}xyz";
    given_file("in.safetensors", file);
    g_autoptr(vh_sim) sim = sim_new(2, 1);
    vh_client *client = sim_connect(sim);
    assert_ok(vh_client_restore(client, "in.safetensors", NULL, NULL));
    assert_ok(vh_client_save(client, "out.safetensors", NULL, NULL));
    size_t size = 0;
    g_autofree char *written = contents_of("out.safetensors", &size);
    assert_int_equal(size, sizeof file - 1);
    assert_memory_equal(written, file, size);
}

static void a_later_manifest_is_refused_by_its_version(void **)
{
    g_autoptr(vh_sim) sim = sim_new(1, 1);
    vh_writer writer = {"c", .manifest = "{\"version\":2}"};
    assert_ok(vh_writer_run(&writer, NULL, NULL, 0, &(vh_write_options){0}, &(uint64_t){0}));
    assert_fails(vh_client_restore(sim_connect(sim), "c", NULL, NULL), VH_UNSUPPORTED, "version 2");
}

static void a_series_keeps_the_last_and_resumes_from_the_newest_whole(void **)
{
    g_autoptr(vh_sim) sim = sim_new(1, 1);
    vh_client *client = sim_connect(sim);
    g_autofree char *newest = NULL;
    uint64_t number = 0;
    assert_fails(vh_checkpoint_newest("m", &newest, &number), VH_NOT_FOUND, "");
    given_value(client, "w", 1);
    given_file("m-7.data-00000-of-00001", "of a save that was killed");
    given_file("m-8.txt", "someone else's");
    for (uint64_t step = 8; step <= 11; step++)
        assert_ok(vh_client_save_numbered(client, "m", step, 2, NULL, NULL));
    assert_listing(".", "checkpoint m-10.data-00000-of-00001 m-10.index m-11.data-00000-of-00001 "
                        "m-11.index m-8.txt");
    g_autofree char *listed = contents_of("checkpoint", NULL);
    assert_string_equal(listed, "model_checkpoint_path: \"m-11\"\n"
                                "all_model_checkpoint_paths: \"m-10\"\n"
                                "all_model_checkpoint_paths: \"m-11\"\n");
    given_file("m-11.data-00000-of-00001", "long enough, but not the values");
    assert_ok(vh_checkpoint_newest("m", &newest, &number));
    assert_string_equal(newest, "m-10");
    assert_int_equal(number, 10);
    given_file("m-10.index", "");
    assert_fails(vh_checkpoint_newest("m", &(char *){0}, NULL), VH_CORRUPT, "is whole");
}

static void the_round_trips_of_a_save_do_not_grow_with_the_variables(void **)
{
    g_autoptr(vh_sim) sim = sim_new(2, 1);
    vh_client *client = sim_connect(sim);
    for (int i = 0; i < 200; i++) {
        g_autofree char *name = g_strdup_printf("w%d", i);
        vh_optimizer optimizer = vh_optimizer_defaults(VH_ADAM);
        optimizer.lr = i + 1;
        vh_variable_spec spec = {name, VH_FLOAT32, *VH_SHAPE(4), {i % 50 ? 0 : 3}, &optimizer, i};
        assert_ok(vh_client_create(client, &spec, NULL, VH_NO_WAIT, NULL));
    }
    assert_ok(vh_client_flush(client));
    int reads = sim_counts_of(sim)->requests[VH_REQUEST(READ)];
    assert_ok(vh_client_save(client, "many", NULL, NULL));
    assert_true(sim_counts_of(sim)->requests[VH_REQUEST(READ)] - reads < 10);

    g_autoptr(vh_sim) other = sim_new(1, 1);
    client = sim_connect(other);
    assert_ok(vh_client_restore(client, "many", NULL, NULL));
    for (int i = 0; i < 200; i++) {
        g_autofree char *name = g_strdup_printf("w%d", i);
        g_autoptr(vh_variable) restored = found(client, name);
        vh_variable_state now;
        assert_ok(vh_variable_stat(restored, &now));
        assert_true(now.steps == (uint64_t)i && now.optimizer.lr == i + 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        test_in_folder(training_goes_on_with_the_same_bits_on_other_servers),
        test_in_folder(every_save_among_writers_is_one_cut),
        test_in_folder(the_round_trips_of_a_save_do_not_grow_with_the_variables),
        test_in_folder(a_restore_whose_client_dies_is_all_or_nothing),
        test_in_folder(a_restore_among_crashes_or_onto_a_full_disk_is_all_or_nothing),
        test_in_folder(damage_or_an_interruption_changes_nothing),
        test_in_folder(a_subset_is_renamed_and_the_rest_reported),
        test_in_folder(progress_and_records_follow_their_scope_unseen),
        test_in_folder(object_based_keys_get_a_graph),
        test_in_folder(another_tools_safetensors_file_comes_out_as_it_went_in),
        test_in_folder(a_later_manifest_is_refused_by_its_version),
        test_in_folder(a_series_keeps_the_last_and_resumes_from_the_newest_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
