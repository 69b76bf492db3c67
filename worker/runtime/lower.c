/* Turns the needed nodes into tasks, and checks their inputs. */
#include "worker/runtime/lower.h"

#include "worker/kernels/op.h"
#include "worker/runtime/state.h"

static void clear_lowering(vh_lowering *lowering)
{
    g_hash_table_unref(lowering->feeds);
    g_hash_table_unref(lowering->needed);
    g_hash_table_unref(lowering->lowered);
    g_hash_table_unref(lowering->loops);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_lowering, clear_lowering)

vh_lowered *vh_lowered_new(vh_lowering *lowering, const vh_ir_node *node, int output_count)
{
    vh_arena *arena = lowering->plan->arena;
    vh_lowered *lowered = vh_arena_alloc(arena, sizeof *lowered);
    lowered->output_count = output_count;
    lowered->outputs = vh_arena_alloc(arena, output_count * sizeof *lowered->outputs);
    g_hash_table_insert(lowering->lowered, (void *)node, lowered);
    return lowered;
}

vh_status vh_add_passing(vh_plan *plan, const vh_ir_node *node, vh_role role, vh_link input,
                         vh_task *first, vh_link *out)
{
    vh_task *task = vh_task_new(plan, node, role, 1, 1);
    task->inputs[0] = input;
    task->dtype = input.dtype;
    vh_task_wait(plan, task, first, VH_CONTROL);
    *out = vh_output_of(task, 0);
    return vh_task_add(plan, task);
}

vh_status vh_add_read(vh_plan *plan, const vh_ir_node *node, vh_link variable, vh_dtype dtype,
                      vh_link *out)
{
    VH_TRY(vh_add_passing(plan, node, VH_ROLE_READ, variable, NULL, out));
    out->dtype = out->task->dtype = dtype;
    return VH_OK;
}

static bool is_ref(vh_link link)
{
    return link.task->is_ref && (link.task->role != VH_ROLE_MERGE || link.index == 0);
}

/* Where a value is wanted, a reference is read. */
static vh_status dereference(vh_plan *plan, vh_link *link)
{
    if (!is_ref(*link))
        return VH_OK;
    VH_TRY(vh_add_read(plan, link->task->node, *link, link->dtype, link));
    link->task->is_implied = true;
    return VH_OK;
}

/* Nodes that older graphs and inlining are full of cost less as tasks than as kernels. */
static vh_role role_of(const vh_op *op)
{
    static const char *const forwards[] = {"Identity",
                                           "RefIdentity",
                                           "IdentityN",
                                           "StopGradient",
                                           "PreventGradient",
                                           "PlaceholderWithDefault",
                                           NULL};
    if (vh_behaviour_of(op))
        return vh_behaviour_of(op)->role;
    if (strcmp(op->name, "NoOp") == 0)
        return VH_ROLE_CONSTANT;
    return g_strv_contains(forwards, op->name) ? VH_ROLE_FORWARD : VH_ROLE_KERNEL;
}

/* The node's task, without links. A NextIteration's is wanted before its node's turn comes. */
static vh_status find_lowered(vh_lowering *lowering, const vh_ir_node *node, vh_lowered **out)
{
    *out = g_hash_table_lookup(lowering->lowered, node);
    if (*out)
        return VH_OK;
    vh_plan *plan = lowering->plan;
    vh_kernel *kernel;
    VH_TRY(vh_runtime_kernel(plan->runtime, node, &kernel));
    VH_CHECK(node->input_count == vh_kernel_input_count(kernel), "it has %d inputs, but takes %d",
             node->input_count, vh_kernel_input_count(kernel));
    const vh_op *op = vh_runtime_op(plan->runtime, node);
    vh_task *task =
        vh_task_new(plan, node, role_of(op), node->input_count, vh_kernel_output_count(kernel));
    task->op = op;
    task->kernel = kernel;
    task->behaviour = vh_behaviour_of(op);
    task->dtype = vh_kernel_output_dtype(kernel, 0);
    *out = vh_lowered_new(lowering, node, task->output_count);
    (*out)->done = task;
    for (int i = 0; i < task->output_count; i++)
        (*out)->outputs[i] = (vh_link){task, i, vh_kernel_output_dtype(kernel, i)};
    return VH_OK;
}

static vh_status find_output(vh_lowering *lowering, vh_ir_output output, vh_link *out)
{
    vh_task *feed = vh_feed_of(lowering, output);
    if (feed) {
        *out = vh_output_of(feed, 0);
        return VH_OK;
    }
    vh_lowered *source;
    VH_TRY(
        vh_context(find_lowered(lowering, output.node, &source), "node '%s'", output.node->name));
    VH_CHECK(output.index < source->output_count, "node '%s' has no output %d", output.node->name,
             output.index);
    *out = source->outputs[output.index];
    return VH_OK;
}

static vh_status wait_for_nodes(vh_lowering *lowering, vh_task *task,
                                const vh_ir_node *const *nodes, size_t count, int kind)
{
    for (size_t i = 0; i < count; i++) {
        vh_lowered *first;
        VH_TRY(find_lowered(lowering, nodes[i], &first));
        vh_task_wait(lowering->plan, task, first->done, kind);
    }
    return VH_OK;
}

/*
 * A reference variable's users all take "NAME/read", which in TensorFlow shares the variable's
 * memory. So it stays a reference, and a user that comes after a write sees that write.
 */
static bool is_snapshot(const vh_ir_node *node)
{
    if (!vh_ir_is(node, "Identity") || !node->inputs[0].node->variable || node->control_count > 0)
        return false;
    const char *variable = node->inputs[0].node->name;
    return g_str_has_prefix(node->name, variable) &&
           strcmp(node->name + strlen(variable), "/read") == 0;
}

/* How many of the first inputs may stay references. */
static int ref_input_count(const vh_task *task)
{
    if (task->role == VH_ROLE_FORWARD)
        return is_snapshot(task->node) || vh_ir_is(task->node, "RefIdentity");
    if (!task->behaviour || !task->behaviour->passes_refs)
        return 0;
    if (task->role != VH_ROLE_MERGE)
        return MAX(task->behaviour->variable_count, 1);
    for (int i = 0; i < task->input_count; i++)
        if (task->inputs[i].task->loop && !is_ref(task->inputs[i]))
            return 0;
    return task->input_count;
}

static vh_status link_inputs(vh_lowering *lowering, vh_task *task)
{
    const vh_ir_node *node = task->node;
    for (int i = 0; i < task->input_count; i++) {
        vh_link *link = &task->inputs[i];
        VH_TRY(find_output(lowering, node->inputs[i], link));
        vh_dtype wanted = vh_kernel_input_dtype(task->kernel, i);
        VH_CHECK(!link->dtype || link->dtype == wanted, "input %d, '%s', is %s but must be %s", i,
                 node->inputs[i].node->name, vh_dtype_name(link->dtype), vh_dtype_name(wanted));
    }
    int refs = ref_input_count(task);
    for (int i = refs; i < task->input_count; i++)
        VH_TRY(dereference(lowering->plan, &task->inputs[i]));
    if (refs > 0 && task->input_count > 0 && task->role != VH_ROLE_EXISTS)
        task->is_ref = is_ref(task->inputs[0]);
    return wait_for_nodes(lowering, task, node->controls, node->control_count, VH_CONTROL);
}

static vh_status lower_variable(vh_plan *plan, vh_task *task)
{
    VH_CHECK(task->node->variable, "a variable cannot be made here");
    task->cell = vh_cell_at(&plan->runtime->cells, task->node->variable, task->node->part);
    task->is_ref = task->behaviour->passes_refs;
    vh_task_fix(plan, task, (vh_tensor *[]){vh_tensor_ref(task->cell->token)});
    return vh_task_add(plan, task);
}

static vh_status lower_enter(vh_lowering *lowering, vh_task *task)
{
    const Vh__Tf__AttrValue *frame =
        vh_ir_attr(task->node, "frame_name", VH__TF__ATTR_VALUE__VALUE_S);
    VH_CHECK(frame && frame->s.len > 0, "it has no frame_name");
    VH_TRY(vh_task_add(lowering->plan, task));
    g_autofree char *key =
        g_strdup_printf("%p %.*s", (void *)task->loop, (int)frame->s.len, frame->s.data);
    task->is_constant = vh_node_flag(task->node, "is_constant", false);
    task->enters = g_hash_table_lookup(lowering->loops, key);
    if (!task->enters) {
        task->enters = vh_graph_loop_new(lowering->plan, task->loop);
        g_hash_table_insert(lowering->loops, g_steal_pointer(&key), task->enters);
    }
    return VH_OK;
}

/* Each output gets a task of its own, so that passes can follow a variable through it. */
static vh_status lower_identities(vh_plan *plan, vh_task *task, vh_lowered *out)
{
    task->role = VH_ROLE_CONSTANT;
    task->output_count = 0;
    VH_TRY(vh_task_add(plan, task));
    for (int i = 0; i < task->input_count; i++)
        VH_TRY(vh_add_passing(plan, task->node, VH_ROLE_FORWARD, task->inputs[i], task,
                              &out->outputs[i]));
    return VH_OK;
}

static vh_status check_variable_type(const vh_task *task)
{
    bool reads = task->role == VH_ROLE_READ || task->role == VH_ROLE_GATHER;
    const vh_cell *cell = reads ? vh_task_cell(task, 0) : NULL;
    VH_CHECK(!cell || cell->variable->dtype == task->dtype, "variable '%s' is %s, not %s",
             vh_cell_label(cell), vh_dtype_name(cell->variable->dtype), vh_dtype_name(task->dtype));
    return VH_OK;
}

static vh_status lower_node(vh_lowering *lowering, const vh_ir_node *node, vh_task *pivot)
{
    vh_plan *plan = lowering->plan;
    vh_lowered *lowered;
    VH_TRY(find_lowered(lowering, node, &lowered));
    vh_task *task = lowered->done;
    VH_TRY(link_inputs(lowering, task));
    if (node->input_count == 0 && node->control_count == 0)
        vh_task_wait(plan, task, pivot, VH_CONTROL);
    VH_CHECK(task->role != VH_ROLE_MERGE || task->input_count > 0, "it has no inputs");
    VH_TRY(check_variable_type(task));

    if (task->role == VH_ROLE_VARIABLE)
        return lower_variable(plan, task);
    if (task->role == VH_ROLE_ENTER)
        return lower_enter(lowering, task);
    if (task->role == VH_ROLE_IF || task->role == VH_ROLE_CASE)
        return vh_lower_branches(lowering, task, lowered);
    if (task->role == VH_ROLE_WHILE)
        return vh_lower_while(lowering, task, lowered);
    if (task->role == VH_ROLE_FORWARD && task->input_count != 1)
        return lower_identities(plan, task, lowered);
    if (task->role == VH_ROLE_VIA_KERNEL ||
        (task->role == VH_ROLE_GATHER && vh_node_int(node, "batch_dims") != 0))
        VH_TRY(vh_lower_via_kernel(plan, task));
    return vh_task_add(plan, task);
}

static vh_status lower_graph(vh_lowering *lowering, const vh_ir_graph *graph, vh_task *pivot)
{
    const GPtrArray *nodes = g_hash_table_lookup(lowering->needed, graph);
    for (guint i = 0; i < nodes->len; i++) {
        const vh_ir_node *node = nodes->pdata[i];
        VH_TRY(
            vh_context(lower_node(lowering, node, pivot), "node '%s' (%s)", node->name, node->op));
    }
    return VH_OK;
}

vh_status vh_lower_body(vh_lowering *lowering, const vh_ir_graph *body, const vh_link *arguments,
                        int argument_count, vh_task *pivot, vh_link *results, int result_count,
                        vh_task **done)
{
    vh_plan *plan = lowering->plan;
    VH_CHECK(body->argument_count == argument_count && body->result_count == result_count,
             "its function takes %d inputs and gives %d outputs, not %d and %d",
             body->argument_count, body->result_count, argument_count, result_count);
    for (int i = 0; i < argument_count; i++) {
        vh_lowered *argument = vh_lowered_new(lowering, body->arguments[i], 1);
        VH_TRY(vh_add_passing(plan, body->arguments[i], VH_ROLE_FORWARD, arguments[i], NULL,
                              argument->outputs));
        argument->done = argument->outputs->task;
    }
    VH_TRY(lower_graph(lowering, body, pivot));
    for (int i = 0; i < result_count; i++) {
        VH_TRY(find_output(lowering, body->results[i], &results[i]));
        VH_TRY(dereference(plan, &results[i]));
    }
    *done = vh_task_new(plan, pivot->node, VH_ROLE_CONSTANT, 0, 0);
    vh_task_wait(plan, *done, pivot, VH_CONTROL);
    VH_TRY(wait_for_nodes(lowering, *done, body->effects, body->effect_count, VH_ORDER));
    return vh_task_add(plan, *done);
}

static vh_status add_feed(vh_lowering *lowering, vh_ir_output output, size_t place)
{
    vh_plan *plan = lowering->plan;
    const vh_ir_node *node = output.node;
    g_autofree char *name =
        output.index ? g_strdup_printf("%s:%d", node->name, output.index) : g_strdup(node->name);
    VH_CHECK(!vh_feed_of(lowering, output), "'%s' is fed twice", name);
    vh_port *port = &plan->feed_ports[place];
    port->name = port->tensor = vh_arena_strdup(plan->arena, name);
    VH_TRY(vh_runtime_describe(plan->runtime, output, port));

    vh_task *task = plan->feeds[place] = vh_task_new(plan, node, VH_ROLE_FEED, 0, 1);
    task->dtype = port->dtype;
    task->is_scalar = port->shape.rank == 0;
    GSList item = {vh_arena_copy(plan->arena, &(vh_link){task, output.index}, sizeof(vh_link)),
                   g_hash_table_lookup(lowering->feeds, node)};
    g_hash_table_insert(lowering->feeds, (void *)node,
                        vh_arena_copy(plan->arena, &item, sizeof item));
    if (g_str_has_prefix(node->op, "Placeholder"))
        vh_lowered_new(lowering, node, 0)->done = task;
    return vh_task_add(plan, task);
}

static vh_status find_fetch(vh_lowering *lowering, vh_ir_output output, vh_link *out)
{
    VH_TRY(find_output(lowering, output, out));
    VH_TRY(dereference(lowering->plan, out));
    VH_CHECK(out->dtype != VH_VARIANT, "it is a variant, which has no value outside the graph");
    VH_CHECK(vh_task_output_loop(out->task) == lowering->plan->top, "it is inside a loop");
    if (out->dtype != VH_RESOURCE)
        return VH_OK;
    const vh_cell *cell = out->task->cell;
    return vh_add_read(lowering->plan, output.node, *out, cell ? cell->variable->dtype : 0, out);
}

static vh_status add_sink(vh_lowering *lowering, const vh_plan_request *request)
{
    vh_plan *plan = lowering->plan;
    vh_task *sink = plan->sink =
        vh_task_new(plan, NULL, VH_ROLE_SINK, (int)request->fetch_count, 0);
    for (int i = 0; i < sink->input_count; i++)
        VH_TRY(vh_context(find_fetch(lowering, request->fetches[i], &sink->inputs[i]),
                          "cannot fetch '%s'", request->fetches[i].node->name));
    VH_TRY(wait_for_nodes(lowering, sink, request->targets, request->target_count, VH_ORDER));
    for (const vh_wait *wait = sink->waits; wait; wait = wait->next)
        VH_CHECK(vh_task_output_loop(wait->task) == plan->top,
                 "cannot run '%s': it is inside a loop", wait->task->node->name);
    return vh_task_add(plan, sink);
}

static vh_status check_source(vh_plan *plan, const vh_task *task, const vh_task *source)
{
    if (source->role != VH_ROLE_NEXT)
        return VH_OK;
    VH_CHECK(source->loop == task->loop, "'%s' is the next iteration of another loop",
             source->node->name);
    if (task->role == VH_ROLE_MERGE && task->cell && task->cell != source->cell)
        plan->has_unknown_writes = true;
    return VH_OK;
}

/* What could not be checked while the NextIteration tasks were still to come. */
static vh_status check_back_links(vh_plan *plan, const vh_task *task)
{
    for (int i = 0; i < task->input_count; i++)
        VH_TRY(check_source(plan, task, task->inputs[i].task));
    for (const vh_wait *wait = task->waits; wait; wait = wait->next)
        VH_TRY(check_source(plan, task, wait->task));
    return VH_OK;
}

vh_status vh_plan_lower(vh_plan *plan, const vh_plan_request *request)
{
    g_auto(vh_lowering) lowering = {
        plan,
        g_hash_table_new(NULL, NULL),
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
        g_hash_table_new(NULL, NULL),
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
    plan->feed_count = request->feed_count;
    plan->feeds = vh_arena_alloc(plan->arena, plan->feed_count * sizeof *plan->feeds);
    plan->feed_ports = vh_arena_alloc(plan->arena, plan->feed_count * sizeof *plan->feed_ports);
    for (size_t i = 0; i < request->feed_count; i++)
        VH_TRY(add_feed(&lowering, request->feeds[i], i));
    VH_TRY(vh_find_needed(&lowering, request));
    VH_TRY(lower_graph(&lowering, plan->runtime->model->graph, NULL));
    VH_TRY(add_sink(&lowering, request));
    VH_EACH_TASK (task, plan->tasks)
        VH_TRY(vh_task_blame(task, check_back_links(plan, task)));
    return VH_OK;
}
