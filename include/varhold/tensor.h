/*
 * Tensors: row-major arrays that know their element type and shape.
 *
 * A tensor is counted: vh_tensor_ref() adds an owner and vh_tensor_free() drops one, from any
 * thread. Any number of threads may read a tensor while none writes it.
 */
#pragma once

#include "varhold/dtype.h"

VH_BEGIN_DECLS

#define VH_MAX_RANK 32

typedef struct vh_shape {
    int rank;
    int64_t dims[VH_MAX_RANK];
} vh_shape;

/** A pointer to a temporary shape: VH_SHAPE(2, 3), or VH_SCALAR. */
#define VH_SHAPE(...) \
    (&(vh_shape){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})
#define VH_SCALAR (&(vh_shape){0, {0}})

/** The part of an array that starts at `start` and has the shape `size`. */
typedef struct vh_box {
    int64_t start[VH_MAX_RANK];
    vh_shape size;
} vh_box;

/** Fills `out`. Fails on a negative size, too many dimensions or more than 2^56 elements. */
VH_API VH_NODISCARD vh_status vh_shape_set(vh_shape *out, size_t rank, const int64_t *dims);

/** The number of elements in a shape that vh_shape_set() would accept. */
VH_API int64_t vh_shape_count(const vh_shape *shape);
VH_API bool vh_shape_equal(const vh_shape *a, const vh_shape *b);

/** "[2,3]", for messages: `vh_shape_format(shape).text` lasts to the end of the expression. */
typedef struct vh_shape_text {
    char text[128];
} vh_shape_text;
VH_API vh_shape_text vh_shape_format(const vh_shape *shape);

typedef struct vh_tensor vh_tensor;

/*
 * Constructors. The caller owns `*out`, which is NULL on failure. They fail with
 * VH_INVALID_ARGUMENT on a bad type or shape, VH_LIMIT or VH_NO_MEMORY.
 */

/** Numbers start uninitialised and strings empty. Data is aligned to 64 bytes. */
VH_API VH_NODISCARD vh_status vh_tensor_new(vh_dtype dtype, const vh_shape *shape, vh_tensor **out);
VH_API VH_NODISCARD vh_status vh_tensor_zeros(vh_dtype dtype, const vh_shape *shape,
                                              vh_tensor **out);

/** Copies `values`; for strings, an array of vh_string and the bytes that they point to. */
VH_API VH_NODISCARD vh_status vh_tensor_from(vh_dtype dtype, const vh_shape *shape,
                                             const void *values, vh_tensor **out);

/**
 * Uses the caller's memory, aligned for its type, without a copy. Not for strings.
 *
 * `release(context)` runs, on any thread, once nothing uses the memory; it does not run if this
 * call fails. With a NULL `release` the memory is only borrowed: it must outlive the tensor, and
 * varhold copies whatever it needs after a call returns.
 */
VH_API VH_NODISCARD vh_status vh_tensor_wrap(vh_dtype dtype, const vh_shape *shape, void *data,
                                             void (*release)(void *), void *context,
                                             vh_tensor **out);

/** Shares the elements of `tensor` from number `first` on, under another shape. */
VH_API VH_NODISCARD vh_status vh_tensor_view(const vh_tensor *tensor, int64_t first,
                                             const vh_shape *shape, vh_tensor **out);

/** Copies a box out of `tensor`. */
VH_API VH_NODISCARD vh_status vh_tensor_slice(const vh_tensor *tensor, const vh_box *box,
                                              vh_tensor **out);

VH_API vh_tensor *vh_tensor_ref(const vh_tensor *tensor);

/** Accepts NULL. */
VH_API void vh_tensor_free(vh_tensor *tensor);

VH_API vh_dtype vh_tensor_dtype(const vh_tensor *tensor);
VH_API const vh_shape *vh_tensor_shape(const vh_tensor *tensor);
VH_API int64_t vh_tensor_count(const vh_tensor *tensor);

/** The elements, whatever their type, and their size. The pointer is never NULL. */
VH_API void *vh_tensor_data(const vh_tensor *tensor);
VH_API size_t vh_tensor_bytes(const vh_tensor *tensor);

/** Whether type, shape and every bit are the same. */
VH_API bool vh_tensor_equal(const vh_tensor *a, const vh_tensor *b);

/** Copies `part` into `tensor` with its first element at `start`. */
VH_API VH_NODISCARD vh_status vh_tensor_paste(vh_tensor *tensor, const int64_t *start,
                                              const vh_tensor *part);

/** Sets one element of a string tensor to a copy of `data`. */
VH_API VH_NODISCARD vh_status vh_tensor_set_string(vh_tensor *tensor, int64_t index,
                                                   const void *data, size_t size);

/**
 * Typed access: vh_tensor_float32(tensor, &values) and so on. The values belong to the tensor.
 * A complex number is two values, real then imaginary; 16-bit floats are their bits.
 *
 * @retval VH_INVALID_ARGUMENT The tensor has another type.
 */
#define VH_TENSOR_ACCESSORS(X)           \
    X(bools, VH_BOOL, bool)              \
    X(int8, VH_INT8, int8_t)             \
    X(int16, VH_INT16, int16_t)          \
    X(int32, VH_INT32, int32_t)          \
    X(int64, VH_INT64, int64_t)          \
    X(uint8, VH_UINT8, uint8_t)          \
    X(uint16, VH_UINT16, uint16_t)       \
    X(uint32, VH_UINT32, uint32_t)       \
    X(uint64, VH_UINT64, uint64_t)       \
    X(float16, VH_FLOAT16, uint16_t)     \
    X(bfloat16, VH_BFLOAT16, uint16_t)   \
    X(float32, VH_FLOAT32, float)        \
    X(float64, VH_FLOAT64, double)       \
    X(complex64, VH_COMPLEX64, float)    \
    X(complex128, VH_COMPLEX128, double) \
    X(strings, VH_STRING, const vh_string)

#define VH_DECLARE_ACCESSOR(name, dtype, T) \
    VH_API VH_NODISCARD vh_status vh_tensor_##name(const vh_tensor *tensor, T **out);
VH_TENSOR_ACCESSORS(VH_DECLARE_ACCESSOR)
#undef VH_DECLARE_ACCESSOR

VH_END_DECLS
