#include "worker/runtime/order.h"

/* Each question walks the writes of its variable, so planning would grow with their square. */
#define MAX_ORDERED_WRITES 256

static bool is_or_follows_write(const vh_task *task)
{
    if (task->role == VH_ROLE_NEXT || task->role == VH_ROLE_EXIT)
        return task->loop->follows_write;
    return task->role == VH_ROLE_WRITE || task->follows_write;
}

/* Gives whether a loop turned out to hold a write, which its earlier tasks follow too. */
static bool spread_writes(vh_plan *plan)
{
    bool changed = false;
    VH_EACH_TASK (task, plan->tasks) {
        task->follows_write |= task->loop->follows_write;
        for (int i = 0; i < task->input_count; i++)
            task->follows_write |= is_or_follows_write(task->inputs[i].task);
        for (const vh_wait *wait = task->waits; wait; wait = wait->next)
            task->follows_write |= is_or_follows_write(wait->task);
        if (task->role != VH_ROLE_WRITE && !task->follows_write)
            continue;
        for (vh_graph_loop *loop = task->loop; loop->parent && !loop->follows_write;
             loop = loop->parent)
            changed = loop->follows_write = true;
    }
    return changed;
}

static void wait_if_written(vh_plan *plan, vh_task *read, vh_task *first)
{
    if (first->is_implied)
        first = first->inputs[0].task;
    if (first != read->inputs[0].task && is_or_follows_write(first)) {
        vh_task_wait(plan, read, first, VH_ORDER);
        read->follows_write = true;
    }
}

/*
 * TensorFlow reads a reference when its user is ready. That matters only if the user comes after
 * a write; all other such reads can go out together, at the start.
 */
static void delay_implied_reads(vh_plan *plan, const vh_task *user)
{
    for (int i = 0; i < user->input_count; i++) {
        vh_task *read = user->inputs[i].task;
        if (!read->is_implied)
            continue;
        for (int other = 0; other < user->input_count; other++)
            wait_if_written(plan, read, user->inputs[other].task);
        for (const vh_wait *wait = user->waits; wait; wait = wait->next)
            wait_if_written(plan, read, wait->task);
    }
}

void vh_plan_order_reads(vh_plan *plan)
{
    while (spread_writes(plan))
        continue;
    VH_EACH_TASK (task, plan->tasks) {
        if (task->follows_write && task != plan->sink)
            delay_implied_reads(plan, task);
    }
}

void vh_order_init(vh_order *order, vh_plan *plan)
{
    *order = (vh_order){plan,
                        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref)};
    VH_EACH_TASK (task, plan->tasks) {
        for (int i = 0; task->role == VH_ROLE_WRITE && i < task->behaviour->variable_count; i++) {
            vh_cell *cell = vh_task_cell(task, i);
            plan->has_unknown_writes |= !cell;
            if (!g_hash_table_contains(order->writes, cell))
                g_hash_table_insert(order->writes, cell, g_ptr_array_new());
            g_ptr_array_add(g_hash_table_lookup(order->writes, cell), task);
        }
    }
}

void vh_order_clear(vh_order *order)
{
    g_clear_pointer(&order->writes, g_hash_table_unref);
}

static void reach(GPtrArray *stack, vh_task *task, int which, int mark)
{
    if (task->marks[which] != mark && is_or_follows_write(task)) {
        task->marks[which] = mark;
        g_ptr_array_add(stack, task);
    }
}

/* Marks the writes that `last` waits for. It walks only what lies after a write, which is little.
 */
static int mark_earlier_writes(vh_plan *plan, vh_task *last, int which)
{
    int mark = ++plan->last_mark;
    g_autoptr(GPtrArray) stack = g_ptr_array_new();
    g_ptr_array_add(stack, last);
    while (stack->len > 0) {
        vh_task *task = g_ptr_array_steal_index_fast(stack, stack->len - 1);
        for (int i = 0; i < task->input_count; i++)
            reach(stack, task->inputs[i].task, which, mark);
        for (const vh_wait *wait = task->waits; wait; wait = wait->next)
            reach(stack, wait->task, which, mark);
        for (guint i = 0; task->role == VH_ROLE_EXIT && i < task->loop->enters->len; i++)
            reach(stack, task->loop->enters->pdata[i], which, mark);
    }
    return mark;
}

bool vh_order_can_move(vh_order *order, vh_task *read, vh_task *user)
{
    vh_plan *plan = order->plan;
    vh_cell *cell = vh_task_cell(read, 0);
    if (!cell || plan->has_unknown_writes || read->loop != user->loop)
        return false;
    const GPtrArray *writes = g_hash_table_lookup(order->writes, cell);
    if (!writes || (writes->len == 1 && writes->pdata[0] == user))
        return true;
    if (writes->len > MAX_ORDERED_WRITES)
        return false;
    int before_read = mark_earlier_writes(plan, read, 0);
    int before_user = mark_earlier_writes(plan, user, 1);
    VH_EACH_TASK (write, writes) {
        bool is_between = write->marks[1] == before_user && write->marks[0] != before_read;
        if (write != user && (is_between || write->loop != user->loop))
            return false;
    }
    return true;
}

void vh_order_move(vh_order *order, vh_task *read, vh_task *user)
{
    const GPtrArray *writes = g_hash_table_lookup(order->writes, vh_task_cell(read, 0));
    if (!writes || (writes->len == 1 && writes->pdata[0] == user))
        return;
    int before_user = mark_earlier_writes(order->plan, user, 1);
    VH_EACH_TASK (write, writes) {
        if (write != user && write->marks[1] != before_user)
            vh_task_wait(order->plan, write, user, VH_ORDER);
    }
}
