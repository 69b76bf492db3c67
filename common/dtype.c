#include "varhold/dtype.h"

#include <math.h>
#include <string.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are stored as they lie");

static const vh_dtype_traits traits[VH_DTYPE_COUNT] = {
    [VH_BOOL] = {"bool", 1, VH_KIND_BOOL, "DT_BOOL", "b1", "BOOL"},
    [VH_INT8] = {"int8", 1, VH_KIND_SIGNED, "DT_INT8", "i1", "I8"},
    [VH_INT16] = {"int16", 2, VH_KIND_SIGNED, "DT_INT16", "i2", "I16"},
    [VH_INT32] = {"int32", 4, VH_KIND_SIGNED, "DT_INT32", "i4", "I32"},
    [VH_INT64] = {"int64", 8, VH_KIND_SIGNED, "DT_INT64", "i8", "I64"},
    [VH_UINT8] = {"uint8", 1, VH_KIND_UNSIGNED, "DT_UINT8", "u1", "U8"},
    [VH_UINT16] = {"uint16", 2, VH_KIND_UNSIGNED, "DT_UINT16", "u2", "U16"},
    [VH_UINT32] = {"uint32", 4, VH_KIND_UNSIGNED, "DT_UINT32", "u4", "U32"},
    [VH_UINT64] = {"uint64", 8, VH_KIND_UNSIGNED, "DT_UINT64", "u8", "U64"},
    [VH_FLOAT16] = {"float16", 2, VH_KIND_FLOAT, "DT_HALF", "f2", "F16"},
    [VH_BFLOAT16] = {"bfloat16", 2, VH_KIND_FLOAT, "DT_BFLOAT16", NULL, "BF16"},
    [VH_FLOAT32] = {"float32", 4, VH_KIND_FLOAT, "DT_FLOAT", "f4", "F32"},
    [VH_FLOAT64] = {"float64", 8, VH_KIND_FLOAT, "DT_DOUBLE", "f8", "F64"},
    [VH_COMPLEX64] = {"complex64", 8, VH_KIND_COMPLEX, "DT_COMPLEX64", "c8", "C64"},
    [VH_COMPLEX128] = {"complex128", 16, VH_KIND_COMPLEX, "DT_COMPLEX128", "c16", NULL},
    [VH_STRING] = {"string", sizeof(vh_string), VH_KIND_STRING, "DT_STRING", NULL, NULL},
    [VH_RESOURCE] = {"resource", sizeof(void *), VH_KIND_OBJECT, "DT_RESOURCE", NULL, NULL},
    [VH_VARIANT] = {"variant", sizeof(void *), VH_KIND_OBJECT, "DT_VARIANT", NULL, NULL},
};

const vh_dtype_traits *vh_dtype_get(vh_dtype dtype)
{
    return (unsigned)dtype < VH_DTYPE_COUNT && traits[dtype].name ? &traits[dtype] : NULL;
}

const char *vh_dtype_name(vh_dtype dtype)
{
    return vh_dtype_get(dtype) ? traits[dtype].name : "unknown";
}

size_t vh_dtype_size(vh_dtype dtype)
{
    return vh_dtype_get(dtype) ? traits[dtype].size : 0;
}

bool vh_dtype_is(vh_dtype dtype, unsigned kinds)
{
    return vh_dtype_get(dtype) && (traits[dtype].kind & kinds);
}

vh_status vh_dtype_parse(const char *name, vh_dtype *out)
{
    VH_REQUIRE(name && out);
    for (vh_dtype dtype = 0; dtype < VH_DTYPE_COUNT; dtype++) {
        if (traits[dtype].name && strcmp(traits[dtype].name, name) == 0) {
            *out = dtype;
            return VH_OK;
        }
    }
    return vh_fail(VH_INVALID_ARGUMENT, "'%s' is no element type", name);
}

typedef union {
    float value;
    uint32_t bits;
} float_bits;

float vh_float16_to_float(uint16_t bits)
{
    /* The exponent biases differ by 112. */
    float_bits wide = {.bits = (uint32_t)(bits & 0x7fff) << 13};
    if ((bits & 0x7c00) == 0x7c00)
        wide.bits |= 0x7f800000;
    else if (bits & 0x7c00)
        wide.bits += 112U << 23;
    else
        wide.value = (float)(bits & 0x3ff) * 0x1p-24F;
    wide.bits |= (uint32_t)(bits & 0x8000) << 16;
    return wide.value;
}

/* Drops the low `count` bits, rounding to the nearest even. */
static uint32_t round_off(uint32_t bits, int count)
{
    return (bits + (1U << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

uint16_t vh_float16_from_float(float value)
{
    uint16_t sign = signbit(value) ? 0x8000 : 0;
    float_bits size = {.value = fabsf(value)};
    if (isnan(value))
        return sign | 0x7e00;
    if (size.value >= 65520.0F)
        return sign | 0x7c00;
    if (size.value < 0x1p-14F)
        return sign | (uint16_t)lrintf(size.value * 0x1p24F);
    return sign | (uint16_t)round_off(size.bits - (112U << 23), 13);
}

float vh_bfloat16_to_float(uint16_t bits)
{
    return (float_bits){.bits = (uint32_t)bits << 16}.value;
}

uint16_t vh_bfloat16_from_float(float value)
{
    uint32_t bits = (float_bits){.value = value}.bits;
    return (uint16_t)(isnan(value) ? (bits >> 16) | 0x40 : round_off(bits, 16));
}
