/* Spells If, Case and While with Switch, Merge and loops, so that the executor knows one style. */
#include "worker/kernels/op.h"
#include "worker/runtime/lower.h"

/* Adds the node's own task as a gate, whose output is alive if the node would have run. */
static vh_status add_gate(vh_plan *plan, vh_task *draft, vh_link *out)
{
    vh_tensor *token;
    VH_TRY(vh_tensor_zeros(VH_BOOL, VH_SCALAR, &token));
    draft->output_count = 1;
    draft->dtype = VH_BOOL;
    vh_task_fix(plan, draft, &token);
    *out = vh_output_of(draft, 0);
    return vh_task_add(plan, draft);
}

static vh_status add_switch(vh_plan *plan, const vh_ir_node *node, vh_role role, int ways,
                            vh_link value, vh_link selector, vh_task **out)
{
    *out = vh_task_new(plan, node, role, 2, ways);
    (*out)->inputs[0] = value;
    (*out)->inputs[1] = selector;
    (*out)->dtype = value.dtype;
    return vh_task_add(plan, *out);
}

static vh_status check_result(vh_link result, int index, vh_dtype wanted)
{
    VH_CHECK(result.dtype == wanted, "output %d of its function is %s but must be %s", index,
             vh_dtype_name(result.dtype), vh_dtype_name(wanted));
    return VH_OK;
}

/* `switches` has the gate's, then each argument's. `merges` has each output's, then the gate's. */
static vh_status lower_branch(vh_lowering *lowering, const vh_ir_node *node, int branch, int way,
                              vh_task *const *switches, vh_task *const *merges, int result_count)
{
    vh_plan *plan = lowering->plan;
    g_autofree vh_link *links = g_new0(vh_link, node->input_count + result_count + 1);
    vh_link *results = links + node->input_count, *pivot = &results[result_count];
    for (int i = 0; i < node->input_count; i++)
        links[i] = vh_output_of(switches[i], way);
    VH_TRY(vh_add_passing(plan, node, VH_ROLE_FORWARD, links[0], NULL, pivot));
    vh_task *done;
    VH_TRY(vh_lower_body(lowering, node->bodies[branch], links + 1, node->input_count - 1,
                         pivot->task, results, result_count, &done));
    for (int i = 0; i <= result_count; i++) {
        VH_TRY(check_result(results[i], i, merges[i]->dtype));
        VH_TRY(vh_add_passing(plan, node, VH_ROLE_FORWARD, results[i], done,
                              &merges[i]->inputs[branch]));
    }
    return VH_OK;
}

vh_status vh_lower_branches(vh_lowering *lowering, vh_task *draft, vh_lowered *out)
{
    vh_plan *plan = lowering->plan;
    const vh_ir_node *node = draft->node;
    bool is_if = draft->role == VH_ROLE_IF;
    int ways = node->body_count;
    VH_CHECK(is_if ? ways == 2 : ways > 0, "it has %d branches", ways);
    vh_link gate, selector;
    VH_TRY(add_gate(plan, draft, &gate));
    VH_TRY(vh_add_passing(plan, node, VH_ROLE_FORWARD, draft->inputs[0], gate.task, &selector));

    g_autofree vh_task **switches = g_new0(vh_task *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        VH_TRY(add_switch(plan, node, is_if ? VH_ROLE_SWITCH : VH_ROLE_PICK, ways,
                          i == 0 ? gate : draft->inputs[i], selector, &switches[i]));
    g_autofree vh_task **merges = g_new0(vh_task *, out->output_count + 1);
    for (int i = 0; i <= out->output_count; i++) {
        merges[i] = vh_task_new(plan, node, VH_ROLE_MERGE, ways, 1);
        merges[i]->dtype = i < out->output_count ? out->outputs[i].dtype : gate.dtype;
    }
    for (int branch = 0; branch < ways; branch++)
        VH_TRY(lower_branch(lowering, node, branch, is_if ? !branch : branch, switches, merges,
                            out->output_count));
    for (int i = 0; i <= out->output_count; i++) {
        VH_TRY(vh_task_add(plan, merges[i]));
        if (i < out->output_count)
            out->outputs[i] = vh_output_of(merges[i], 0);
    }
    out->done = merges[out->output_count];
    return VH_OK;
}

/* Gives a Merge of `first` and of a NextIteration that is still to be added. */
static vh_status add_loop_variable(vh_plan *plan, vh_task *gate, vh_graph_loop *loop, vh_link first,
                                   vh_link *out)
{
    vh_task *merge = vh_task_new(plan, gate->node, VH_ROLE_MERGE, 2, 1);
    vh_task *next = vh_task_new(plan, gate->node, VH_ROLE_NEXT, 1, 1);
    merge->dtype = next->dtype = first.dtype;
    VH_TRY(vh_add_passing(plan, gate->node, VH_ROLE_ENTER, first, gate, &merge->inputs[0]));
    merge->inputs[0].task->enters = loop;
    merge->inputs[1] = vh_output_of(next, 0);
    *out = vh_output_of(merge, 0);
    return vh_task_add(plan, merge);
}

/* The gate's token is one more loop variable, the last. It carries the bodies' effects. */
vh_status vh_lower_while(vh_lowering *lowering, vh_task *draft, vh_lowered *out)
{
    vh_plan *plan = lowering->plan;
    const vh_ir_node *node = draft->node;
    VH_CHECK(node->body_count == 2, "it lacks a condition or a body");
    int count = node->input_count;
    g_autofree vh_link *merged = g_new0(vh_link, 3 * (count + 1));
    vh_link *arguments = merged + count + 1, *results = arguments + count + 1;
    vh_link gate, condition;
    VH_TRY(add_gate(plan, draft, &gate));
    vh_graph_loop *loop = vh_graph_loop_new(plan, draft->loop);
    for (int i = 0; i <= count; i++)
        VH_TRY(
            add_loop_variable(plan, draft, loop, i < count ? draft->inputs[i] : gate, &merged[i]));

    vh_task *done;
    VH_TRY(vh_lower_body(lowering, node->bodies[0], merged, count, merged[count].task, &condition,
                         1, &done));
    VH_TRY(vh_add_passing(plan, node, VH_ROLE_FORWARD, condition, done, &condition));
    for (int i = 0; i <= count; i++) {
        vh_task *choice;
        VH_TRY(add_switch(plan, node, VH_ROLE_SWITCH, 2, merged[i], condition, &choice));
        arguments[i] = vh_output_of(choice, 1);
    }
    VH_TRY(vh_add_passing(plan, node, VH_ROLE_FORWARD, arguments[count], NULL, &results[count]));
    VH_TRY(vh_lower_body(lowering, node->bodies[1], arguments, count, results[count].task, results,
                         count, &done));

    for (int i = 0; i <= count; i++) {
        vh_task *next = merged[i].task->inputs[1].task;
        VH_TRY(check_result(results[i], i, next->dtype));
        next->inputs[0] = results[i];
        vh_task_wait(plan, next, i < count ? results[count].task : done, VH_CONTROL);
        VH_TRY(vh_task_add(plan, next));
        VH_TRY(vh_add_passing(plan, node, VH_ROLE_EXIT, vh_output_of(arguments[i].task, 0),
                              arguments[count].task, i < count ? &out->outputs[i] : &gate));
    }
    out->done = gate.task;
    return VH_OK;
}
