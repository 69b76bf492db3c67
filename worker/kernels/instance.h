/* The executor's side of the kernel API: the op table, and kernels made from nodes. */
#pragma once

#include "proto/tf_graph.pb-c.h"
#include "varhold/kernel.h"

/** Built-in ops plus those of loaded plugins. It must outlive its kernels. */
typedef struct vh_op_table vh_op_table;

vh_op_table *vh_op_table_new(void);
void vh_op_table_free(vh_op_table *table);
VH_NODISCARD vh_status vh_op_table_load_plugin(vh_op_table *table, const char *path);

/** Adds a row of varhold's own that only some tables have. */
void vh_op_table_add(vh_op_table *table, const vh_op *op);

/** NULL if there is no such op. */
const vh_op *vh_op_table_find(const vh_op_table *table, const char *name);

/** Every op, sorted by name and ended by NULL. The caller g_free()s the array. */
const vh_op **vh_op_table_list(const vh_op_table *table);

/** The title that a built-in op is listed under, or NULL for a plugin's. */
const char *vh_op_table_family(const vh_op_table *table, const vh_op *op);

/** Turns a function body's "node:ARGUMENT:index" into the number of that output. */
VH_NODISCARD vh_status vh_op_output_index(const vh_op *op, const Vh__Tf__NodeDef *def,
                                          const char *argument, int index, int *out);

/** What the kernels of one session share, such as lookup tables with a `shared_name`. */
typedef struct vh_resources vh_resources;

vh_resources *vh_resources_new(void);
void vh_resources_free(vh_resources *resources);

/** One node's op with its attributes read. A stateful op's state lives as long as this does. */
typedef struct vh_kernel vh_kernel;

/** `def` is borrowed for the call, and its inputs are ignored. */
VH_NODISCARD vh_status vh_kernel_new(const vh_op *op, const Vh__Tf__NodeDef *def,
                                     vh_resources *resources, vh_kernel **out);
void vh_kernel_free(vh_kernel *kernel);

int vh_kernel_input_count(const vh_kernel *kernel);
int vh_kernel_output_count(const vh_kernel *kernel);
vh_dtype vh_kernel_input_dtype(const vh_kernel *kernel, int index);
vh_dtype vh_kernel_output_dtype(const vh_kernel *kernel, int index);

/**
 * Checks the inputs' types and computes. The caller keeps its counts on `inputs`, but must only
 * free those that it alone held, since an output may have taken their memory. It owns `outputs`,
 * which are all NULL on failure. `seed` is what vh_call_seed() gives.
 */
VH_NODISCARD vh_status vh_kernel_run(vh_kernel *kernel, uint64_t seed, vh_tensor *const *inputs,
                                     vh_tensor **outputs);

/** The tensor that a graph's constant or attribute describes. */
VH_NODISCARD vh_status vh_tensor_from_proto(const Vh__Tf__Tensor *proto, vh_tensor **out);
