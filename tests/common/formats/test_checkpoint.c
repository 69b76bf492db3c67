#include <fcntl.h>
#include <signal.h>
#include <snappy-c.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/formats/checkpoint/bundle.h"
#include "common/formats/checkpoint/table.h"
#include "common/formats/masked_crc.h"
#include "common/formats/output.h"
#include "tests/support/files.h"
#include "tests/support/store.h"

static const char *const paths[] = {"c", "c.safetensors", "c.safetensors.index.json", "c.npz"};

static vh_checkpoint *opened(const char *path)
{
    vh_checkpoint *checkpoint = NULL;
    assert_ok(vh_checkpoint_open(path, &checkpoint));
    return checkpoint;
}

static void assert_holds(const char *path, const char *name, const vh_box *box,
                         const vh_tensor *want)
{
    g_autoptr(vh_checkpoint) checkpoint = opened(path);
    g_autoptr(vh_tensor) got = NULL;
    assert_ok(vh_checkpoint_read(checkpoint, name, box, &got));
    assert_tensor_equal(got, want);
}

/* Two tensors that are all `value`, in two data files where the format has such. */
static vh_status write_uniform(const char *path, float value)
{
    g_autoptr(vh_tensor) tensor = filled_with(value, VH_SHAPE(3));
    bool shards = vh_format_of(path) == VH_BUNDLE || vh_format_of(path) == VH_SHARDED_SAFETENSORS;
    vh_write_options options = {sizeof options, shards};
    return vh_checkpoint_write(path, NULL, (vh_checkpoint_item[]){{"a", tensor}, {"b", tensor}}, 2,
                               &options);
}

static vh_status read_uniform(const char *path, float *value)
{
    g_autoptr(vh_checkpoint) checkpoint = NULL;
    g_autoptr(vh_tensor) a = NULL, b = NULL;
    VH_TRY(vh_checkpoint_open(path, &checkpoint));
    VH_TRY(vh_checkpoint_read(checkpoint, "a", NULL, &a));
    VH_TRY(vh_checkpoint_read(checkpoint, "b", NULL, &b));
    assert_tensor_equal(a, b);
    *value = uniform_value(a);
    return VH_OK;
}

static void assert_uniform(const char *path, float want)
{
    float value = 0;
    assert_ok(read_uniform(path, &value));
    assert_true(value == want);
}

static bool can_hold(vh_format format, vh_dtype dtype)
{
    if (format == VH_NPZ)
        return dtype != VH_BFLOAT16;
    return format == VH_BUNDLE || (dtype != VH_STRING && dtype != VH_COMPLEX128);
}

static void each_format_keeps_every_type_or_says_that_it_cannot(void **)
{
    g_autoptr(GRand) dice = g_rand_new_with_seed(2);
    const vh_box halves[] = {{{0, 0}, {2, {3, 1}}}, {{0, 1}, {2, {3, 3}}}};
    for (vh_dtype dtype = 0; dtype < VH_DTYPE_COUNT; dtype++) {
        if (!vh_dtype_is(dtype, VH_KINDS_STORABLE))
            continue;
        g_autoptr(vh_tensor) matrix = random_tensor(dice, dtype, VH_SHAPE(3, 4));
        g_autoptr(vh_tensor) scalar = random_tensor(dice, dtype, VH_SCALAR);
        g_autoptr(vh_tensor) empty = random_tensor(dice, dtype, VH_SHAPE(0, 2));
        vh_checkpoint_item items[] = {
            {"m/\"\xc3\xa9\"", matrix, NULL, 2, halves}, {"empty", empty}, {"scalar", scalar}};
        for (vh_format format = 0; format < G_N_ELEMENTS(paths); format++) {
            bool held = can_hold(format, dtype);
            assert_fails(vh_checkpoint_write(paths[format], NULL, items, 3, NULL),
                         held ? VH_OK : VH_UNSUPPORTED, held ? "" : "cannot hold");
            for (size_t i = 0; held && i < G_N_ELEMENTS(items); i++)
                assert_holds(paths[format], items[i].name, NULL, items[i].value);
        }
    }
}

static void a_box_is_read_across_slices_and_pieces(void **)
{
    int64_t width = 1200000;
    g_autoptr(vh_tensor) all = NULL, want = NULL;
    assert_ok(vh_tensor_new(VH_INT32, VH_SHAPE(2, width), &all));
    int32_t *values = vh_tensor_data(all);
    for (int32_t i = 0; i < 2 * width; i++)
        values[i] = i;
    const vh_box slices[] = {{{0, 0}, {2, {2, 70}}}, {{0, 70}, {2, {2, width - 70}}}};
    vh_box box = {{1, 60}, {2, {1, width - 100}}};
    assert_ok(vh_tensor_slice(all, &box, &want));
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        vh_checkpoint_item item = {"w", all, NULL, 2, slices};
        assert_ok(vh_checkpoint_write(paths[i], NULL, &item, 1, NULL));
        assert_holds(paths[i], "w", &box, want);
    }
}

static void slice_keys_are_in_tensorflows_ordered_code(void **)
{
    Vh__Tf__SliceExtent extents[] = {
        {.start = 63, .has_length_case = VH__TF__SLICE_EXTENT__HAS_LENGTH_LENGTH, .length = 64},
        {.start = 8192, .has_length_case = VH__TF__SLICE_EXTENT__HAS_LENGTH_LENGTH, .length = 1},
        {.start = 0}};
    Vh__Tf__Slice slice = {.n_extent = 3,
                           .extent = (Vh__Tf__SliceExtent *[]){extents, extents + 1, extents + 2}};
    g_autoptr(GString) key = vh_bundle_slice_key("w", &slice);
    static const char want[] = "\0w\0\1\1\3\xbf\xc0\x40\xe0\x20\0\x81\x80\x7f";
    assert_int_equal(key->len, sizeof want - 1);
    assert_memory_equal(key->str, want, key->len);
}

static void append_snappy_block(GString *table, const char *block, size_t size, GString *handle)
{
    char packed[128];
    size_t packed_size = sizeof packed;
    assert_int_equal(snappy_compress(block, size, packed, &packed_size), SNAPPY_OK);
    vh_append_varint(handle, table->len);
    vh_append_varint(handle, packed_size);
    packed[packed_size++] = 1;
    uint32_t crc = vh_crc_mask(vh_crc32c(0, packed, packed_size));
    g_string_append_len(g_string_append_len(table, packed, (gssize)packed_size), (char *)&crc, 4);
}

static vh_status collect_row(void *rows, vh_string key, vh_string value)
{
    g_string_append_printf(rows, "%s=%.*s ", key.data, (int)value.size, value.data);
    return VH_OK;
}

static void an_index_may_be_compressed_with_snappy(void **)
{
    g_autoptr(GString) table = g_string_new(NULL), handle = g_string_new(NULL);
    g_autoptr(GString) footer = g_string_new_len("\0\0", 2), rows = g_string_new(NULL);
    append_snappy_block(table, "\0\2\1kax\1\1\1by\0\0\0\0\1\0\0\0", 19, handle);
    char listing[] = "\0\1\2z..\0\0\0\0\1\0\0\0";
    memcpy(listing + 4, handle->str, 2);
    append_snappy_block(table, listing, sizeof listing - 1, footer);
    while (footer->len < 40)
        g_string_append_c(footer, 0);
    g_string_append(footer, "\x57\xfb\x80\x8b\x24\x75\x47\xdb");
    g_string_append_len(table, footer->str, (gssize)footer->len);
    assert_ok(vh_sorted_table_read(&(vh_span){NULL, table->str, table->len}, collect_row, rows));
    assert_string_equal(rows->str, "ka=x kb=y ");
}

static void any_path_to_a_checkpoint_opens_it(void **)
{
    assert_ok(write_uniform("run/old", 1));
    assert_ok(write_uniform("run/m \"1\"", 2));
    assert_ok(write_uniform("saved/variables/variables", 2));
    assert_ok(write_uniform("hub/model.safetensors.index.json", 2));
    assert_ok(write_uniform("series-9.npz", 1));
    assert_ok(write_uniform("series-10.npz", 2));
    given_file("saved/saved_model.pb", "");
    const char *forms[] = {"run",
                           "run/",
                           "run/checkpoint",
                           "run/m \"1\"",
                           "run/m \"1\".index",
                           "run/m \"1\".meta",
                           "run/m \"1\".data-00001-of-00002",
                           "saved",
                           "saved/saved_model.pb",
                           "hub",
                           "hub/model.safetensors",
                           "hub/model-00002-of-00002.safetensors",
                           "series.npz"};
    for (size_t i = 0; i < G_N_ELEMENTS(forms); i++)
        assert_uniform(forms[i], 2);
    given_file("run/checkpoint", "model_checkpoint_path: \"C:\\\\elsewhere\\\\old\"\r\n");
    assert_uniform("run", 1);
    assert_fails(read_uniform(".", NULL), VH_INVALID_ARGUMENT, "holds 2 checkpoints");
    assert_fails(read_uniform("run/none", NULL), VH_NOT_FOUND, "no checkpoint at 'run/none'");
}

static void a_file_that_is_only_called_checkpoint_stays(void **)
{
    assert_ok(write_uniform("run/checkpoint", 1));
    assert_true(g_file_test("run/checkpoint", G_FILE_TEST_IS_REGULAR));
    given_file("checkpoint", "my notes");
    assert_ok(write_uniform("c", 1));
    g_autofree char *kept = contents_of("checkpoint", NULL);
    assert_string_equal(kept, "my notes");
}

static void no_flipped_bit_or_cut_gives_a_wrong_value(void **)
{
    const char *files[][2] = {{"c", "c.index"},
                              {"c", "c.data-00001-of-00002"},
                              {"c.safetensors", "c.safetensors"},
                              {"c.npz", "c.npz"}};
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        assert_ok(write_uniform(files[i][0], 7));
        size_t size = 0, refused = 0;
        g_autofree char *bytes = contents_of(files[i][1], &size);
        for (size_t at = 0; at < size; at++) {
            float value = 7;
            bytes[at] ^= 1 << at % 8;
            given_bytes(files[i][1], bytes, size);
            refused += read_uniform(files[i][0], &value) != VH_OK;
            assert_true(value == 7);
            bytes[at] ^= 1 << at % 8;
            given_bytes(files[i][1], bytes, at);
            assert_fails(read_uniform(files[i][0], &value), VH_CORRUPT, "");
        }
        assert_true(refused > size / 2);
    }
}

/* These take the place of the C library's, to look at the files as a crash would leave them. */
static const char *watched;
static int changes;
static bool has_links = true;

static int after_change(int result)
{
    float value = 0;
    if (watched) {
        assert_ok(read_uniform(watched, &value));
        assert_true(value == 1 || value == 2);
        changes++;
    }
    return result;
}

int rename(const char *from, const char *to)
{
    return after_change(renameat(AT_FDCWD, from, AT_FDCWD, to));
}

int link(const char *from, const char *to)
{
    return has_links ? after_change(linkat(AT_FDCWD, from, AT_FDCWD, to, 0)) : -1;
}

int unlink(const char *name)
{
    return after_change(unlinkat(AT_FDCWD, name, 0));
}

static void a_checkpoint_is_whole_at_every_step_of_being_replaced(void **)
{
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        assert_ok(write_uniform(paths[i], 1));
        watched = paths[i];
        for (int round = 0; round < 5; round++) {
            has_links = round != 1 && round != 2;
            changes = 0;
            assert_ok(write_uniform(paths[i], round % 2 ? 1 : 2));
            assert_uniform(paths[i], round % 2 ? 1 : 2);
            assert_true(changes > 0);
        }
        watched = NULL;
    }
    assert_listing(".", "c-00001-of-00002.safetensors c-00002-of-00002.safetensors "
                        "c.data-00000-of-00002 c.data-00001-of-00002 c.index c.npz c.safetensors "
                        "c.safetensors.index.json checkpoint");
}

static void a_disk_that_fills_leaves_the_old_checkpoint(void **)
{
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        assert_ok(write_uniform(paths[i], 1));
        g_autofree char *before = listing_of(".");
        for (rlim_t room = 0;; room += 11) {
            setrlimit(RLIMIT_FSIZE, &(struct rlimit){room, usual.rlim_max});
            vh_status status = write_uniform(paths[i], 2);
            setrlimit(RLIMIT_FSIZE, &usual);
            assert_listing(".", before);
            assert_uniform(paths[i], status == VH_OK ? 2 : 1);
            if (status == VH_OK)
                break;
            assert_fails(status, VH_IO, "too large");
        }
    }
}

static void a_second_writer_is_refused_and_a_dead_ones_files_go(void **)
{
    vh_staging *staging = NULL;
    assert_ok(vh_staging_open("c.npz", &staging));
    assert_fails(write_uniform("c.npz", 1), VH_BUSY, "another process");
    vh_staging_free(staging);
    assert_int_equal(mkdir(".c.npz.partial", 0777), 0);
    given_file(".c.npz.partial/0", "left");
    assert_ok(write_uniform("c.npz", 1));
    assert_listing(".", "c.npz");
}

static void a_comparison_counts_the_elements_that_differ(void **)
{
    assert_ok(write_uniform("a", 1));
    assert_ok(write_uniform("b.npz", 3.5F));
    g_autoptr(vh_checkpoint) a = opened("a"), b = opened("b.npz");
    vh_difference difference;
    assert_ok(vh_checkpoint_compare(a, b, "a", &difference));
    assert_true(difference.count == 3 && difference.largest == 2.5);
}

static void a_comparison_sees_every_piece_of_a_large_tensor(void **)
{
    int64_t rows = 700001;
    g_autoptr(vh_tensor) value = filled_with(1, VH_SHAPE(rows, 4));
    assert_ok(vh_checkpoint_write("a", NULL, &(vh_checkpoint_item){"w", value}, 1, NULL));
    float *elements = vh_tensor_data(value);
    elements[0] = 2, elements[2 * rows] = 3, elements[4 * rows - 1] = 8;
    const vh_box halves[] = {{{0, 0}, {2, {rows, 1}}}, {{0, 1}, {2, {rows, 3}}}};
    g_autoptr(vh_checkpoint) a = opened("a");
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(paths); i++) {
        vh_checkpoint_item item = {"w", value, NULL, i % 2 * 2, i % 2 ? halves : NULL};
        assert_ok(vh_checkpoint_write(paths[i / 2], NULL, &item, 1, NULL));
        g_autoptr(vh_checkpoint) b = opened(paths[i / 2]);
        vh_difference difference;
        assert_ok(vh_checkpoint_compare(a, b, "w", &difference));
        assert_true(difference.count == 3 && difference.largest == 7);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        test_in_folder(each_format_keeps_every_type_or_says_that_it_cannot),
        test_in_folder(a_box_is_read_across_slices_and_pieces),
        cmocka_unit_test(slice_keys_are_in_tensorflows_ordered_code),
        cmocka_unit_test(an_index_may_be_compressed_with_snappy),
        test_in_folder(any_path_to_a_checkpoint_opens_it),
        test_in_folder(a_file_that_is_only_called_checkpoint_stays),
        test_in_folder(no_flipped_bit_or_cut_gives_a_wrong_value),
        test_in_folder(a_checkpoint_is_whole_at_every_step_of_being_replaced),
        test_in_folder(a_disk_that_fills_leaves_the_old_checkpoint),
        test_in_folder(a_second_writer_is_refused_and_a_dead_ones_files_go),
        test_in_folder(a_comparison_counts_the_elements_that_differ),
        test_in_folder(a_comparison_sees_every_piece_of_a_large_tensor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
