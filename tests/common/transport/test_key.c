#include <sys/stat.h>

#include "common/transport/key.h"
#include "tests/support/testing.h"

#define DIGITS "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f"

static int set_up(void **state)
{
    *state = make_scratch();
    return 0;
}

static int tear_down(void **state)
{
    remove_scratch(*state);
    return 0;
}

static vh_status load_text(const char *folder, const char *text, int mode, vh_key *out)
{
    g_autofree char *path = g_build_filename(folder, "written", NULL);
    assert_true(g_file_set_contents(path, text, -1, NULL));
    assert_int_equal(chmod(path, mode), 0);
    return vh_key_load(path, false, out);
}

static void *load_on_thread(void *path)
{
    vh_key *key = g_new0(vh_key, 1);
    if (vh_key_load(path, true, key) != VH_OK)
        g_clear_pointer(&key, g_free);
    return key;
}

static void those_who_start_together_make_one_private_key(void **state)
{
    g_autofree char *path = g_build_filename(*state, "new", "key", NULL);
    GThread *threads[8];
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
        threads[i] = g_thread_new(NULL, load_on_thread, path);
    g_autofree vh_key *first = g_thread_join(threads[0]);
    for (size_t i = 1; i < G_N_ELEMENTS(threads); i++) {
        g_autofree vh_key *key = g_thread_join(threads[i]);
        assert_memory_equal(key, first, sizeof *key);
    }
    struct stat info;
    assert_int_equal(stat(path, &info), 0);
    assert_int_equal(info.st_mode & 0777, 0600);
    assert_int_equal(info.st_nlink, 1);
}

static void a_key_saved_by_an_editor_is_the_same_key(void **state)
{
    vh_key clean, edited;
    g_autofree char *upper = g_ascii_strup("\xef\xbb\xbf " DIGITS "\r\n\r\n", -1);
    assert_ok(load_text(*state, DIGITS, 0600, &clean));
    assert_ok(load_text(*state, upper, 0640, &edited));
    assert_memory_equal(&clean, &edited, sizeof clean);
    assert_memory_not_equal(clean.password, clean.writer_proof, VH_SECRET_BYTES);
    assert_memory_not_equal(clean.reader_proof, clean.writer_proof, VH_SECRET_BYTES);
}

static void an_unusable_key_file_is_refused(void **state)
{
    vh_key key;
    static const char *const bad[] = {"", "secret", DIGITS "00", DIGITS "x", &DIGITS[2]};
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        assert_fails(load_text(*state, bad[i], 0600, &key), VH_DENIED, "does not hold a key");
    assert_fails(load_text(*state, DIGITS, 0644, &key), VH_DENIED, "chmod 600");
    assert_fails(vh_key_load(*state, false, &key), VH_DENIED, "Is a directory");
    g_autofree char *missing = g_build_filename(*state, "missing", NULL);
    assert_fails(vh_key_load(missing, false, &key), VH_DENIED, "No such file");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(those_who_start_together_make_one_private_key),
        cmocka_unit_test(a_key_saved_by_an_editor_is_the_same_key),
        cmocka_unit_test(an_unusable_key_file_is_refused),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
