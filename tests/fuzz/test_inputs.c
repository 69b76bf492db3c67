/* The fuzzers' seeds, and the inputs with which they found faults, run once each. */
#include "tests/fuzz/targets.h"

static const fuzz_target *const targets[] = {FUZZ_TARGETS(FUZZ_ADDRESS)};

/* A seed that is refused would leave the fuzzer at the parser's front door. */
static void every_seed_is_accepted(void **)
{
    for (size_t t = 0; t < G_N_ELEMENTS(targets); t++) {
        g_autoptr(GPtrArray) seeds =
            g_ptr_array_new_with_free_func((GDestroyNotify)g_byte_array_unref);
        targets[t]->make_seeds(seeds);
        assert_true(seeds->len > 0);
        for (guint i = 0; i < seeds->len; i++) {
            const GByteArray *seed = seeds->pdata[i];
            piece_reader input = {seed->data, seed->data + seed->len};
            assert_ok(vh_context(targets[t]->run(&input), "seed %u of %s", i, targets[t]->name));
        }
    }
}

static void inputs_that_once_did_harm_do_none(void **)
{
    for (size_t t = 0; t < G_N_ELEMENTS(targets); t++) {
        g_autofree char *folder =
            g_build_filename(VH_TEST_SOURCE_DIR, "tests/fuzz/found", targets[t]->name, NULL);
        g_autoptr(GDir) found = g_dir_open(folder, 0, NULL);
        for (const char *name; found && (name = g_dir_read_name(found));) {
            g_autofree char *path = g_build_filename(folder, name, NULL);
            size_t size;
            g_autofree uint8_t *data = (uint8_t *)contents_of(path, &size);
            print_message("%s/%s\n", targets[t]->name, name);
            targets[t]->run(&(piece_reader){data, data + size});
        }
    }
}

int main(void)
{
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    const struct CMUnitTest tests[] = {
        test_in_folder(every_seed_is_accepted),
        test_in_folder(inputs_that_once_did_harm_do_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
