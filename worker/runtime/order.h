/* Which reads of a variable may happen later than the graph says, as part of another task. */
#pragma once

#include "worker/runtime/task.h"

typedef struct vh_order {
    vh_plan *plan;
    GHashTable *writes; /**< By cell: a GPtrArray of the tasks that write it. */
} vh_order;

/** Notes the writes. It sets the plan's `has_unknown_writes` if one has no known variable. */
void vh_order_init(vh_order *order, vh_plan *plan);
void vh_order_clear(vh_order *order);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_order, vh_order_clear)

/** Whether `user`, which follows `read`, could look at the variable itself and see the same. */
bool vh_order_can_move(vh_order *order, vh_task *read, vh_task *user);

/** Makes it so: the writes that `read` would not have seen now wait for `user`. */
void vh_order_move(vh_order *order, vh_task *read, vh_task *user);
