/* From the names that users give to the graph's outputs and nodes. */
#include "worker/kernels/op.h"
#include "worker/runtime/session/session.h"

vh_status vh_step_query_init(vh_step_query *query, vh_session *session, const char *signature)
{
    *query = (vh_step_query){
        .session = session,
        .feeds = g_array_new(false, false, sizeof(vh_ir_output)),
        .fetches = g_array_new(false, false, sizeof(vh_ir_output)),
        .targets = g_ptr_array_new(),
        .values = g_ptr_array_new(),
        .defaults = g_ptr_array_new_with_free_func((GDestroyNotify)vh_tensor_free),
        .variables = g_ptr_array_new(),
    };
    return signature ? vh_model_find_signature(session->model, signature, &query->signature)
                     : VH_OK;
}

void vh_step_query_clear(vh_step_query *query)
{
    if (!query->session)
        return;
    g_array_unref(query->feeds);
    g_array_unref(query->fetches);
    g_ptr_array_unref(query->targets);
    g_ptr_array_unref(query->values);
    g_ptr_array_unref(query->defaults);
    g_ptr_array_unref(query->variables);
    vh_plan_free(query->plan);
}

static const vh_model_port *find_port(const vh_model_port *ports, int count, const char *key)
{
    for (int i = 0; i < count; i++)
        if (strcmp(ports[i].key, key) == 0)
            return &ports[i];
    return NULL;
}

static vh_status fail_no_port(const vh_model_signature *signature, const char *side,
                              const vh_model_port *ports, int count, const char *key)
{
    g_autoptr(GString) keys = g_string_new(count ? "" : "none");
    for (int i = 0; i < count; i++)
        g_string_append_printf(keys, "%s%s", i ? ", " : "", ports[i].key);
    return vh_fail(VH_NOT_FOUND, "signature '%s' has no %s '%s'; it has %s", signature->key, side,
                   key, keys->str);
}

vh_status vh_step_query_feed(vh_step_query *query, const char *name, const vh_tensor *value)
{
    VH_REQUIRE(name);
    const vh_model_signature *signature = query->signature;
    const vh_model_port *port =
        signature ? find_port(signature->inputs, signature->input_count, name) : NULL;
    vh_ir_output output = port ? port->output : (vh_ir_output){0};
    vh_status status =
        port ? VH_OK : vh_ir_find_output(query->session->model->graph, name, &output);
    if (status != VH_OK && signature)
        return fail_no_port(signature, "input", signature->inputs, signature->input_count, name);
    VH_TRY(vh_context(status, "cannot feed"));
    g_array_append_val(query->feeds, output);
    g_ptr_array_add(query->values, (void *)value);
    return VH_OK;
}

/* A node's name wins over a variable's, as in TensorFlow, unless the node is a variable too. */
static const vh_model_variable *variable_to_fetch(const vh_model *model, const char *name,
                                                  vh_ir_output output)
{
    if (output.node && (!output.node->variable || output.index != 0))
        return NULL;
    const vh_model_variable *named = vh_model_find_variable(model, name);
    if (!output.node || (named && strcmp(named->name, name) == 0))
        return named;
    return output.node->variable->is_partitioned ? NULL : output.node->variable;
}

vh_status vh_step_query_fetch(vh_step_query *query, const char *name)
{
    VH_REQUIRE(name);
    const vh_model *model = query->session->model;
    const vh_model_signature *signature = query->signature;
    const vh_model_port *port =
        signature ? find_port(signature->outputs, signature->output_count, name) : NULL;
    vh_ir_output output = {0};
    const vh_model_variable *variable = NULL;
    if (port) {
        output = port->output;
    } else {
        if (vh_ir_find_output(model->graph, name, &output) != VH_OK)
            output.node = NULL;
        variable = variable_to_fetch(model, name, output);
    }
    if (!variable && !output.node && signature)
        return fail_no_port(signature, "output", signature->outputs, signature->output_count, name);
    if (!variable && !output.node)
        return vh_fail(VH_NOT_FOUND, "cannot fetch '%s': the model has no such node or variable",
                       name);
    if (!variable)
        g_array_append_val(query->fetches, output);
    g_ptr_array_add(query->variables, (void *)variable);
    return VH_OK;
}

vh_status vh_step_query_target(vh_step_query *query, const char *name)
{
    VH_REQUIRE(name);
    vh_ir_output output;
    VH_TRY(
        vh_context(vh_ir_find_output(query->session->model->graph, name + (*name == '^'), &output),
                   "cannot run the target"));
    g_ptr_array_add(query->targets, (void *)output.node);
    return VH_OK;
}

static bool is_fed(const vh_step_query *query, vh_ir_output output)
{
    for (guint i = 0; i < query->feeds->len; i++) {
        vh_ir_output feed = g_array_index(query->feeds, vh_ir_output, i);
        if (feed.node == output.node && feed.index == output.index)
            return true;
    }
    return false;
}

void vh_step_query_run_signature(vh_step_query *query)
{
    for (int i = 0; i < query->signature->output_count; i++) {
        vh_ir_output output = query->signature->outputs[i].output;
        if (!is_fed(query, output))
            g_ptr_array_add(query->targets, (void *)output.node);
    }
}

vh_plan_request vh_step_query_request(const vh_step_query *query)
{
    return (vh_plan_request){
        (const vh_ir_output *)query->feeds->data,
        (const vh_ir_output *)query->fetches->data,
        (const vh_ir_node *const *)query->targets->pdata,
        query->feeds->len,
        query->fetches->len,
        query->targets->len,
    };
}

vh_status vh_step_query_plan(vh_step_query *query)
{
    const vh_model_signature *signature = query->signature;
    g_autoptr(GString) unfed = g_string_new("");
    for (int i = 0; signature && i < signature->input_count; i++) {
        const vh_model_port *port = &signature->inputs[i];
        if (is_fed(query, port->output))
            continue;
        if (!port->default_value) {
            if (vh_ir_is(port->output.node, "Placeholder"))
                g_string_append_printf(unfed, "%s%s", unfed->len ? ", " : "", port->key);
            continue;
        }
        vh_tensor *value;
        VH_TRY(vh_tensor_from_proto(port->default_value, &value));
        g_ptr_array_add(query->defaults, value);
        VH_TRY(vh_step_query_feed(query, port->key, value));
    }
    vh_plan_request request = vh_step_query_request(query);
    vh_status status = vh_runtime_plan(query->session->runtime, &request, &query->plan);
    if (status == VH_INVALID_ARGUMENT && signature && unfed->len > 0)
        vh_prefix_error("signature '%s' was not given %s", signature->key, unfed->str);
    return status;
}
