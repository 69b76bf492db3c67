/* Runs the passes over a new plan, and readies its tasks to run. */
#include "worker/kernels/op.h"
#include "worker/runtime/state.h"
#include "worker/runtime/task.h"

void vh_plan_free(vh_plan *plan)
{
    if (!plan || --plan->owners > 0)
        return;
    for (guint i = 0; i < plan->loops->len; i++) {
        vh_graph_loop *loop = plan->loops->pdata[i];
        g_ptr_array_unref(loop->enters);
        g_ptr_array_unref(loop->nexts);
        g_ptr_array_unref(loop->exits);
    }
    g_ptr_array_unref(plan->tasks);
    g_ptr_array_unref(plan->loops);
    g_ptr_array_unref(plan->sources);
    g_ptr_array_unref(plan->tensors);
    g_ptr_array_unref(plan->kernels);
    vh_arena_free(plan->arena);
    g_free(plan);
}

static void count_edges(vh_task *task)
{
    task->link_count = task->input_count;
    for (int i = 0; i < task->input_count; i++)
        task->inputs[i].task->edge_count++;
    for (const vh_wait *wait = task->waits; wait; wait = wait->next) {
        wait->task->edge_count++;
        task->link_count++;
    }
}

static void make_room(vh_plan *plan, vh_task *task)
{
    task->edges = vh_arena_alloc(plan->arena, task->edge_count * sizeof *task->edges);
    task->edge_count = 0;
    task->values =
        vh_arena_alloc(plan->arena, (task->input_count + task->output_count + 1) * sizeof(void *));
    task->outputs = task->values + task->input_count;
    task->pending = task->link_count;
    if (task->role == VH_ROLE_KERNEL && task->op->flags & VH_OP_STATEFUL)
        task->seed = vh_mix_text(plan->runtime->seed, task->node->name);
    if (task->link_count == 0 && task->role != VH_ROLE_FEED)
        g_ptr_array_add(plan->sources, task);
}

static void add_edges(vh_task *task)
{
    for (int i = 0; i < task->input_count; i++) {
        vh_task *source = task->inputs[i].task;
        source->edges[source->edge_count++] = (vh_edge){task, task->inputs[i].index, i};
    }
    for (const vh_wait *wait = task->waits; wait; wait = wait->next)
        wait->task->edges[wait->task->edge_count++] = (vh_edge){task, wait->kind};
}

vh_status vh_plan_new(vh_runtime *runtime, const vh_plan_request *request, vh_plan **out)
{
    *out = NULL;
    g_autoptr(vh_plan) plan = g_new(vh_plan, 1);
    *plan = (vh_plan){
        .owners = 1,
        .runtime = runtime,
        .arena = vh_arena_new(),
        .tasks = g_ptr_array_sized_new(64),
        .loops = g_ptr_array_new(),
        .sources = g_ptr_array_new(),
        .kernels = g_ptr_array_new_with_free_func((GDestroyNotify)vh_kernel_free),
        .tensors = g_ptr_array_new_with_free_func((GDestroyNotify)vh_tensor_free),
    };
    plan->top = vh_graph_loop_new(plan, NULL);
    VH_TRY(vh_plan_lower(plan, request));
    vh_plan_prune(plan);
    vh_plan_order_reads(plan);
    vh_plan_simplify(plan);
    vh_plan_pool_first(plan);
    vh_plan_rewrite(plan);
    VH_EACH_TASK (task, plan->tasks)
        count_edges(task);
    VH_EACH_TASK (task, plan->tasks)
        make_room(plan, task);
    VH_EACH_TASK (task, plan->tasks)
        add_edges(task);
    *out = g_steal_pointer(&plan);
    return VH_OK;
}

vh_status vh_plan_check_feeds(const vh_plan *plan, const vh_tensor *const *feeds)
{
    for (size_t i = 0; i < plan->feed_count; i++) {
        const vh_port *port = &plan->feed_ports[i];
        VH_CHECK(feeds[i], "the feed for '%s' has no value", port->name);
        VH_CHECK(!port->dtype || vh_tensor_dtype(feeds[i]) == port->dtype,
                 "the feed for '%s' has dtype %s, but the graph wants %s", port->name,
                 vh_dtype_name(vh_tensor_dtype(feeds[i])), vh_dtype_name(port->dtype));
        VH_CHECK(vh_shape_matches(&port->shape, vh_tensor_shape(feeds[i])),
                 "the feed for '%s' has shape %s, but the graph wants %s", port->name,
                 VH_SHAPE_TEXT(feeds[i]), vh_shape_format(&port->shape).text);
    }
    return VH_OK;
}

bool vh_plan_writes(const vh_plan *plan, const vh_cell **first)
{
    bool writes = false;
    *first = NULL;
    VH_EACH_TASK (task, plan->tasks) {
        const vh_cell *cell = task->role == VH_ROLE_WRITE ? vh_task_cell(task, 0) : NULL;
        writes |= task->role == VH_ROLE_WRITE;
        if (cell && (!*first || cell < *first))
            *first = cell;
    }
    return writes;
}

void vh_plan_list_cells(const vh_plan *plan, GHashTable *used, GHashTable *optional)
{
    VH_EACH_TASK (task, plan->tasks) {
        if (task->role < VH_ROLE_READ || task->role > VH_ROLE_WRITE)
            continue;
        const vh_behaviour *write = task->role == VH_ROLE_WRITE ? task->behaviour : NULL;
        bool assigns = write && write->rule == VH_ASSIGN && !write->ids;
        for (int i = 0; i < (write ? write->variable_count : 1); i++)
            g_hash_table_add(assigns || task->role == VH_ROLE_EXISTS ? optional : used,
                             vh_task_cell(task, i));
    }
}

bool vh_plan_uses_tables(const vh_plan *plan)
{
    VH_EACH_TASK (task, plan->tasks) {
        if (task->role == VH_ROLE_KERNEL && g_str_has_prefix(task->op->name, "LookupTable"))
            return true;
    }
    return false;
}
