/* Turning numbers into strings, and strings into numbers and hash buckets. */
#include <sodium/crypto_shorthash_siphash24.h>
#include <stdio.h>

#include "worker/kernels/array/move.h"
#include "worker/kernels/hash.h"
#include "worker/kernels/math/convert.h"
#include "worker/kernels/text/strings.h"

enum {
    MAX_FIELD = 4096, /* Of a width or a precision. */
    MAX_DIGITS = 320, /* Before the point, in the largest float64. */
};

typedef struct number_format {
    char format[32];
    int32_t width;
    vh_dtype type;           /* What values are widened to. */
    const vh_tensor *values; /* In a run's copy. */
} number_format;

static vh_dtype printed_type(vh_dtype dtype)
{
    return vh_dtype_is(dtype, VH_KIND_FLOAT)      ? VH_FLOAT64
           : vh_dtype_is(dtype, VH_KIND_COMPLEX)  ? VH_COMPLEX128
           : vh_dtype_is(dtype, VH_KIND_SIGNED)   ? VH_INT64
           : vh_dtype_is(dtype, VH_KIND_UNSIGNED) ? VH_UINT64
                                                  : dtype;
}

static vh_status create_as_string(const vh_node *node, void **state)
{
    static const char *const fills[] = {"", " ", "+", "-", "0", "#", NULL};
    number_format *kept = *state = g_new0(number_format, 1);
    int32_t precision;
    int fill;
    bool scientific, shortest;
    VH_TRY(vh_attr_type(node, "T", &kept->type));
    VH_TRY(vh_attr_int32(node, "precision", &precision));
    VH_TRY(vh_attr_int32(node, "width", &kept->width));
    VH_TRY(vh_attr_boolean(node, "scientific", &scientific));
    VH_TRY(vh_attr_boolean(node, "shortest", &shortest));
    VH_TRY(vh_attr_choice(node, "fill", fills, &fill));
    bool inexact = vh_dtype_is(kept->type, VH_KIND_FLOAT | VH_KIND_COMPLEX);
    VH_CHECK(vh_dtype_is(kept->type, VH_KINDS_STORABLE), "cannot print %s",
             vh_dtype_name(kept->type));
    VH_CHECK(inexact || (!scientific && !shortest && precision < 0),
             "scientific, shortest and precision are for floats, not %s",
             vh_dtype_name(kept->type));
    VH_CHECK(!scientific || !shortest, "scientific and shortest exclude each other");
    if (MAX(kept->width, precision) > MAX_FIELD)
        return vh_fail(VH_LIMIT, "a width or precision is past the limit of %d", MAX_FIELD);

    kept->type = printed_type(kept->type);
    char *next = kept->format + sprintf(kept->format, "%%%s", fills[fill]);
    if (kept->width > 0)
        next += sprintf(next, "%d", kept->width);
    if (precision >= 0)
        next += sprintf(next, ".%d", precision);
    sprintf(next, "%s",
            inexact                   ? (shortest     ? "g"
                                         : scientific ? "e"
                                                      : "f")
            : kept->type == VH_UINT64 ? PRIu64
                                      : PRId64);
    return VH_OK;
}

static void append_real(GString *text, const char *format, double value)
{
    char digits[MAX_FIELD + MAX_DIGITS];
    g_string_append(text, g_ascii_formatd(digits, sizeof digits, format, value));
}

static vh_status compose_number(const void *context, int64_t index, GString *text)
{
    const number_format *how = context;
    const void *value = vh_element_at(how->values, index);
    if (how->type == VH_FLOAT64) {
        append_real(text, how->format, *(const double *)value);
    } else if (how->type == VH_COMPLEX128) {
        append_real(g_string_append_c(text, '('), how->format, ((const double *)value)[0]);
        append_real(g_string_append_c(text, ','), how->format, ((const double *)value)[1]);
        g_string_append_c(text, ')');
    } else if (how->type == VH_BOOL) {
        g_string_append(text, *(const uint8_t *)value ? "true" : "false");
    } else if (how->type == VH_STRING) {
        vh_append(text, *(const vh_string *)value);
        int missing = how->width - (int)MIN(text->len, MAX_FIELD);
        g_autofree char *spaces = g_strnfill(how->width > 0 ? MAX(missing, 0) : 0, ' ');
        g_string_insert(text, how->format[1] == '-' ? -1 : 0, spaces);
    } else {
        char digits[MAX_FIELD + MAX_DIGITS];
        g_string_append_len(text, digits,
                            snprintf(digits, sizeof digits, how->format, *(const int64_t *)value));
    }
    return VH_OK;
}

static vh_status as_string(vh_call *call, void *state)
{
    number_format how = *(const number_format *)state;
    g_autoptr(vh_tensor) wide = NULL;
    how.values = vh_call_input(call, 0);
    if (how.type != vh_tensor_dtype(how.values)) {
        VH_TRY(vh_tensor_cast(how.values, how.type, &wide));
        how.values = wide;
    }
    return vh_composed_output(call, 0, vh_tensor_shape(how.values), compose_number, &how);
}

static vh_status to_number(vh_call *call, void *)
{
    const vh_tensor *input = vh_call_input(call, 0);
    vh_tensor *output;
    VH_TRY(vh_call_new_output(call, 0, vh_tensor_shape(input), &output));
    for (int64_t i = 0; i < vh_tensor_count(input); i++)
        VH_TRY(vh_parse_number(vh_strings(input)[i], vh_tensor_dtype(output),
                               vh_element_at(output, i)));
    return VH_OK;
}

VH_KEEP_INTS(keep_byte_order, "little_endian")

static vh_status decode_raw(vh_call *call, void *state)
{
    const vh_tensor *input = vh_call_input(call, 0);
    const vh_string *texts = vh_strings(input);
    vh_dtype dtype = vh_call_output_dtype(call, 0);
    VH_CHECK(vh_dtype_is(dtype, VH_KINDS_NUMBER | VH_KIND_BOOL), "cannot decode %s",
             vh_dtype_name(dtype));
    size_t size = vh_tensor_count(input) ? texts[0].size : 0, element = vh_dtype_size(dtype);
    VH_CHECK(size % element == 0, "%zu bytes are no whole number of %s", size,
             vh_dtype_name(dtype));
    vh_shape shape = *vh_tensor_shape(input);
    vh_tensor *output;
    VH_TRY(vh_shape_append(&shape, VH_SHAPE((int64_t)(size / element)), 0, 1));
    VH_TRY(vh_call_new_output(call, 0, &shape, &output));
    size_t part = vh_dtype_is(dtype, VH_KIND_COMPLEX) ? element / 2 : element;
    size_t flip = *(const int64_t *)state ? 0 : part - 1;
    uint8_t *to = vh_tensor_data(output);
    for (int64_t i = 0; i < vh_tensor_count(input); i++, to += size) {
        VH_CHECK(texts[i].size == size, "string %" PRId64 " has %zu bytes, but the first has %zu",
                 i, texts[i].size, size);
        if (size > 0 && !flip && dtype != VH_BOOL) {
            memcpy(to, texts[i].data, size);
            continue;
        }
        for (size_t j = 0; j < size; j++)
            to[j] = dtype == VH_BOOL ? texts[i].data[j] != 0 : texts[i].data[j ^ flip];
    }
    return VH_OK;
}

typedef struct buckets {
    int64_t count;
    int64_t key[2];
} buckets;

static vh_status create_buckets(const vh_node *node, void **state)
{
    buckets *kept = *state = g_new0(buckets, 1);
    size_t count = 2;
    VH_TRY(vh_attr_int64(node, "num_buckets", &kept->count));
    VH_CHECK(kept->count > 0, "num_buckets must be positive");
    if (vh_attr_is_declared(node, "key"))
        VH_TRY(vh_attr_int64_list(node, "key", 2, kept->key, &count));
    VH_CHECK(count == 2, "key must have two numbers");
    return VH_OK;
}

uint64_t vh_keyed_hash(const int64_t key[2], const char *data, size_t size)
{
    uint64_t hash;
    crypto_shorthash_siphash24((uint8_t *)&hash, (const uint8_t *)data, size, (const uint8_t *)key);
    return hash;
}

static uint64_t fast_hash(const int64_t[2], const char *data, size_t size)
{
    return vh_fingerprint(data, size);
}

/* MurmurHash64A, with the seed that TensorFlow's first hashing op has. */
static uint64_t murmur_hash(const int64_t[2], const char *data, size_t size)
{
    uint64_t hash = 0xDECAFCAFFEU ^ (size * VH_MURMUR_FACTOR);
    for (size_t at = 0; at < size; at += 8) {
        uint64_t word = 0;
        memcpy(&word, data + at, MIN(size - at, 8));
        if (size - at >= 8)
            word = vh_murmur_fold(word * VH_MURMUR_FACTOR) * VH_MURMUR_FACTOR;
        hash = (hash ^ word) * VH_MURMUR_FACTOR;
    }
    return vh_murmur_fold(vh_murmur_fold(hash) * VH_MURMUR_FACTOR);
}

typedef uint64_t hash_fn(const int64_t key[2], const char *data, size_t size);

static vh_status to_buckets(vh_call *call, void *state)
{
    hash_fn *hash = *(hash_fn *const *)vh_call_op(call)->data;
    const buckets *kept = state;
    const vh_tensor *input = vh_call_input(call, 0);
    const vh_string *texts = vh_strings(input);
    vh_tensor *output;
    VH_TRY(vh_call_new_output(call, 0, vh_tensor_shape(input), &output));
    uint64_t *values = vh_tensor_data(output);
    for (int64_t i = vh_tensor_count(input); i-- > 0;)
        values[i] = hash(kept->key, texts[i].data, texts[i].size) % (uint64_t)kept->count;
    return VH_OK;
}

#define BUCKETS(hash)                                     \
    to_buckets, create_buckets, g_free, &(hash_fn *const) \
    {                                                     \
        hash                                              \
    }

static const vh_op ops[] = {
    {"AsString", "input:T -> output:string",
     "T:type, precision:int=-1, scientific:bool=false, shortest:bool=false, width:int=-1, "
     "fill:string=\"\"",
     as_string, create_as_string, g_free},
    {"StringToNumber", "string_tensor:string -> output:out_type", "out_type:type=\"float32\"",
     to_number},
    {"DecodeRaw", "bytes:string -> output:out_type", "out_type:type, little_endian:bool=true",
     decode_raw, keep_byte_order, g_free},
    {"StringToHashBucket", "string_tensor:string -> output:int64", "num_buckets:int",
     BUCKETS(murmur_hash)},
    {"StringToHashBucketFast", "input:string -> output:int64", "num_buckets:int",
     BUCKETS(fast_hash)},
    {"StringToHashBucketStrong", "input:string -> output:int64", "num_buckets:int, key:list(int)",
     BUCKETS(vh_keyed_hash)},
};
VH_OPS("Strings", ops);
