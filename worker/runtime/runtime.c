#include "worker/kernels/node.h"
#include "worker/kernels/op.h"
#include "worker/runtime/placement.h"
#include "worker/runtime/state.h"
#include "worker/runtime/task.h"

#define MAX_KEPT_PLANS 256

vh_runtime *vh_runtime_new(const vh_model *model, const vh_op_table *ops, vh_client *client,
                           const char *scope, uint64_t seed)
{
    vh_runtime *runtime = g_new(vh_runtime, 1);
    *runtime = (vh_runtime){
        model,
        ops,
        seed,
        .resources = vh_resources_new(),
        .kernels = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)vh_kernel_free),
        .plans = g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref,
                                       (GDestroyNotify)vh_plan_free),
    };
    vh_cells_init(&runtime->cells, model, client, scope);
    if (client)
        vh_choose_leaders(runtime);
    return runtime;
}

void vh_runtime_free(vh_runtime *runtime)
{
    if (!runtime)
        return;
    vh_timeline_free(runtime->timeline);
    g_hash_table_unref(runtime->plans);
    g_hash_table_unref(runtime->kernels);
    vh_resources_free(runtime->resources);
    vh_cells_clear(&runtime->cells);
    g_free(runtime);
}

const vh_op *vh_runtime_op(const vh_runtime *runtime, const vh_ir_node *node)
{
    const vh_op *op = vh_op_table_find(runtime->ops, node->op);
    return op && (op->compute || op->data) ? op : NULL;
}

vh_status vh_runtime_kernel(vh_runtime *runtime, const vh_ir_node *node, vh_kernel **out)
{
    *out = g_hash_table_lookup(runtime->kernels, node->def);
    if (*out)
        return VH_OK;
    const vh_op *op = vh_op_table_find(runtime->ops, node->op);
    if (!op)
        return vh_fail(VH_UNSUPPORTED, "the op is not supported");
    VH_TRY(vh_kernel_new(op, node->def, runtime->resources, out));
    g_hash_table_insert(runtime->kernels, (void *)node->def, *out);
    return VH_OK;
}

/* For the outputs of queues and iterators, which are fed past. */
static vh_dtype type_that_consumers_want(vh_runtime *runtime, vh_ir_output output)
{
    const vh_ir_graph *graph = runtime->model->graph;
    for (int id = output.node->id + 1; id < graph->node_count; id++) {
        const vh_ir_node *node = graph->nodes[id];
        for (int i = 0; i < node->input_count; i++) {
            vh_kernel *kernel;
            if (node->inputs[i].node == output.node && node->inputs[i].index == output.index &&
                vh_runtime_kernel(runtime, node, &kernel) == VH_OK)
                return vh_kernel_input_dtype(kernel, i);
        }
    }
    return VH_NO_DTYPE;
}

static vh_status declared_shape(const vh_runtime *runtime, const vh_ir_node *node, vh_shape *out)
{
    *out = (vh_shape){-1};
    const Vh__Tf__AttrValue *shape = vh_ir_attr(node, "shape", VH__TF__ATTR_VALUE__VALUE_SHAPE);
    if (!shape || !g_str_has_prefix(node->op, "Placeholder"))
        return VH_OK;
    VH_TRY(vh_pattern_from_proto(shape->shape, out));
    /* Before version 22, a Placeholder of unknown shape looked like a scalar. */
    const Vh__Tf__Versions *versions = runtime->model->meta->graph_def->versions;
    if (out->rank == 0 && vh_ir_is(node, "Placeholder") && runtime->model->file &&
        (!versions || versions->producer < 22))
        out->rank = -1;
    return VH_OK;
}

vh_status vh_runtime_describe(vh_runtime *runtime, vh_ir_output output, vh_port *port)
{
    VH_TRY(declared_shape(runtime, output.node, &port->shape));
    vh_kernel *kernel;
    if (vh_runtime_kernel(runtime, output.node, &kernel) != VH_OK) {
        port->dtype = type_that_consumers_want(runtime, output);
        return VH_OK;
    }
    if (output.index >= vh_kernel_output_count(kernel))
        return vh_fail(VH_NOT_FOUND, "node '%s' has no output %d", output.node->name, output.index);
    port->dtype = vh_kernel_output_dtype(kernel, output.index);
    return VH_OK;
}

static void append_outputs(GArray *key, const vh_ir_output *outputs, size_t count)
{
    int length = (int)count;
    g_array_append_val(key, length);
    for (size_t i = 0; i < count; i++)
        g_array_append_vals(key, (int[]){outputs[i].node->id, outputs[i].index}, 2);
}

static GBytes *key_of(const vh_plan_request *request)
{
    GArray *key = g_array_new(false, false, sizeof(int));
    append_outputs(key, request->feeds, request->feed_count);
    append_outputs(key, request->fetches, request->fetch_count);
    for (size_t i = 0; i < request->target_count; i++)
        g_array_append_vals(key, &request->targets[i]->id, 1);
    size_t size = key->len * sizeof(int);
    return g_bytes_new_take(g_array_free(key, false), size);
}

vh_status vh_runtime_plan(vh_runtime *runtime, const vh_plan_request *request, vh_plan **out)
{
    g_autoptr(GBytes) key = key_of(request);
    *out = g_hash_table_lookup(runtime->plans, key);
    if (!*out) {
        VH_TRY(vh_plan_new(runtime, request, out));
        if (g_hash_table_size(runtime->plans) >= MAX_KEPT_PLANS)
            g_hash_table_remove_all(runtime->plans);
        g_hash_table_insert(runtime->plans, g_steal_pointer(&key), *out);
    }
    (*out)->owners++;
    return VH_OK;
}
