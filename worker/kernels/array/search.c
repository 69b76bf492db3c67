/* Ops that look for values: the distinct ones, the true ones, and places in sorted rows. */
#include "worker/kernels/array/move.h"
#include "worker/kernels/array/shape.h"
#include "worker/kernels/hash.h"
#include "worker/kernels/text/strings.h"

/* Values as == sees them. A complex number is two parts. */
typedef struct part_type {
    size_t size;
    int per_element;
    uint64_t magnitude, infinity; /* For floats: all bits but the sign, and the largest non-NaN. */
} part_type;

static part_type part_type_of(vh_dtype dtype)
{
    int count = vh_dtype_is(dtype, VH_KIND_COMPLEX) ? 2 : 1;
    part_type type = {vh_dtype_size(dtype) / count, count, UINT64_MAX, UINT64_MAX};
    if (vh_dtype_is(dtype, VH_KIND_FLOAT | VH_KIND_COMPLEX)) {
        int fraction_bits = type.size == 8        ? 52
                            : type.size == 4      ? 23
                            : dtype == VH_FLOAT16 ? 10
                                                  : 7;
        type.magnitude = UINT64_MAX >> (65 - 8 * type.size);
        type.infinity = type.magnitude >> fraction_bits << fraction_bits;
    }
    return type;
}

/* The bits of a number, with both zeros as 0. */
static uint64_t part_bits(const part_type *type, const void *data, int64_t i)
{
    uint64_t bits = 0;
    memcpy(&bits, (const char *)data + i * type->size, type->size);
    return bits & type->magnitude ? bits : 0;
}

/* Rows of values that are compared as wholes. */
typedef struct key_rows {
    const void *data;
    bool strings;
    part_type type;
    int64_t width; /* In parts. */
} key_rows;

/* False for a row with a NaN, which equals nothing. */
static bool hash_row(const key_rows *keys, int64_t row, uint64_t *out)
{
    *out = 0;
    for (int64_t i = row * keys->width; i < (row + 1) * keys->width; i++) {
        const vh_string *text = keys->strings ? (const vh_string *)keys->data + i : NULL;
        uint64_t bits =
            text ? vh_fingerprint(text->data, text->size) : part_bits(&keys->type, keys->data, i);
        if (!text && (bits & keys->type.magnitude) > keys->type.infinity)
            return false;
        *out = vh_fingerprint_join(*out, bits);
    }
    return true;
}

static bool rows_equal(const key_rows *keys, int64_t a, int64_t b)
{
    const vh_string *texts = keys->data;
    for (int64_t i = 0; i < keys->width; i++) {
        int64_t x = a * keys->width + i, y = b * keys->width + i;
        if (keys->strings
                ? !vh_string_equal(texts[x], texts[y])
                : part_bits(&keys->type, keys->data, x) != part_bits(&keys->type, keys->data, y))
            return false;
    }
    return true;
}

/* Numbers keys in order of first appearance, with an open-addressed table that is never half full.
 */
typedef struct numbering {
    int64_t count, distinct;
    int32_t *numbers; /* Of each key. */
    int32_t *firsts;  /* The first key with each number. */
    int32_t *slots;   /* Such a first key plus one, or zero. */
    uint64_t mask;
    vh_tensor *memory;
} numbering;

static void numbering_clear(numbering *found)
{
    vh_tensor_free(found->memory);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(numbering, numbering_clear)

static inline int32_t add_key(numbering *found, int64_t row)
{
    found->firsts[found->distinct] = (int32_t)row;
    found->numbers[row] = (int32_t)found->distinct++;
    return (int32_t)row + 1;
}

static inline void number_integers(numbering *found, vh_indices keys)
{
    for (int64_t i = 0; i < keys.count; i++) {
        int64_t key = vh_index_at(keys, i);
        uint64_t at =
            (vh_murmur_fold(key * VH_MURMUR_FACTOR) * VH_MURMUR_FACTOR >> 32) & found->mask;
        while (found->slots[at] && vh_index_at(keys, found->slots[at] - 1) != key)
            at = (at + 1) & found->mask;
        if (found->slots[at])
            found->numbers[i] = found->numbers[found->slots[at] - 1];
        else
            found->slots[at] = add_key(found, i);
    }
}

static void number_rows(numbering *found, const key_rows *keys)
{
    for (int64_t i = 0; i < found->count; i++) {
        uint64_t at;
        if (!hash_row(keys, i, &at)) {
            add_key(found, i);
            continue;
        }
        for (at &= found->mask; found->slots[at] && !rows_equal(keys, found->slots[at] - 1, i);)
            at = (at + 1) & found->mask;
        if (found->slots[at])
            found->numbers[i] = found->numbers[found->slots[at] - 1];
        else
            found->slots[at] = add_key(found, i);
    }
}

/* The keys are the rows of `keys`. */
static vh_status number_keys(const vh_tensor *keys, numbering *out)
{
    int64_t count = vh_dim(keys, 0), slots = 4;
    if (count >= INT32_MAX)
        return vh_fail(VH_LIMIT, "%" PRId64 " values are past the limit of 2^31", count);
    while (slots <= 2 * count)
        slots *= 2;
    VH_TRY(vh_tensor_new(VH_INT32, VH_SHAPE(slots + 2 * count), &out->memory));
    int32_t *memory = memset(vh_tensor_data(out->memory), 0, slots * sizeof *memory);
    *out = (numbering){count,  0,         memory + slots, memory + slots + count,
                       memory, slots - 1, out->memory};

    vh_dtype dtype = vh_tensor_dtype(keys);
    key_rows rows = {vh_tensor_data(keys), dtype == VH_STRING, part_type_of(dtype)};
    rows.width = vh_dims_product(vh_tensor_shape(keys), 1, vh_rank(keys)) * rows.type.per_element;
    if (rows.width == 1 && dtype == VH_INT64)
        number_integers(out, (vh_indices){rows.data, count, true});
    else if (rows.width == 1 && dtype == VH_INT32)
        number_integers(out, (vh_indices){rows.data, count, false});
    else
        number_rows(out, &rows);
    return VH_OK;
}

static vh_status index_output(vh_call *call, int index, const int32_t *values, int64_t count)
{
    vh_tensor *output;
    vh_indices places;
    VH_TRY(vh_call_new_output(call, index, VH_SHAPE(count), &output));
    VH_TRY(vh_read_indices(output, "out_idx", &places));
    int64_t *wide = vh_tensor_data(output);
    if (!places.wide)
        memcpy(wide, values, count * sizeof *values);
    for (int64_t i = 0; places.wide && i < count; i++)
        wide[i] = values[i];
    return VH_OK;
}

static vh_status read_unique_axis(const vh_call *call, int *out)
{
    const vh_tensor *input = vh_call_input(call, 0), *axis = vh_call_input(call, 1);
    *out = 0;
    if (axis)
        VH_TRY(vh_expect_rank(axis, "axis", 1));
    if (axis && vh_tensor_count(axis) > 0)
        return vh_read_axis(axis, vh_rank(input), out);
    return vh_expect_rank(input, "x", 1);
}

static vh_status unique(vh_call *call, void *)
{
    const vh_tensor *input = vh_call_input(call, 0);
    int axis;
    VH_TRY(read_unique_axis(call, &axis));
    vh_shape shape = *vh_tensor_shape(input);
    int64_t count = shape.dims[axis], outer = vh_dims_product(&shape, 0, axis);
    int64_t size = (int64_t)vh_element_size(input), run = (int64_t)vh_row_bytes(input, axis + 1);
    g_autoptr(vh_tensor) transposed = NULL;
    if (axis > 0)
        VH_TRY(vh_strided_tensor(vh_tensor_dtype(input),
                                 &(vh_strides){vh_tensor_data(input), {run, count * run, size}},
                                 VH_SHAPE(count, outer, run / size), &transposed));
    g_auto(numbering) found = {0};
    VH_TRY(number_keys(transposed ? transposed : input, &found));

    vh_tensor *output;
    shape.dims[axis] = found.distinct;
    VH_TRY(vh_call_new_output(call, 0, &shape, &output));
    for (int64_t i = 0; vh_tensor_count(output) > 0 && i < outer; i++)
        vh_gather_rows((char *)vh_tensor_data(output) + i * found.distinct * run,
                       (char *)vh_tensor_data(input) + i * count * run,
                       (vh_indices){found.firsts, found.distinct}, run);
    VH_TRY(index_output(call, 1, found.numbers, count));
    if (vh_call_output_count(call) < 3)
        return VH_OK;
    int32_t *tallies = memset(found.firsts, 0, found.distinct * sizeof *tallies);
    for (int64_t i = 0; i < count; i++)
        tallies[found.numbers[i]]++;
    return index_output(call, 2, tallies, found.distinct);
}

static vh_status list_diff(vh_call *call, void *)
{
    const vh_tensor *x = vh_call_input(call, 0), *y = vh_call_input(call, 1);
    VH_TRY(vh_expect_rank(x, "x", 1));
    VH_TRY(vh_expect_rank(y, "y", 1));
    int64_t skipped = vh_tensor_count(y), kept = 0;
    g_autoptr(vh_tensor) both = NULL;
    g_auto(numbering) found = {0};
    VH_TRY(vh_tensor_new(vh_tensor_dtype(x), VH_SHAPE(skipped + vh_tensor_count(x)), &both));
    memcpy(vh_element_at(both, 0), vh_tensor_data(y), vh_tensor_bytes(y));
    memcpy(vh_element_at(both, skipped), vh_tensor_data(x), vh_tensor_bytes(x));
    VH_TRY(number_keys(both, &found));
    int32_t *places = found.slots;
    for (int64_t i = skipped; i < found.count; i++) {
        if (found.firsts[found.numbers[i]] >= skipped)
            places[kept++] = (int32_t)(i - skipped);
    }
    VH_TRY(vh_gathered_output(call, 0, VH_SHAPE(kept), x, 1, (vh_indices){places, kept}));
    return index_output(call, 1, places, kept);
}

static vh_status flag_nonzero(const vh_tensor *input, vh_tensor **out)
{
    vh_dtype dtype = vh_tensor_dtype(input);
    if (dtype == VH_BOOL) {
        *out = vh_tensor_ref(input);
        return VH_OK;
    }
    VH_CHECK(vh_dtype_is(dtype, VH_KINDS_NUMBER), "%s is neither true nor false",
             vh_dtype_name(dtype));
    VH_TRY(vh_tensor_zeros(VH_BOOL, vh_tensor_shape(input), out));
    part_type type = part_type_of(dtype);
    bool *flags = vh_tensor_data(*out);
    const void *data = vh_tensor_data(input);
    for (int64_t i = vh_tensor_count(input) * type.per_element; i-- > 0;)
        flags[i >> (type.per_element - 1)] |= part_bits(&type, data, i) != 0;
    return VH_OK;
}

static vh_status where(vh_call *call, void *)
{
    g_autoptr(vh_tensor) input = NULL;
    VH_TRY(vh_expect_min_rank(vh_call_input(call, 0), "the condition", 1));
    VH_TRY(flag_nonzero(vh_call_input(call, 0), &input));
    const vh_shape *shape = vh_tensor_shape(input);
    const uint8_t *flags = vh_tensor_data(input);
    int64_t total = vh_tensor_count(input), count = 0, place[VH_MAX_RANK] = {0};
    for (int64_t i = 0; i < total; i++)
        count += flags[i] != 0;
    vh_tensor *output;
    VH_TRY(vh_call_new_output(call, 0, VH_SHAPE(count, shape->rank), &output));
    int64_t *next = vh_tensor_data(output);
    for (int64_t i = 0; i < total; i++) {
        for (int axis = 0; flags[i] && axis < shape->rank; axis++)
            *next++ = place[axis];
        for (int axis = shape->rank - 1; axis >= 0 && ++place[axis] == shape->dims[axis]; axis--)
            place[axis] = 0;
    }
    return VH_OK;
}

typedef int64_t bound_fn(const void *sorted, int64_t count, const void *value, bool upper);

#define BOUND(T)                                                                               \
    static int64_t bound_##T(const void *sorted, int64_t count, const void *value, bool upper) \
    {                                                                                          \
        const T *row = sorted, wanted = *(const T *)value;                                     \
        int64_t low = 0, high = count;                                                         \
        while (low < high) {                                                                   \
            int64_t middle = low + (high - low) / 2;                                           \
            if (upper ? !(wanted < row[middle]) : row[middle] < wanted)                        \
                low = middle + 1;                                                              \
            else                                                                               \
                high = middle;                                                                 \
        }                                                                                      \
        return low;                                                                            \
    }
BOUND(float)
BOUND(double)
BOUND(int32_t)
BOUND(int64_t)

static vh_status search_sorted(vh_call *call, bool upper)
{
    static bound_fn *const bounds[VH_DTYPE_COUNT] = {[VH_FLOAT32] = bound_float,
                                                     [VH_FLOAT64] = bound_double,
                                                     [VH_INT32] = bound_int32_t,
                                                     [VH_INT64] = bound_int64_t};
    const vh_tensor *sorted = vh_call_input(call, 0), *values = vh_call_input(call, 1);
    bound_fn *bound = bounds[vh_tensor_dtype(sorted)];
    VH_CHECK(bound, "cannot search in %s", vh_dtype_name(vh_tensor_dtype(sorted)));
    VH_TRY(vh_expect_rank(sorted, "sorted_inputs", 2));
    VH_TRY(vh_expect_rank(values, "values", 2));
    VH_CHECK(vh_dim(sorted, 0) == vh_dim(values, 0),
             "sorted_inputs and values differ in their number of rows");
    g_autoptr(vh_tensor) result = NULL;
    VH_TRY(vh_tensor_new(VH_INT64, vh_tensor_shape(values), &result));
    int64_t *places = vh_tensor_data(result), count = vh_dim(sorted, 1);
    for (int64_t i = 0; i < vh_tensor_count(values); i++)
        places[i] = bound(vh_element_at(sorted, i / vh_dim(values, 1) * count), count,
                          vh_element_at(values, i), upper);
    return vh_call_int_output(call, 0, vh_tensor_shape(values), places);
}

static vh_status lower_bound(vh_call *call, void *)
{
    return search_sorted(call, false);
}

static vh_status upper_bound(vh_call *call, void *)
{
    return search_sorted(call, true);
}

#define INDEXED "T:type, out_idx:type=\"int32\""
#define ALONG_AXIS "T:type, Taxis:type=\"int64\", out_idx:type=\"int32\""

static const vh_op ops[] = {
    {"Unique", "x:T -> y:T, idx:out_idx", INDEXED, unique},
    {"UniqueV2", "x:T, axis:Taxis -> y:T, idx:out_idx", ALONG_AXIS, unique},
    {"UniqueWithCounts", "x:T -> y:T, idx:out_idx, count:out_idx", INDEXED, unique},
    {"UniqueWithCountsV2", "x:T, axis:Taxis -> y:T, idx:out_idx, count:out_idx", ALONG_AXIS,
     unique},
    {"ListDiff", "x:T, y:T -> out:T, idx:out_idx", INDEXED, list_diff},
    {"Where", "input:T -> index:int64", "T:type=\"bool\"", where},
    {"LowerBound", "sorted_inputs:T, values:T -> output:out_type",
     "T:type, out_type:type=\"int32\"", lower_bound},
    {"UpperBound", "sorted_inputs:T, values:T -> output:out_type",
     "T:type, out_type:type=\"int32\"", upper_bound},
};
VH_OPS("Searching", ops);
