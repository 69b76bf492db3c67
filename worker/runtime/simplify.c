/* Takes out of every step what need not be done in any. */
#include "worker/runtime/task.h"

/* Larger results are made again at each step, so that a plan does not hold their memory. */
#define MAX_FOLDED_BYTES ((size_t)1 << 20)

static bool is_free(const vh_task *task)
{
    return task->role == VH_ROLE_CONSTANT && task->input_count == 0 && !task->waits;
}

static void skip_forwards(vh_task *task)
{
    for (int i = 0; i < task->input_count; i++) {
        const vh_task *source = task->inputs[i].task;
        if (source->role == VH_ROLE_FORWARD && !source->waits)
            task->inputs[i] = source->inputs[0];
    }
    for (vh_wait **wait = &task->waits; *wait;) {
        if (is_free((*wait)->task))
            *wait = (*wait)->next;
        else
            wait = &(*wait)->next;
    }
}

static bool is_worth_keeping(const vh_task *task, vh_tensor *const *outputs)
{
    for (int i = 0; i < task->output_count; i++) {
        bool is_large = task->input_count > 0 && vh_tensor_bytes(outputs[i]) > MAX_FOLDED_BYTES;
        if (is_large || !vh_dtype_is(vh_tensor_dtype(outputs[i]), VH_KINDS_STORABLE))
            return false;
    }
    return true;
}

/* A kernel that fails is left as it is, since the step may never reach it. */
static void fold(vh_plan *plan, vh_task *task)
{
    if (task->role != VH_ROLE_KERNEL || task->op->flags & VH_OP_STATEFUL || !task->output_count)
        return;
    for (int i = 0; i < task->input_count; i++)
        if (!task->inputs[i].task->constants)
            return;
    g_autofree vh_tensor **inputs = g_new0(vh_tensor *, task->input_count + task->output_count);
    vh_tensor **outputs = inputs + task->input_count;
    for (int i = 0; i < task->input_count; i++)
        inputs[i] = vh_tensor_ref(task->inputs[i].task->constants[task->inputs[i].index]);
    bool folds =
        vh_kernel_run(task->kernel, 0, inputs, outputs) == VH_OK && is_worth_keeping(task, outputs);
    for (int i = 0; i < task->input_count + (folds ? 0 : task->output_count); i++)
        vh_tensor_free(inputs[i]);
    if (!folds)
        return;
    vh_task_fix(plan, task, outputs);
    /* An input that waits for something may be dead, or in a loop, so it stays. */
    int kept = 0;
    for (int i = 0; i < task->input_count; i++)
        if (!is_free(task->inputs[i].task))
            task->inputs[kept++] = task->inputs[i];
    task->input_count = kept;
}

static bool is_pure(const vh_task *task)
{
    return task->role == VH_ROLE_FORWARD ||
           (task->role == VH_ROLE_KERNEL && !(task->op->flags & VH_OP_STATEFUL));
}

/* It still waits for its inputs, and passes on their deadness, but no longer needs their values. */
static void skip_work(vh_plan *plan, vh_task *task)
{
    int kept = 0;
    for (int i = 0; i < task->input_count; i++) {
        vh_task *source = task->inputs[i].task;
        if (is_pure(source)) {
            source->uses--;
            vh_task_wait(plan, task, source, VH_CONTROL);
        } else {
            task->inputs[kept++] = task->inputs[i];
        }
    }
    task->input_count = kept;
    task->output_count = 0;
    task->role = VH_ROLE_CONSTANT;
}

/*
 * TensorFlow ties each pair of gradients together with control edges, so the gradient of a first
 * layer's input is waited for and never used. That can be a third of a step. Targets always run.
 */
static void skip_unused_results(vh_plan *plan)
{
    for (const vh_wait *target = plan->sink->waits; target; target = target->next)
        target->task->uses++;
    for (guint i = plan->tasks->len; i-- > 0;) {
        vh_task *task = plan->tasks->pdata[i];
        if (is_pure(task) && task->uses == 0)
            skip_work(plan, task);
    }
}

void vh_plan_simplify(vh_plan *plan)
{
    VH_EACH_TASK (task, plan->tasks) {
        skip_forwards(task);
        fold(plan, task);
    }
    vh_plan_prune(plan);
    skip_unused_results(plan);
    vh_plan_prune(plan);
}
