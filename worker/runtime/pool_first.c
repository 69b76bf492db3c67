/*
 * Relu and a maximum commute, so pooling can go first. Relu and its gradient then work on the
 * pooled image, which is several times smaller.
 */
#include "worker/runtime/task.h"

static bool is_pool(const vh_task *task)
{
    return vh_task_is(task, "MaxPool") || vh_task_is(task, "MaxPool3D");
}

static bool is_pool_gradient(const vh_task *task)
{
    return vh_task_is(task, "MaxPoolGrad") || vh_task_is(task, "MaxPool3DGrad");
}

/* Each keeps its place in the plan, and its users. */
static void swap_kernels(vh_task *a, vh_task *b)
{
    vh_task first = *a;
    a->node = b->node, a->op = b->op, a->kernel = b->kernel;
    b->node = first.node, b->op = first.op, b->kernel = first.kernel;
}

static void set_inputs(vh_plan *plan, vh_task *task, const vh_link *inputs, int count)
{
    task->inputs = vh_arena_copy(plan->arena, inputs, count * sizeof *inputs);
    task->input_count = count;
}

static void reorder_alone(vh_task *pool)
{
    vh_task *relu = pool->inputs[0].task;
    if (vh_task_is(relu, "Relu") && relu->uses == 1)
        swap_kernels(relu, pool);
}

/* `last` may be ReluGrad(MaxPoolGrad(relu, pool, gradient), relu), with pool = MaxPool(relu). */
static void reorder_with_gradients(vh_plan *plan, vh_task *last)
{
    if (!is_pool_gradient(last->inputs[0].task))
        return;
    vh_task *first = last->inputs[0].task;
    vh_link relu = first->inputs[0], pool = first->inputs[1], gradient = first->inputs[2];
    if (!vh_task_is(relu.task, "Relu") || !is_pool(pool.task) ||
        pool.task->inputs[0].task != relu.task || last->inputs[1].task != relu.task ||
        relu.task->uses != 3 || first->uses != 1 || gradient.dtype != relu.dtype)
        return;
    swap_kernels(relu.task, pool.task);
    swap_kernels(first, last);
    set_inputs(plan, first, (vh_link[]){gradient, pool}, 2);
    set_inputs(plan, last, (vh_link[]){relu.task->inputs[0], relu, last->inputs[0]}, 3);
    relu.task->uses--;
    relu.task->inputs[0].task->uses++;
}

void vh_plan_pool_first(vh_plan *plan)
{
    VH_EACH_TASK (task, plan->tasks) {
        if (is_pool(task))
            reorder_alone(task);
        else if (vh_task_is(task, "ReluGrad"))
            reorder_with_gradients(plan, task);
    }
}
