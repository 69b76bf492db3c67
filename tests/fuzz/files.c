/* Files of one tensor: .npy, .npz, IDX, TFRecord, CSV and JSON, gzipped or not. */
#include "common/tensor.h"
#include "tests/fuzz/targets.h"
#include "varhold/dataset.h"
#include "varhold/file.h"

/* Printing takes as long as the tensor is large, and a short file can hold a large empty one. */
#define PRINTED_ELEMENTS 4096

enum {
    NPY,
    IDX,
    JSON,
    CSV,
    GZIPPED,
    NPZ,
    TFRECORD,
    COLUMNS,
    UNNAMED
};

static const char *const paths[] = {
    [NPY] = "x.npy",           [IDX] = "x.idx",         [JSON] = "x.json",
    [CSV] = "x.csv",           [GZIPPED] = "x.npy.gz",  [NPZ] = "x.npz:a",
    [TFRECORD] = "x.tfrecord", [COLUMNS] = "x.csv:b,a", [UNNAMED] = "x",
};

static const vh_dtype dtypes[] = {VH_NO_DTYPE, VH_FLOAT32, VH_INT32,  VH_UINT8,    VH_STRING,
                                  VH_BOOL,     VH_FLOAT16, VH_UINT64, VH_COMPLEX64};

static void read_as_dataset(const char *path, vh_dtype dtype)
{
    vh_dataset *dataset;
    vh_dataset_options options = {sizeof options, "a", dtype, VH_SHAPE(-1, 2)};
    if (vh_dataset_open(path, &options, &dataset) != VH_OK)
        return;
    g_autoptr(vh_tensor) batch = NULL;
    if (vh_dataset_gather(dataset, (int64_t[]){vh_dataset_rows(dataset) - 1, 0}, 2, &batch) ==
        VH_OK)
        vh_dataset_fingerprint(dataset);
    vh_dataset_free(dataset);
}

/* Whatever was read must come back from JSON bit for bit. */
static void print_and_reread(const vh_tensor *tensor)
{
    g_autofree char *shown = NULL, *json = NULL;
    g_autoptr(vh_tensor) again = NULL;
    assert_ok(vh_tensor_format(tensor, false, &shown));
    assert_ok(vh_tensor_to_json(tensor, &json));
    assert_ok(vh_tensor_parse(json, VH_NO_DTYPE, &again));
    assert_tensor_equal(again, tensor);
}

static vh_status run(piece_reader *input)
{
    const char *path = paths[pieces_choose(input, G_N_ELEMENTS(paths))];
    vh_dtype dtype = dtypes[pieces_choose(input, G_N_ELEMENTS(dtypes))];
    g_autofree char *file = g_strndup(path, strcspn(path, ":"));
    pieces_write_file(input, file);
    read_as_dataset(path, dtype);
    g_autoptr(vh_tensor) tensor = NULL;
    VH_TRY(vh_file_load(path, dtype, &tensor));
    if (vh_tensor_count(tensor) <= PRINTED_ELEMENTS)
        print_and_reread(tensor);
    return VH_OK;
}

static GByteArray *start_seed(GPtrArray *seeds, size_t format)
{
    GByteArray *seed = seed_new(seeds);
    seed_add_choice(seed, format);
    seed_add_choice(seed, 0);
    return seed;
}

static void add_saved(GPtrArray *seeds, const vh_tensor *tensor)
{
    for (size_t format = NPY; format <= GZIPPED; format++)
        if (vh_file_save(paths[format], tensor) == VH_OK)
            seed_add_file(start_seed(seeds, format), paths[format]);
    vh_checkpoint_item item = {"a", tensor};
    if (vh_checkpoint_write("x.npz", NULL, &item, 1, NULL) == VH_OK)
        seed_add_file(start_seed(seeds, NPZ), "x.npz");
}

#define ADD_TEXT(seeds, format, literal)    \
    seed_add(start_seed((seeds), (format)), \
             (piece){PIECE_BYTES, 0, (const uint8_t *)(literal), sizeof(literal) - 1})

static void make_seeds(GPtrArray *seeds)
{
    g_autoptr(GRand) dice = g_rand_new_with_seed(1);
    for (size_t i = 1; i < G_N_ELEMENTS(dtypes); i++) {
        g_autoptr(vh_tensor) tensor = random_tensor(dice, dtypes[i], VH_SHAPE(3, 2));
        add_saved(seeds, tensor);
    }
    ADD_TEXT(seeds, COLUMNS, "\xef\xbb\xbfTitle\r\n\r\nA;b;c\r\n1,5;2;\"x;\"\"y\"\r\n3;4e2;z\r\n");
    ADD_TEXT(seeds, CSV,
             "\xff\xfe"
             "1\0\t\0"
             "2\0\n\0");
    ADD_TEXT(seeds, CSV, "a,b\n1,1+2j\n-inf,nan\n");
    ADD_TEXT(seeds, CSV, "true\nFALSE\n");
    ADD_TEXT(seeds, JSON, "[[1, -2.5e3], [0, 18446744073709551]]");
    ADD_TEXT(
        seeds, UNNAMED,
        "\x93NUMPY\1\0\x39\0{'descr': '>i2', 'fortran_order': True, 'shape': (2, 2)}\n12345678");
    ADD_TEXT(seeds, NPY,
             "\x93NUMPY\1\0\x38\0{'descr': '<U1', 'fortran_order': False, 'shape': (1,)}\na\0\0\0");

    GByteArray *records = start_seed(seeds, TFRECORD);
    for (uint64_t size = 1; size <= 2; size++) {
        seed_add(records, (piece){PIECE_SEALED, 0, (uint8_t *)&size, sizeof size});
        seed_add(records, (piece){PIECE_SEALED, 0, (const uint8_t *)"ab", size});
    }
}

const fuzz_target fuzz_files = {"files", run, make_seeds};
