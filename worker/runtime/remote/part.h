/* One process's part of a step: a plan whose sends and receives are ordinary kernels. */
#pragma once

#include "worker/runtime/remote/parcel.h"
#include "worker/runtime/state.h"

#define VH_PART_NODE(kind) VH__REMOTE__NODE__KIND__##kind

/** The session, as a peer. A worker is its task plus 1. */
#define VH_HOME 0

/** How those kernels reach other processes. The functions may block. */
typedef struct vh_exchange vh_exchange;
struct vh_exchange {
    /** A NULL tensor is only word that a node has run. */
    vh_status (*send)(vh_exchange *exchange, uint32_t peer, uint32_t channel,
                      const vh_tensor *tensor);
    vh_status (*receive)(vh_exchange *exchange, uint32_t channel, vh_parcel **out);
    vh_status (*await_workers)(vh_exchange *exchange); /**< NULL on a worker. */
};

/** Adds the ops that parts need, which no model may use. */
void vh_part_add_ops(vh_op_table *ops);

/** Whether the node, or a body of it, uses a lookup table or a file: only sessions have those. */
bool vh_node_stays_home(const vh_ir_node *node);

typedef struct vh_part vh_part;

/** Checks and plans `wiring`. `runtime` and `exchange` must outlive `*out`. */
VH_NODISCARD vh_status vh_part_new(vh_runtime *runtime, const Vh__Remote__Part *wiring,
                                   vh_exchange *exchange, vh_part **out);
void vh_part_free(vh_part *part);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_part, vh_part_free)

/** Like vh_plan_run(). */
VH_NODISCARD vh_status vh_part_run(vh_part *part, const vh_step *step,
                                   const vh_tensor *const *feeds, vh_tensor **values);
