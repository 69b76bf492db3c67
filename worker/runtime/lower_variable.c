/* Variable ops that no server can do alone: a kernel works on the variable's value here. */
#include "worker/kernels/op.h"
#include "worker/runtime/lower.h"
#include "worker/runtime/state.h"

/* A kernel of another op, with the node's attributes and these types. */
static vh_status borrow_kernel(vh_plan *plan, vh_task *task, const char *name, vh_dtype dtype)
{
    task->role = VH_ROLE_KERNEL;
    task->op = vh_op_table_find(plan->runtime->ops, name);
    if (!task->op)
        return vh_fail(VH_UNSUPPORTED, "it needs the op %s, which is not supported", name);
    const struct {
        char *name;
        vh_dtype dtype;
    } types[] = {{"Tparams", dtype}, {"Taxis", VH_INT64}};
    Vh__Tf__AttrValue values[G_N_ELEMENTS(types)];
    Vh__Tf__Attr entries[G_N_ELEMENTS(types)];
    Vh__Tf__NodeDef def = *task->node->def;
    g_autofree Vh__Tf__Attr **attributes = g_new(Vh__Tf__Attr *, def.n_attr + G_N_ELEMENTS(types));
    for (size_t i = 0; i < def.n_attr; i++)
        attributes[i] = def.attr[i];
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++) {
        values[i] = (Vh__Tf__AttrValue){.value_case = VH__TF__ATTR_VALUE__VALUE_TYPE,
                                        .type = types[i].dtype};
        entries[i] = (Vh__Tf__Attr){.key = types[i].name, .value = &values[i]};
        attributes[def.n_attr++] = &entries[i];
    }
    def.attr = attributes;
    VH_TRY(vh_kernel_new(task->op, &def, plan->runtime->resources, &task->kernel));
    g_ptr_array_add(plan->kernels, task->kernel);
    return VH_OK;
}

/* Adds a task that looks at the variable once the draft's control inputs allow. */
static vh_status look(vh_plan *plan, const vh_task *draft, vh_role role, vh_dtype dtype,
                      vh_link *out)
{
    vh_task *task = vh_task_new(plan, draft->node, role, 1, 1);
    task->inputs[0] = draft->inputs[0];
    task->waits = draft->waits;
    task->dtype = dtype;
    *out = vh_output_of(task, 0);
    return vh_task_add(plan, task);
}

static vh_status lower_read(vh_plan *plan, vh_task *draft)
{
    VH_TRY(look(plan, draft, VH_ROLE_READ, draft->dtype, &draft->inputs[0]));
    if (draft->role == VH_ROLE_GATHER) {
        vh_task *axis = vh_task_new(plan, draft->node, VH_ROLE_CONSTANT, 0, 1);
        vh_tensor *value;
        int64_t batch_dims = vh_node_int(draft->node, "batch_dims");
        VH_TRY(vh_tensor_from(VH_INT64, VH_SCALAR, &batch_dims, &value));
        vh_task_fix(plan, axis, &value);
        vh_task_wait(plan, axis, draft->inputs[0].task, VH_CONTROL);
        VH_TRY(vh_task_add(plan, axis));
        vh_link inputs[] = {draft->inputs[0], draft->inputs[1], {axis, 0, VH_INT64}};
        draft->inputs = vh_arena_copy(plan->arena, inputs, sizeof inputs);
        draft->input_count = G_N_ELEMENTS(inputs);
    }
    return borrow_kernel(plan, draft, draft->behaviour->kernel, draft->dtype);
}

/* An assignment's kernel starts from the old value. A sum's starts from zeros of its shape. */
static vh_status lower_write(vh_plan *plan, vh_task *draft)
{
    int count = draft->input_count;
    vh_task *operand = vh_task_new(plan, draft->node, VH_ROLE_KERNEL, count, 1);
    operand->dtype = vh_kernel_input_dtype(draft->kernel, count - 1);
    bool assigns = draft->behaviour->rule == VH_ASSIGN;
    memcpy(operand->inputs + assigns, draft->inputs + 1, (count - 1) * sizeof(vh_link));
    if (assigns)
        VH_TRY(look(plan, draft, VH_ROLE_READ, operand->dtype, &operand->inputs[0]));
    else
        VH_TRY(look(plan, draft, VH_ROLE_SHAPE, vh_kernel_input_dtype(draft->kernel, 1),
                    &operand->inputs[count - 1]));
    VH_TRY(borrow_kernel(plan, operand, draft->behaviour->kernel, operand->dtype));
    VH_TRY(vh_task_add(plan, operand));
    draft->role = VH_ROLE_WRITE;
    draft->inputs[1] = vh_output_of(operand, 0);
    draft->input_count = 2;
    return VH_OK;
}

vh_status vh_lower_via_kernel(vh_plan *plan, vh_task *draft)
{
    return draft->behaviour->rule ? lower_write(plan, draft) : lower_read(plan, draft);
}
