/* Element types. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "varhold/status.h"

VH_BEGIN_DECLS

/** The numbers are TensorFlow's. Elements are little-endian. */
typedef enum vh_dtype {
    VH_NO_DTYPE = 0,
    VH_FLOAT32 = 1,
    VH_FLOAT64 = 2,
    VH_INT32 = 3,
    VH_UINT8 = 4,
    VH_INT16 = 5,
    VH_INT8 = 6,
    VH_STRING = 7, /**< Elements are vh_string. */
    VH_COMPLEX64 = 8,
    VH_INT64 = 9,
    VH_BOOL = 10,
    VH_BFLOAT16 = 14,
    VH_UINT16 = 17,
    VH_COMPLEX128 = 18,
    VH_FLOAT16 = 19,
    VH_RESOURCE = 20, /**< Exists only inside a running graph. */
    VH_VARIANT = 21,  /**< Likewise. */
    VH_UINT32 = 22,
    VH_UINT64 = 23,
    VH_DTYPE_COUNT
} vh_dtype;

/** Bits, so that they combine into the set of kinds that a function accepts. */
typedef enum vh_kind {
    VH_KIND_BOOL = 1,
    VH_KIND_SIGNED = 2,
    VH_KIND_UNSIGNED = 4,
    VH_KIND_FLOAT = 8,
    VH_KIND_COMPLEX = 16,
    VH_KIND_STRING = 32,
    VH_KIND_OBJECT = 64,
    VH_KINDS_INTEGER = VH_KIND_SIGNED | VH_KIND_UNSIGNED,
    VH_KINDS_REAL = VH_KINDS_INTEGER | VH_KIND_FLOAT,
    VH_KINDS_NUMBER = VH_KINDS_REAL | VH_KIND_COMPLEX,
    VH_KINDS_STORABLE = VH_KINDS_NUMBER | VH_KIND_BOOL | VH_KIND_STRING,
} vh_kind;

/** Any bytes, NULs included, with no terminator. All zeros is the empty string. */
typedef struct vh_string {
    const char *data;
    size_t size;
} vh_string;

/** One row of the table that describes every element type. Spellings are NULL if there is none. */
typedef struct vh_dtype_traits {
    const char *name; /**< NumPy's name, such as "float32"; also "bfloat16" and "string". */
    size_t size;      /**< Bytes in one element. */
    vh_kind kind;
    const char *tensorflow;  /**< As in text graphs: "DT_FLOAT". */
    const char *numpy;       /**< As in .npy files, without the byte order: "f4". */
    const char *safetensors; /**< "F32". */
} vh_dtype_traits;

/** The traits of `dtype`, or NULL if it is no type that varhold knows. */
VH_API const vh_dtype_traits *vh_dtype_get(vh_dtype dtype);

/** Like the traits' fields, but for an unknown type they give "unknown", 0 and false. */
VH_API const char *vh_dtype_name(vh_dtype dtype);
VH_API size_t vh_dtype_size(vh_dtype dtype);
VH_API bool vh_dtype_is(vh_dtype dtype, unsigned kinds);

/** Finds a type by its name. @retval VH_INVALID_ARGUMENT There is none. */
VH_API VH_NODISCARD vh_status vh_dtype_parse(const char *name, vh_dtype *out);

/** Conversions of the 16-bit floats, which C has no type for. They round to the nearest even. */
VH_API float vh_float16_to_float(uint16_t bits);
VH_API uint16_t vh_float16_from_float(float value);
VH_API float vh_bfloat16_to_float(uint16_t bits);
VH_API uint16_t vh_bfloat16_from_float(float value);

VH_END_DECLS
