#include "varhold/dataset.h"

#include <inttypes.h>
#include <isa-l/crc64.h>
#include <string.h>

#include "common/formats/array.h"
#include "common/options.h"

/* Fingerprints are stored, so these never change. */
#define FINGERPRINT_BYTES ((size_t)64 << 20)
#define FINGERPRINT_STRINGS ((size_t)1 << 18)
#define FINGERPRINT_SAMPLES ((size_t)256)

struct vh_dataset {
    vh_array array;
    int64_t row_size; /* In elements. */
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_dataset, vh_dataset_free)

/* "x:0" is the tensor of the feed "x". */
static char *feed_name(const char *name)
{
    return name ? g_strndup(name, strlen(name) - (g_str_has_suffix(name, ":0") ? 2 : 0)) : NULL;
}

vh_status vh_dataset_open(const char *path, const vh_dataset_options *options, vh_dataset **out)
{
    VH_REQUIRE(out);
    *out = NULL;
    vh_dataset_options given;
    VH_TRY(vh_options_read(options, &given, sizeof given));
    g_autofree char *name = feed_name(given.name);
    vh_wish wish = {.name = name, .dtype = given.dtype, .shape = given.shape, .is_feed = true};
    g_autoptr(vh_dataset) dataset = g_new0(vh_dataset, 1);
    VH_TRY(vh_array_open(path, &wish, &dataset->array));
    vh_shape row = dataset->array.shape;
    if (row.rank == 0)
        return vh_fail(VH_INVALID_ARGUMENT, "'%s' holds a scalar, which has no rows", path);
    row.dims[0] = 1;
    dataset->row_size = vh_shape_count(&row);
    *out = g_steal_pointer(&dataset);
    return VH_OK;
}

void vh_dataset_free(vh_dataset *dataset)
{
    if (dataset)
        vh_array_clear(&dataset->array);
    g_free(dataset);
}

vh_dtype vh_dataset_dtype(const vh_dataset *dataset)
{
    return dataset->array.dtype;
}

const vh_shape *vh_dataset_shape(const vh_dataset *dataset)
{
    return &dataset->array.shape;
}

int64_t vh_dataset_rows(const vh_dataset *dataset)
{
    return dataset->array.shape.dims[0];
}

/* Gives a count on the caller's batch, if there is one, or else a new batch. */
static vh_status prepare_batch(const vh_dataset *dataset, size_t count, const vh_tensor *given,
                               vh_tensor **out)
{
    vh_shape shape = dataset->array.shape;
    shape.dims[0] = (int64_t)count;
    if (!given)
        return vh_tensor_new(dataset->array.dtype, &shape, out);
    if (vh_tensor_dtype(given) != dataset->array.dtype ||
        !vh_shape_equal(vh_tensor_shape(given), &shape))
        return vh_fail(VH_INVALID_ARGUMENT, "the batch must be %s %s",
                       vh_dtype_name(dataset->array.dtype), vh_shape_format(&shape).text);
    *out = vh_tensor_ref(given);
    return VH_OK;
}

static vh_status copy_rows(const vh_dataset *dataset, int64_t first, int64_t count,
                           vh_tensor *batch, int64_t at)
{
    int64_t rows = vh_dataset_rows(dataset), size = dataset->row_size;
    if (first < 0 || count > rows - first)
        return vh_fail(VH_INVALID_ARGUMENT, "there is no row %" PRId64 " among %" PRId64,
                       first < 0 ? first : MAX(first, rows), rows);
    return vh_array_copy(&dataset->array, first * size, count * size, batch, at * size);
}

vh_status vh_dataset_gather(const vh_dataset *dataset, const int64_t *rows, size_t count,
                            vh_tensor **batch)
{
    VH_REQUIRE(dataset && batch && (rows || count == 0));
    g_autoptr(vh_tensor) filled = NULL;
    VH_TRY(prepare_batch(dataset, count, *batch, &filled));
    for (size_t i = 0; i < count; i++)
        VH_TRY(copy_rows(dataset, rows[i], 1, filled, (int64_t)i));
    if (!*batch)
        *batch = g_steal_pointer(&filled);
    return VH_OK;
}

vh_status vh_dataset_read(const vh_dataset *dataset, int64_t first, size_t count, vh_tensor **batch)
{
    VH_REQUIRE(dataset && batch);
    g_autoptr(vh_tensor) filled = NULL;
    VH_TRY(prepare_batch(dataset, count, *batch, &filled));
    VH_TRY(copy_rows(dataset, first, (int64_t)count, filled, 0));
    if (!*batch)
        *batch = g_steal_pointer(&filled);
    return VH_OK;
}

static uint64_t mix(uint64_t crc, const void *data, size_t size)
{
#ifdef __x86_64__
    /* ISA-L 2.30 assumes this wherever there is SSE4.2, which virtual machines often belie. */
    if (!__builtin_cpu_supports("pclmul"))
        return crc64_ecma_refl_base(crc, data, size);
#endif
    return crc64_ecma_refl(crc, data, size);
}

/* Mixes in `count` bytes, or strings, from number `first` on. */
static uint64_t mix_run(uint64_t crc, const vh_array *array, size_t first, size_t count)
{
    if (array->dtype != VH_STRING)
        return mix(crc, array->data.data + first, count);
    for (size_t i = first; i < first + count; i++) {
        vh_string string = vh_array_string(array, (int64_t)i);
        crc = mix(mix(crc, &(uint64_t){string.size}, sizeof(uint64_t)), string.data, string.size);
    }
    return crc;
}

uint64_t vh_dataset_fingerprint(const vh_dataset *dataset)
{
    const vh_array *array = &dataset->array;
    uint64_t crc = mix(0, &(uint32_t){array->dtype}, sizeof(uint32_t));
    crc = mix(crc, array->shape.dims, array->shape.rank * sizeof *array->shape.dims);
    bool strings = array->dtype == VH_STRING;
    size_t total = strings ? (size_t)vh_shape_count(&array->shape) : array->data.size;
    size_t covered = strings ? FINGERPRINT_STRINGS : FINGERPRINT_BYTES;
    if (total <= covered)
        return mix_run(crc, array, 0, total);
    size_t run = covered / FINGERPRINT_SAMPLES;
    for (size_t i = 0; i < FINGERPRINT_SAMPLES; i++)
        crc = mix_run(crc, array, (total - run) * i / (FINGERPRINT_SAMPLES - 1), run);
    return crc;
}
