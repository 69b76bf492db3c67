/* Leaves variables on the servers where a step needs only their rows or shape, or changes them. */
#include "worker/kernels/op.h"
#include "worker/runtime/program.h"
#include "worker/runtime/state.h"

static bool works_by_element(const vh_task *task)
{
    static const char *const others[] = {"Cast", "Exp",    "Log",      "Cos",        "Floor",
                                         "Less", "Select", "SelectV2", "Reciprocal", NULL};
    return task->role == VH_ROLE_FORWARD ||
           (task->role == VH_ROLE_KERNEL && (vh_opcode_of(task->op->name) != VH_OPCODE_COUNT ||
                                             g_strv_contains(others, task->op->name)));
}

static bool is_scalar(const vh_task *task)
{
    if (task->role == VH_ROLE_CONSTANT)
        return task->output_count == 1 && !task->cell && vh_rank(task->constants[0]) == 0;
    if (task->role == VH_ROLE_READ)
        return vh_task_cell(task, 0) && vh_cell_declared_shape(vh_task_cell(task, 0))->rank == 0;
    if (task->role == VH_ROLE_SWITCH)
        return task->inputs[0].task->is_scalar;
    if (!works_by_element(task))
        return task->is_scalar;
    for (int i = 0; i < task->input_count; i++)
        if (!task->inputs[i].task->is_scalar)
            return false;
    return true;
}

static bool gathers_rows(const vh_task *task)
{
    if (!vh_task_is(task, "GatherV2"))
        return vh_task_is(task, "Gather");
    vh_link axis = task->inputs[2];
    int64_t value;
    return vh_node_int(task->node, "batch_dims") == 0 && axis.task->constants &&
           vh_read_int(axis.task->constants[axis.index], "axis", &value) == VH_OK && value == 0;
}

/* In a loop, one read serves every iteration, but each gather would be a round trip. */
static bool could_ask_servers(vh_order *order, vh_task *task)
{
    vh_task *read = task->input_count > 0 ? task->inputs[0].task : NULL;
    if (!read || read->role != VH_ROLE_READ || !vh_task_cell(read, 0))
        return false;
    if (vh_task_is(task, "Shape"))
        return vh_shape_is_known(vh_cell_declared_shape(vh_task_cell(read, 0)));
    return gathers_rows(task) && !task->loop->parent && vh_order_can_move(order, read, task);
}

static void ask_servers(vh_order *order, vh_task *task)
{
    vh_task *read = task->inputs[0].task;
    task->role = vh_task_is(task, "Shape") ? VH_ROLE_SHAPE : VH_ROLE_GATHER;
    if (task->role == VH_ROLE_GATHER)
        vh_order_move(order, read, task);
    task->follows_write |= read->follows_write;
    task->input_count = MIN(task->input_count, 2);
    task->inputs[0] = read->inputs[0];
    vh_task_wait(order->plan, task, read, VH_CONTROL);
}

/* It pays only if nothing else needs the whole value. */
static void gather_on_servers(vh_order *order)
{
    g_autoptr(GPtrArray) users = g_ptr_array_new();
    VH_EACH_TASK (task, order->plan->tasks) {
        if (could_ask_servers(order, task)) {
            g_ptr_array_add(users, task);
            task->inputs[0].task->uses--;
        }
    }
    VH_EACH_TASK (task, users) {
        if (task->inputs[0].task->uses == 0 && could_ask_servers(order, task))
            ask_servers(order, task);
    }
}

void vh_plan_rewrite(vh_plan *plan)
{
    g_auto(vh_order) order;
    vh_order_init(&order, plan);
    VH_EACH_TASK (task, plan->tasks)
        task->is_scalar = is_scalar(task);
    VH_EACH_TASK (task, plan->tasks) {
        if (task->role == VH_ROLE_WRITE)
            vh_make_program(&order, task);
    }
    vh_plan_prune(plan);
    gather_on_servers(&order);
    vh_plan_prune(plan);
    /* A read whose value no one takes stays only as a point in the order. */
    VH_EACH_TASK (task, plan->tasks) {
        if (task->role == VH_ROLE_READ && task->uses == 0) {
            task->role = VH_ROLE_CONSTANT;
            task->output_count = 0;
        }
    }
}
