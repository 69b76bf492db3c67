#include "worker/runtime/session/session.h"

#include "common/options.h"
#include "varhold/blas.h"
#include "worker/graph/builder.h"
#include "worker/kernels/op.h"
#include "worker/kernels/pool.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_session, vh_session_free)

void vh_session_free(vh_session *session)
{
    if (!session)
        return;
    vh_remote_free(session->remote);
    vh_runtime_free(session->initializers);
    vh_runtime_free(session->runtime);
    vh_checkpoint_free(session->checkpoint);
    g_hash_table_unref(session->ports);
    g_hash_table_unref(session->settings);
    g_hash_table_unref(session->initializing);
    vh_model_free(session->model);
    vh_op_table_free(session->ops);
    g_strfreev(session->workers);
    g_free(session->scope);
    g_free(session->start_problem);
    g_mutex_clear(&session->lock);
    g_free(session);
}

static vh_session *new_session(vh_client *client, const vh_session_options *options)
{
    vh_session *session = g_new(vh_session, 1);
    *session = (vh_session){
        .client = client,
        .scope = options->scope && *options->scope ? g_strdup(options->scope) : NULL,
        .workers = g_strdupv((char **)options->workers),
        .conflict = options->conflict,
        .read_only = options->read_only,
        .cancelled = options->interrupted,
        .context = options->context,
        .ops = vh_op_table_new(),
        .ports = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .settings = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)vh_tensor_free),
        .initializing = g_hash_table_new(NULL, NULL),
    };
    g_mutex_init(&session->lock);
    return session;
}

static vh_status open_session(vh_client *client, const char *path, const vh_graph *graph,
                              const vh_session_options *given, vh_session **out)
{
    VH_REQUIRE(out);
    *out = NULL;
    VH_REQUIRE(client && (path || graph));
    vh_session_options options;
    VH_TRY(vh_options_read(given, &options, sizeof options));
    VH_REQUIRE(options.conflict <= VH_REPLACE);
    VH_TRY(vh_pool_check());
    VH_TRY(vh_blas_check());

    g_autoptr(vh_session) session = new_session(client, &options);
    for (const char *const *plugin = options.plugins; plugin && *plugin; plugin++)
        VH_TRY(vh_op_table_load_plugin(session->ops, *plugin));
    if (path)
        VH_TRY(vh_model_load(path, options.tags, session->ops, &session->model));
    else
        VH_TRY(vh_model_from_graph(graph, session->ops, &session->model));
    session->runtime =
        vh_runtime_new(session->model, session->ops, client, session->scope, options.seed);
    session->runtime->cells.supply = vh_own_value;
    session->runtime->cells.context = session;
    if (session->workers && *session->workers)
        session->remote =
            vh_remote_new(session->runtime, session->ops, session->scope, session->workers);
    for (const char *const *setting = options.set; setting && *setting; setting++)
        VH_TRY(vh_context(vh_add_setting(session, *setting), "cannot set '%s'", *setting));
    *out = g_steal_pointer(&session);
    return VH_OK;
}

vh_status vh_session_open(vh_client *client, const char *path, const vh_session_options *options,
                          vh_session **out)
{
    return open_session(client, path, NULL, options, out);
}

vh_status vh_session_open_graph(vh_client *client, const vh_graph *graph,
                                const vh_session_options *options, vh_session **out)
{
    return open_session(client, NULL, graph, options, out);
}

static vh_status bind_for(vh_session *session, const vh_step_query *query, bool read_only)
{
    g_autoptr(GHashTable) needed = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) optional = g_hash_table_new(NULL, NULL);
    if (query)
        vh_plan_list_cells(query->plan, needed, optional);
    for (guint i = 0; query && i < query->variables->len; i++)
        if (query->variables->pdata[i])
            g_hash_table_add(needed,
                             vh_cell_at(&session->runtime->cells, query->variables->pdata[i], 0));
    vh_check_start(session, needed, optional);
    if (query && session->start_problem && vh_plan_uses_tables(query->plan))
        return vh_fail(VH_UNSUPPORTED, "%s", session->start_problem);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, optional);
    for (void *cell; g_hash_table_iter_next(&iterator, &cell, NULL);)
        g_hash_table_remove(needed, cell);
    VH_TRY(vh_bind(session, needed, read_only));
    VH_TRY(vh_start(session));
    session->binding = read_only ? VH_BOUND_READ_ONLY : VH_BOUND;
    return VH_OK;
}

vh_status vh_session_ready(vh_session *session, const vh_step_query *query, bool read_only)
{
    read_only |= session->read_only;
    if (query)
        VH_TRY(vh_plan_check_feeds(query->plan, (const vh_tensor *const *)query->values->pdata));
    if (session->binding == VH_BOUND || (read_only && session->binding == VH_BOUND_READ_ONLY))
        return VH_OK;
    return bind_for(session, query, read_only);
}

vh_status vh_session_bind(vh_session *session)
{
    VH_REQUIRE(session);
    VH_HOLD(session);
    return vh_session_ready(session, NULL, false);
}

static vh_status join_local_parts(vh_cells *cells, const vh_model_variable *variable,
                                  vh_tensor **out)
{
    if (variable->part_count > 1)
        VH_TRY(vh_tensor_new(variable->dtype, &variable->shape, out));
    for (int i = 0; i < variable->part_count; i++) {
        vh_cell *cell = vh_cell_at(cells, variable, i);
        VH_TRY(vh_cell_open(cells, cell));
        if (variable->part_count == 1)
            *out = vh_tensor_ref(cell->local);
        else
            VH_TRY(vh_tensor_paste(*out, variable->parts[i].box.start, cell->local));
    }
    return VH_OK;
}

static vh_status find_whole(vh_cells *cells, const vh_model_variable *variable, GPtrArray *handles)
{
    vh_cell *cell = vh_cell_at(cells, variable, 0);
    VH_TRY(vh_cell_open(cells, cell));
    vh_variable *whole = NULL;
    if (variable->part_count == 1)
        whole = vh_variable_ref(cell->handle);
    else
        VH_TRY(vh_client_find(cells->client, cell->name, &whole));
    g_ptr_array_add(handles, whole);
    return VH_OK;
}

/* Fetched variables are read after the step, at one cut. */
static vh_status read_variables(const vh_step_query *query, vh_tensor **values)
{
    vh_cells *cells = &query->session->runtime->cells;
    g_autoptr(GPtrArray) handles = g_ptr_array_new_with_free_func((GDestroyNotify)vh_variable_free);
    for (guint i = 0; i < query->variables->len; i++) {
        const vh_model_variable *variable = query->variables->pdata[i];
        if (variable && vh_cell_at(cells, variable, 0)->is_local)
            VH_TRY(join_local_parts(cells, variable, &values[i]));
        else if (variable)
            VH_TRY(find_whole(cells, variable, handles));
    }
    if (handles->len == 0)
        return VH_OK;
    g_autofree vh_read *reads = g_new0(vh_read, handles->len);
    for (guint i = 0; i < handles->len; i++)
        reads[i].variable = handles->pdata[i];
    VH_TRY(vh_client_read(cells->client, reads, handles->len, VH_EXACT));
    for (guint i = 0, next = 0; i < query->variables->len; i++)
        if (!values[i])
            values[i] = reads[next++].value;
    return VH_OK;
}

static vh_status run_plan(const vh_step_query *query, const vh_step *step, vh_tensor **values)
{
    const vh_tensor *const *feeds = (const vh_tensor *const *)query->values->pdata;
    if (!query->session->remote)
        return vh_plan_run(query->plan, step, feeds, values);
    vh_plan_request request = vh_step_query_request(query);
    return vh_remote_run(query->session->remote, &request, query->plan, step, feeds, values);
}

vh_status vh_step_query_run(const vh_step_query *query, const vh_step *step, vh_tensor **values)
{
    guint count = query->variables->len, computed = query->fetches->len;
    for (guint i = 0; i < count; i++)
        values[i] = NULL;
    vh_status status = run_plan(query, step, values);
    if (status == VH_OK && computed < count) {
        for (guint i = count; i-- > 0;)
            if (!query->variables->pdata[i])
                values[i] = g_steal_pointer(&values[--computed]);
        status = read_variables(query, values);
    }
    for (guint i = 0; status != VH_OK && i < count; i++)
        g_clear_pointer(&values[i], vh_tensor_free);
    /* Someone may have replaced, moved or deleted a variable. */
    if (status == VH_NOT_FOUND)
        query->session->binding = VH_UNBOUND;
    return status;
}

static vh_status plan_and_run(vh_step_query *query, const vh_named_tensor *feeds, size_t feed_count,
                              vh_tensor **values)
{
    vh_session *session = query->session;
    for (size_t i = 0; i < feed_count; i++)
        VH_TRY(vh_step_query_feed(query, feeds[i].name, feeds[i].value));
    if (query->signature)
        vh_step_query_run_signature(query);
    VH_TRY(vh_step_query_plan(query));
    VH_TRY(vh_session_ready(session, query, false));
    vh_step step = {++session->runs, .cancelled = session->cancelled, .context = session->context};
    vh_status status = vh_step_query_run(query, &step, values);
    const vh_cell *first;
    if (status != VH_NOT_FOUND || vh_plan_writes(query->plan, &first))
        return status;
    VH_TRY(vh_session_ready(session, query, false));
    return vh_step_query_run(query, &step, values);
}

vh_status vh_session_run(vh_session *session, const vh_run *run, vh_tensor **values)
{
    VH_REQUIRE(session && run && (values || run->fetch_count == 0));
    for (size_t i = 0; i < run->fetch_count; i++)
        values[i] = NULL;
    VH_REQUIRE((run->feeds || !run->feed_count) && (run->fetches || !run->fetch_count) &&
               (run->targets || !run->target_count));
    VH_HOLD(session);
    g_auto(vh_step_query) query = {0};
    VH_TRY(vh_step_query_init(&query, session, run->signature));
    for (size_t i = 0; i < run->fetch_count; i++)
        VH_TRY(vh_step_query_fetch(&query, run->fetches[i]));
    for (size_t i = 0; i < run->target_count; i++)
        VH_TRY(vh_step_query_target(&query, run->targets[i]));
    return plan_and_run(&query, run->feeds, run->feed_count, values);
}

vh_status vh_session_call(vh_session *session, const char *key, const vh_named_tensor *feeds,
                          size_t feed_count, vh_tensor **values)
{
    vh_signature_ports ports;
    VH_TRY(vh_session_signature(session, key, &ports));
    g_autofree const char **keys = g_new0(const char *, ports.output_count);
    for (size_t i = 0; i < ports.output_count; i++)
        keys[i] = ports.outputs[i].name;
    vh_run run = {feeds, feed_count, keys, ports.output_count, .signature = key};
    return vh_session_run(session, &run, values);
}

/* Outputs that are only to be run have no value, and are left out. */
static size_t copy_ports(const vh_model_port *ports, int count, vh_port *out)
{
    size_t kept = 0;
    for (const vh_model_port *port = ports; port < ports + count; port++)
        if (port->dtype)
            out[kept++] = (vh_port){port->key, port->tensor, port->dtype, port->shape};
    return kept;
}

vh_status vh_session_signature(vh_session *session, const char *key, vh_signature_ports *out)
{
    VH_REQUIRE(session && key && out);
    VH_HOLD(session);
    const vh_model_signature *signature;
    VH_TRY(vh_model_find_signature(session->model, key, &signature));
    vh_signature_ports *ports = g_hash_table_lookup(session->ports, signature);
    if (!ports) {
        ports = g_malloc(sizeof *ports +
                         (signature->input_count + signature->output_count) * sizeof(vh_port));
        vh_port *inputs = (vh_port *)(ports + 1), *outputs = inputs + signature->input_count;
        *ports = (vh_signature_ports){
            inputs, outputs, copy_ports(signature->inputs, signature->input_count, inputs),
            copy_ports(signature->outputs, signature->output_count, outputs)};
        g_hash_table_insert(session->ports, (void *)signature, ports);
    }
    *out = *ports;
    return VH_OK;
}

vh_status vh_session_describe(vh_session *session, const char *tensor, vh_dtype *dtype,
                              vh_shape *shape)
{
    VH_REQUIRE(session && tensor && dtype && shape);
    VH_HOLD(session);
    vh_ir_output output;
    vh_port port;
    VH_TRY(vh_ir_find_output(session->model->graph, tensor, &output));
    VH_TRY(vh_runtime_describe(session->runtime, output, &port));
    *dtype = port.dtype;
    *shape = port.shape;
    return VH_OK;
}
