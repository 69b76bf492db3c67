/* What a model's file and the op table say about functions and ops. */
#pragma once

#include "proto/tf_model.pb-c.h"
#include "worker/graph/node_def.h"
#include "worker/kernels/instance.h"

typedef struct vh_library vh_library;

/** Borrows all three. What it makes goes into `arena`. */
vh_library *vh_library_new(vh_arena *arena, const Vh__Tf__MetaGraphDef *meta,
                           const vh_op_table *ops);
void vh_library_free(vh_library *library);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_library, vh_library_free)

/** A function, and the values of its attributes at one use. */
typedef struct vh_function_use {
    const Vh__Tf__FunctionDef *function;
    vh_attrs attrs;
    const char *role; /**< For a body: the attribute that names it. NULL for a call. */
} vh_function_use;

/** Fills `uses` with the function that `def` calls, or with its bodies, or with nothing. */
VH_NODISCARD vh_status vh_library_uses(const vh_library *library, const Vh__Tf__NodeDef *def,
                                       GArray *uses);

/** Refuses, before any is inlined, functions that recurse, nest too deeply or grow too large. */
VH_NODISCARD vh_status vh_library_check_growth(vh_library *library, const Vh__Tf__GraphDef *graph);

/** A copy of `def` with the file's defaults, and with its placeholders taken from `bound`. */
VH_NODISCARD vh_status vh_library_complete(const vh_library *library, const Vh__Tf__NodeDef *def,
                                           vh_attrs bound, Vh__Tf__NodeDef **out);

/** Turns the `argument` and `index` of a function's "NODE:ARGUMENT:INDEX" into an output. */
VH_NODISCARD vh_status vh_library_output_index(const vh_library *library,
                                               const Vh__Tf__NodeDef *def, const char *argument,
                                               int index, int *out);

/** The type of one of a function's arguments or results. */
VH_NODISCARD vh_status vh_function_type(const vh_function_use *use, const Vh__Tf__ArgDef *argument,
                                        int32_t *out);

bool vh_library_is_stateful(const vh_library *library, const char *op);
