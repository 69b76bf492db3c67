/*
 * Runs one op on tensors that are written as text.
 *
 * A tensor is its type and then JSON, with ' for ": "float32 [[1,2],[3,4]]", "int64 7",
 * "string ['a','']", "float16 ['nan','-inf']". A shape may follow the type, and the values are then
 * flat: "int32[2,0,3] []". A complex number is two values, and needs the shape.
 *
 * Attributes are the inside of a JSON object: "'axis':1, 'out_type':'int64', 'shape':[2,-1]", with
 * a tensor as the text above. Types and counts that the inputs imply may be left out.
 */
#pragma once

#include "tests/support/testing.h"
#include "worker/kernels/instance.h"

#define TEXTS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define TENSORS(...) ((vh_tensor *const[]){__VA_ARGS__, NULL})

/** assert_op("Neg", "", TEXTS("int32 [1,2]"), TEXTS("int32 [-1,-2]")). NULL is no tensors. */
#define assert_op(op, attributes, inputs, outputs) \
    check_op(op, attributes, inputs, outputs, 0, __FILE__, __LINE__)

/** Likewise, but floats may differ by `tolerance` * (1 + |wanted|). */
#define assert_op_near(op, attributes, inputs, outputs, tolerance) \
    check_op(op, attributes, inputs, outputs, tolerance, __FILE__, __LINE__)

/** Fails the test unless making or running the kernel fails with `text` in its message. */
#define assert_op_fails(op, attributes, inputs, text) \
    check_op_fails(op, attributes, inputs, text, __FILE__, __LINE__)

/** Fails the test, showing the tensor, unless it equals the one that `text` describes. */
#define assert_tensor_is(tensor, text) check_tensor(tensor, text, 0, __FILE__, __LINE__)

vh_tensor *parse_tensor(const char *text);

/** An op table, resources, and every kernel and tensor that was made with them. */
typedef struct op_bench op_bench;

op_bench *op_bench_new(void);
void op_bench_free(op_bench *bench);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(op_bench, op_bench_free)
vh_op_table *op_bench_table(op_bench *bench);

/** parse_tensor(), but the bench owns the result. */
vh_tensor *bench_tensor(op_bench *bench, const char *text);

/** Makes a kernel for inputs like these, which end with NULL. The bench owns it. */
vh_status bench_kernel(op_bench *bench, const char *op, const char *attributes,
                       vh_tensor *const *inputs, vh_kernel **out);

/** Makes a kernel and runs it once. Inputs stay intact; the bench owns the NULL-ended outputs. */
vh_status bench_try(op_bench *bench, const char *op, const char *attributes,
                    vh_tensor *const *inputs, vh_tensor ***outputs);

/** Likewise, but a failure fails the test. */
vh_tensor **bench_run(op_bench *bench, const char *op, const char *attributes,
                      vh_tensor *const *inputs);

void check_tensor(const vh_tensor *got, const char *want, double tolerance, const char *file,
                  int line);
void check_op(const char *op, const char *attributes, const char *const *inputs,
              const char *const *outputs, double tolerance, const char *file, int line);
void check_op_fails(const char *op, const char *attributes, const char *const *inputs,
                    const char *text, const char *file, int line);
