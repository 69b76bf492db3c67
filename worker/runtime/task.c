#include "worker/runtime/task.h"

#include "worker/kernels/op.h"

vh_task *vh_task_new(vh_plan *plan, const vh_ir_node *node, vh_role role, int input_count,
                     int output_count)
{
    vh_task *task = vh_arena_alloc(plan->arena, sizeof *task);
    *task = (vh_task){role, node, .input_count = input_count, .output_count = output_count};
    task->inputs = vh_arena_alloc(plan->arena, input_count * sizeof *task->inputs);
    return task;
}

void vh_task_wait(vh_plan *plan, vh_task *task, vh_task *first, int kind)
{
    if (first)
        task->waits =
            vh_arena_copy(plan->arena, &(vh_wait){first, kind, task->waits}, sizeof(vh_wait));
}

void vh_task_fix(vh_plan *plan, vh_task *task, vh_tensor *const *constants)
{
    task->role = VH_ROLE_CONSTANT;
    task->constants = vh_arena_alloc(plan->arena, task->output_count * sizeof *task->constants);
    for (int i = 0; i < task->output_count; i++) {
        task->constants[i] = constants[i];
        g_ptr_array_add(plan->tensors, constants[i]);
    }
}

vh_graph_loop *vh_graph_loop_new(vh_plan *plan, vh_graph_loop *parent)
{
    vh_graph_loop *loop = vh_arena_alloc(plan->arena, sizeof *loop);
    *loop = (vh_graph_loop){parent, g_ptr_array_new(), g_ptr_array_new(), g_ptr_array_new()};
    g_ptr_array_add(plan->loops, loop);
    return loop;
}

vh_graph_loop *vh_task_output_loop(const vh_task *task)
{
    if (task->role == VH_ROLE_ENTER)
        return task->enters;
    return task->role == VH_ROLE_EXIT ? task->loop->parent : task->loop;
}

/* A NextIteration that has not been added yet has no loop. Lowering checks it at the end. */
static vh_status join_loop(vh_task *task, const vh_task *source)
{
    vh_graph_loop *loop = vh_task_output_loop(source);
    VH_CHECK(!loop || !task->loop || loop == task->loop,
             "'%s' is not in the same loop as its other inputs", source->node->name);
    task->loop = loop ? loop : task->loop;
    return VH_OK;
}

static vh_cell *passed_cell(const vh_task *task)
{
    switch (task->role) {
    case VH_ROLE_FORWARD:
    case VH_ROLE_SWITCH:
    case VH_ROLE_PICK:
    case VH_ROLE_ENTER:
    case VH_ROLE_NEXT:
    case VH_ROLE_EXIT:
    case VH_ROLE_WRITE:
        return vh_task_cell(task, 0);
    case VH_ROLE_MERGE:
        for (int i = 1; i < task->input_count; i++)
            if (task->inputs[i].task->loop && vh_task_cell(task, i) != vh_task_cell(task, 0))
                return NULL;
        return vh_task_cell(task, 0);
    default:
        return task->cell;
    }
}

vh_status vh_task_add(vh_plan *plan, vh_task *task)
{
    for (int i = 0; i < task->input_count; i++)
        VH_TRY(join_loop(task, task->inputs[i].task));
    for (const vh_wait *wait = task->waits; wait; wait = wait->next)
        VH_TRY(join_loop(task, wait->task));
    if (!task->loop)
        task->loop = plan->top;
    bool needs_loop = task->role == VH_ROLE_NEXT || task->role == VH_ROLE_EXIT;
    VH_CHECK(!needs_loop || task->loop != plan->top, "it is not inside a loop");
    task->cell = passed_cell(task);
    g_ptr_array_add(plan->tasks, task);
    return VH_OK;
}

vh_status vh_task_blame(const vh_task *task, vh_status status)
{
    if (!task->node)
        return status;
    return vh_context(status, "node '%s' (%s)", task->node->name, task->node->op);
}

bool vh_task_is(const vh_task *task, const char *op)
{
    return task->role == VH_ROLE_KERNEL && strcmp(task->op->name, op) == 0;
}

static void reach(GPtrArray *stack, vh_task *task, int mark)
{
    if (task->marks[0] == mark)
        return;
    task->marks[0] = mark;
    task->uses = 0;
    g_ptr_array_add(stack, task);
}

void vh_plan_prune(vh_plan *plan)
{
    int mark = ++plan->last_mark;
    g_autoptr(GPtrArray) stack = g_ptr_array_new();
    reach(stack, plan->sink, mark);
    while (stack->len > 0) {
        vh_task *task = g_ptr_array_steal_index_fast(stack, stack->len - 1);
        for (int i = 0; i < task->input_count; i++) {
            reach(stack, task->inputs[i].task, mark);
            task->inputs[i].task->uses++;
        }
        for (const vh_wait *wait = task->waits; wait; wait = wait->next)
            reach(stack, wait->task, mark);
    }
    for (guint i = 0; i < plan->loops->len; i++) {
        vh_graph_loop *loop = plan->loops->pdata[i];
        g_ptr_array_set_size(loop->enters, 0);
        g_ptr_array_set_size(loop->nexts, 0);
        g_ptr_array_set_size(loop->exits, 0);
    }
    guint kept = 0;
    VH_EACH_TASK (task, plan->tasks) {
        if (task->marks[0] != mark)
            continue;
        plan->tasks->pdata[kept++] = task;
        if (task->role == VH_ROLE_ENTER)
            g_ptr_array_add(task->enters->enters, task);
        else if (task->role == VH_ROLE_NEXT)
            g_ptr_array_add(task->loop->nexts, task);
        else if (task->role == VH_ROLE_EXIT)
            g_ptr_array_add(task->loop->exits, task);
    }
    g_ptr_array_set_size(plan->tasks, (int)kept);
}
