#include "varhold/dataset.h"

#include "common/formats/masked_crc.h"
#include "tests/support/files.h"
#include "varhold/file.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_dataset, vh_dataset_free)

static vh_dataset *opened(const char *path, const char *name, vh_dtype dtype, const vh_shape *shape)
{
    vh_dataset *dataset = NULL;
    vh_dataset_options options = {sizeof options, name, dtype, shape};
    assert_ok(vh_dataset_open(path, &options, &dataset));
    return dataset;
}

static void assert_rows_2_and_0(const vh_dataset *dataset, const char *want)
{
    g_autoptr(vh_tensor) batch = NULL;
    g_autofree char *text = NULL;
    assert_ok(vh_dataset_gather(dataset, (int64_t[]){2, 0}, 2, &batch));
    assert_ok(vh_tensor_values_to_json(batch, &text));
    assert_string_equal(text, want);
}

static void every_format_gives_the_same_rows_and_fingerprint(void **)
{
    g_autoptr(vh_tensor) x = tensor_of(VH_INT32, VH_SHAPE(3, 2), (int32_t[]){1, 2, 3, 4, 5, 6});
    g_autoptr(vh_tensor) y = tensor_of(VH_INT32, VH_SHAPE(3, 2), (int32_t[]){1, 2, 3, 4, 5, 7});
    assert_ok(vh_file_save("x.npy", x));
    assert_ok(vh_file_save("x-ubyte.gz", x));
    assert_ok(
        vh_checkpoint_write("d.npz", NULL, (vh_checkpoint_item[]){{"x", x}, {"y", y}}, 2, NULL));
    given_file("d.csv", "id,a,b\nu,1,2\nv,3,4\nw,5,6\n");
    g_autoptr(vh_dataset) other = opened("d.npz:y", "x:0", 0, NULL);
    const char *paths[] = {"x.npy", "x-ubyte.gz", "d.npz", "d.csv:a,b"};
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        g_autoptr(vh_dataset) dataset = opened(paths[i], "x:0", VH_INT32, VH_SHAPE(-1, 2));
        assert_rows_2_and_0(dataset, "[[5,6],[1,2]]");
        assert_int_equal(vh_dataset_fingerprint(dataset), 0x543d873428749ba9);
        assert_int_not_equal(vh_dataset_fingerprint(dataset), vh_dataset_fingerprint(other));
    }
    assert_fails(vh_dataset_open("d.npz", NULL, &(vh_dataset *){0}), VH_NOT_FOUND, "(x, y)");
    assert_fails(vh_dataset_read(other, 2, 2, &(vh_tensor *){0}), VH_INVALID_ARGUMENT, "no row 3");
    assert_fails(vh_dataset_read(other, 0, 2, &x), VH_INVALID_ARGUMENT, "must be int32 [2,2]");
}

static void a_csv_feed_takes_its_own_column_in_the_wanted_shape(void **)
{
    given_file("d.csv", "Label,text\n1,a\n2,b\n3,c\n");
    g_autoptr(vh_dataset) labels = opened("d.csv", "label", VH_FLOAT32, VH_SHAPE(-1, 1));
    g_autoptr(vh_dataset) texts = opened("d.csv", "text", VH_STRING, VH_SHAPE(-1));
    assert_rows_2_and_0(labels, "[[3.0],[1.0]]");
    assert_rows_2_and_0(texts, "[\"c\",\"a\"]");
    vh_dataset_options options = {sizeof options, "other", VH_STRING, VH_SHAPE(-1)};
    assert_fails(vh_dataset_open("d.csv", &options, &(vh_dataset *){0}), VH_INVALID_ARGUMENT,
                 "(Label, text)");
    given_file("d.csv", "0,1\n5,6\n");
    assert_fails(vh_dataset_open("d.csv", NULL, &(vh_dataset *){0}), VH_INVALID_ARGUMENT,
                 "a header or data");
}

static void append_checked(GString *file, const void *data, size_t size)
{
    uint32_t crc = vh_crc_mask(vh_crc32c(0, data, size));
    g_string_append_len(g_string_append_len(file, data, (gssize)size), (char *)&crc, sizeof crc);
}

static void records_are_strings_and_any_damage_is_found(void **)
{
    g_autoptr(GString) file = g_string_new(NULL);
    const char *records[] = {"first", "", "third"};
    for (size_t i = 0; i < G_N_ELEMENTS(records); i++) {
        append_checked(file, &(uint64_t){strlen(records[i])}, sizeof(uint64_t));
        append_checked(file, records[i], strlen(records[i]));
    }
    given_bytes("part-00000", file->str, file->len);
    g_autoptr(vh_dataset) dataset = opened("part-00000", NULL, 0, NULL);
    assert_rows_2_and_0(dataset, "[\"third\",\"first\"]");
    for (size_t i = 0; i < file->len; i++) {
        file->str[i] ^= 1;
        given_bytes("d.tfrecord", file->str, file->len);
        assert_fails(vh_dataset_open("d.tfrecord", NULL, &(vh_dataset *){0}), VH_CORRUPT, "record");
        file->str[i] ^= 1;
    }
}

static void a_file_too_large_to_hold_is_mapped_or_spilled(void **)
{
    int64_t rows = 17, width = 1 << 20;
    g_autoptr(vh_tensor) all = NULL;
    assert_ok(vh_tensor_zeros(VH_INT32, VH_SHAPE(rows, width), &all));
    for (int64_t i = 0; i < rows; i++)
        ((int32_t *)vh_tensor_data(all))[i * width + i] = (int32_t)i + 1;
    assert_ok(vh_file_save("x.npy", all));
    assert_ok(vh_checkpoint_write("x.npz", NULL, &(vh_checkpoint_item){"x", all}, 1, NULL));
    for (int i = 0; i < 2; i++) {
        g_autoptr(vh_dataset) dataset = opened(i ? "x.npz" : "x.npy", NULL, 0, NULL);
        g_autoptr(vh_tensor) batch = NULL;
        assert_ok(vh_dataset_read(dataset, 0, rows, &batch));
        assert_tensor_equal(batch, all);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        test_in_folder(every_format_gives_the_same_rows_and_fingerprint),
        test_in_folder(a_csv_feed_takes_its_own_column_in_the_wanted_shape),
        test_in_folder(records_are_strings_and_any_damage_is_found),
        test_in_folder(a_file_too_large_to_hold_is_mapped_or_spilled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
