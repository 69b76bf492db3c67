/* What a runtime holds, for the code that plans and binds. */
#pragma once

#include "worker/runtime/cell.h"
#include "worker/runtime/pictures/timeline.h"
#include "worker/runtime/runtime.h"

struct vh_runtime {
    const vh_model *model;
    const vh_op_table *ops;
    uint64_t seed;
    vh_cells cells;
    vh_resources *resources;
    GHashTable *kernels; /**< By NodeDef, so that plans and parts share a stateful node's state. */
    GHashTable *plans;   /**< By request. */
    vh_timeline *timeline; /**< NULL unless it is being traced. */
};

/** The node's op, if varhold can run it; else NULL. */
const vh_op *vh_runtime_op(const vh_runtime *runtime, const vh_ir_node *node);

/** The node's kernel, which the runtime owns. For the executor's own ops it only knows types. */
VH_NODISCARD vh_status vh_runtime_kernel(vh_runtime *runtime, const vh_ir_node *node,
                                         vh_kernel **out);

/** Fills in the type and shape of an output. The type is 0 if nothing tells it. */
VH_NODISCARD vh_status vh_runtime_describe(vh_runtime *runtime, vh_ir_output output, vh_port *port);

/** Like vh_runtime_plan(), for a plan that is not worth keeping. */
VH_NODISCARD vh_status vh_plan_new(vh_runtime *runtime, const vh_plan_request *request,
                                   vh_plan **out);

/** Whether any of its tasks changes a variable. `*first` is the earliest that is known, or NULL. */
bool vh_plan_writes(const vh_plan *plan, const vh_cell **first);

/** Adds the cells that the plan uses to `used`, and those that it assigns or tests to `optional`.
 */
void vh_plan_list_cells(const vh_plan *plan, GHashTable *used, GHashTable *optional);

bool vh_plan_uses_tables(const vh_plan *plan);

/** Mixes two numbers into one whose bits look random. Batches depend on it, so it never changes. */
static inline uint64_t vh_mix(uint64_t a, uint64_t b)
{
    uint64_t x = (a ^ (a >> 32)) * 0xd6e8feb86659fd93U + (b + 1) * 0x9e3779b97f4a7c15U;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
    return x ^ (x >> 31);
}

static inline uint64_t vh_mix_text(uint64_t seed, const char *text)
{
    for (; *text; text++)
        seed = vh_mix(seed, (unsigned char)*text);
    return seed;
}

static inline bool vh_node_flag(const vh_ir_node *node, const char *name, bool fallback)
{
    const Vh__Tf__AttrValue *value = vh_ir_attr(node, name, VH__TF__ATTR_VALUE__VALUE_B);
    return value ? value->b : fallback;
}

static inline int64_t vh_node_int(const vh_ir_node *node, const char *name)
{
    const Vh__Tf__AttrValue *value = vh_ir_attr(node, name, VH__TF__ATTR_VALUE__VALUE_I);
    return value ? value->i : 0;
}
