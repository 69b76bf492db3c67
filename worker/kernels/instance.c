/* Kernels, and the calls through which they see their inputs and outputs. */
#include "worker/kernels/instance.h"

#include "worker/kernels/node.h"
#include "worker/kernels/op.h"

struct vh_kernel {
    const vh_op *op;
    void *state;
    int input_count, output_count;
    vh_dtype *dtypes; /* The inputs', then the outputs'. */
};

struct vh_call {
    const vh_kernel *kernel;
    uint64_t seed;
    vh_tensor *const *inputs;
    vh_tensor **outputs;
    GSList *new_strings; /* Outputs that may point into the inputs, each with a count. */
    bool stray_output;
};

static vh_status add_arguments(vh_kernel *kernel, const vh_node *node, bool outputs)
{
    for (size_t i = 0; i < node->signature.argument_count; i++) {
        const vh_argument *argument = &node->signature.arguments[i];
        if (argument->is_output != outputs)
            continue;
        size_t used = kernel->input_count + kernel->output_count, size;
        VH_TRY(vh_node_argument_size(node, argument, &size));
        kernel->dtypes = g_renew(vh_dtype, kernel->dtypes, used + size + 1);
        VH_TRY(vh_node_argument_dtypes(node, argument, size, kernel->dtypes + used));
        *(outputs ? &kernel->output_count : &kernel->input_count) += (int)size;
    }
    return VH_OK;
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_kernel, vh_kernel_free)

vh_status vh_kernel_new(const vh_op *op, const Vh__Tf__NodeDef *def, vh_resources *resources,
                        vh_kernel **out)
{
    *out = NULL;
    g_auto(vh_node) node = {0};
    VH_TRY(vh_node_init(&node, op, def, resources));
    g_autoptr(vh_kernel) kernel = g_new0(vh_kernel, 1);
    kernel->op = op;
    VH_TRY(add_arguments(kernel, &node, false));
    VH_TRY(add_arguments(kernel, &node, true));
    if (op->create)
        VH_TRY(op->create(&node, &kernel->state));
    *out = g_steal_pointer(&kernel);
    return VH_OK;
}

void vh_kernel_free(vh_kernel *kernel)
{
    if (!kernel)
        return;
    if (kernel->state && kernel->op->destroy)
        kernel->op->destroy(kernel->state);
    g_free(kernel->dtypes);
    g_free(kernel);
}

int vh_kernel_input_count(const vh_kernel *kernel)
{
    return kernel->input_count;
}

int vh_kernel_output_count(const vh_kernel *kernel)
{
    return kernel->output_count;
}

vh_dtype vh_kernel_input_dtype(const vh_kernel *kernel, int index)
{
    return index >= 0 && index < kernel->input_count ? kernel->dtypes[index] : VH_NO_DTYPE;
}

vh_dtype vh_kernel_output_dtype(const vh_kernel *kernel, int index)
{
    return index >= 0 && index < kernel->output_count ? kernel->dtypes[kernel->input_count + index]
                                                      : VH_NO_DTYPE;
}

static vh_status check_dtypes(const char *side, vh_tensor *const *tensors, const vh_dtype *dtypes,
                              int count)
{
    for (int i = 0; i < count; i++) {
        VH_CHECK(tensors[i], "%s %d has no value", side, i);
        VH_CHECK(vh_tensor_dtype(tensors[i]) == dtypes[i], "%s %d is %s, not %s", side, i,
                 vh_dtype_name(vh_tensor_dtype(tensors[i])), vh_dtype_name(dtypes[i]));
    }
    return VH_OK;
}

static vh_status compute(vh_call *call)
{
    const vh_kernel *kernel = call->kernel;
    VH_CHECK(kernel->op->compute, "%s runs only inside a session", kernel->op->name);
    VH_TRY(check_dtypes("input", call->inputs, kernel->dtypes, kernel->input_count));
    VH_TRY(kernel->op->compute(call, kernel->state));
    VH_CHECK(!call->stray_output, "the kernel set an output that its op lacks");
    if (kernel->output_count > 0)
        VH_TRY(check_dtypes("output", call->outputs, kernel->dtypes + kernel->input_count,
                            kernel->output_count));
    for (GSList *item = call->new_strings; item; item = item->next)
        vh_tensor_own_strings(item->data);
    return VH_OK;
}

vh_status vh_kernel_run(vh_kernel *kernel, uint64_t seed, vh_tensor *const *inputs,
                        vh_tensor **outputs)
{
    for (int i = 0; i < kernel->output_count; i++)
        outputs[i] = NULL;
    vh_call call = {kernel, seed, inputs, outputs};
    vh_status status = compute(&call);
    if (call.new_strings)
        g_slist_free_full(call.new_strings, (GDestroyNotify)vh_tensor_free);
    for (int i = 0; status != VH_OK && i < kernel->output_count; i++)
        g_clear_pointer(&outputs[i], vh_tensor_free);
    return status;
}

const vh_op *vh_call_op(const vh_call *call)
{
    return call->kernel->op;
}

int vh_call_input_count(const vh_call *call)
{
    return call->kernel->input_count;
}

int vh_call_output_count(const vh_call *call)
{
    return call->kernel->output_count;
}

vh_dtype vh_call_output_dtype(const vh_call *call, int index)
{
    return vh_kernel_output_dtype(call->kernel, index);
}

const vh_tensor *vh_call_input(const vh_call *call, int index)
{
    return index >= 0 && index < call->kernel->input_count ? call->inputs[index] : NULL;
}

uint64_t vh_call_seed(const vh_call *call)
{
    return call->seed;
}

/* Takes over the caller's count on `tensor`. */
static void give_output(vh_call *call, int index, vh_tensor *tensor)
{
    if (call->outputs[index])
        vh_tensor_free(call->outputs[index]);
    call->outputs[index] = tensor;
}

vh_status vh_call_new_output(vh_call *call, int index, const vh_shape *shape, vh_tensor **out)
{
    vh_dtype dtype = vh_call_output_dtype(call, index);
    VH_CHECK(dtype, "the op has no output %d", index);
    VH_TRY(vh_tensor_new(dtype, shape, out));
    give_output(call, index, *out);
    if (dtype == VH_STRING)
        call->new_strings = g_slist_prepend(call->new_strings, vh_tensor_ref(*out));
    return VH_OK;
}

vh_status vh_call_reuse_output(vh_call *call, int index, const vh_shape *shape, vh_tensor **out)
{
    VH_REQUIRE(shape && out);
    vh_dtype dtype = vh_call_output_dtype(call, index);
    bool plain = vh_dtype_is(dtype, VH_KINDS_NUMBER | VH_KIND_BOOL);
    for (int i = 0; plain && i < call->kernel->input_count; i++) {
        const vh_tensor *input = call->inputs[i];
        if (call->kernel->dtypes[i] != dtype || !vh_tensor_is_exclusive(input) ||
            vh_tensor_count(input) != vh_shape_count(shape))
            continue;
        VH_TRY(vh_call_view_output(call, index, input, 0, shape));
        *out = call->outputs[index];
        return VH_OK;
    }
    return vh_call_new_output(call, index, shape, out);
}

void vh_call_set_output(vh_call *call, int index, const vh_tensor *tensor)
{
    if (vh_call_output_dtype(call, index))
        give_output(call, index, vh_tensor_ref(tensor));
    else
        call->stray_output = true;
}

vh_status vh_call_view_output(vh_call *call, int index, const vh_tensor *tensor, int64_t first,
                              const vh_shape *shape)
{
    vh_tensor *view;
    if (first == 0 && vh_shape_equal(shape, vh_tensor_shape(tensor)))
        view = vh_tensor_ref(tensor);
    else
        VH_TRY(vh_tensor_view(tensor, first, shape, &view));
    give_output(call, index, view);
    return VH_OK;
}
