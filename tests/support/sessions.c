#include "tests/support/sessions.h"

#include "varhold/server.h"
#include "worker/client/variable/handle.h"

int rig_setup(void **state)
{
    rig *r = *state = g_new(rig, 1);
    *r = (rig){make_scratch(), NULL, vh_graph_new(), {sizeof r->options}, NULL, op_bench_new()};
    g_autofree char *store = g_build_filename(r->folder, "store", NULL);
    char **shards;
    assert_ok(vh_store_shards(store, 2, &shards));
    vh_store_shards_free(shards);
    assert_ok(vh_client_open(store, NULL, &r->client));
    return 0;
}

static void drop_values(rig *r)
{
    for (size_t i = 0; i < G_N_ELEMENTS(r->values); i++)
        g_clear_pointer(&r->values[i], vh_tensor_free);
}

int rig_teardown(void **state)
{
    rig *r = *state;
    drop_values(r);
    end_session(r);
    assert_ok(vh_client_close(r->client));
    vh_graph_free(r->graph);
    op_bench_free(r->bench);
    remove_scratch(r->folder);
    g_free(r);
    return 0;
}

void add_node(rig *r, const char *name, const char *op, const char *inputs)
{
    g_auto(GStrv) names = g_strsplit(inputs, " ", 0);
    assert_ok(vh_graph_add_node(r->graph, name, op, (const char **)names, g_strv_length(names)));
}

void add_constant(rig *r, const char *name, const char *value)
{
    assert_ok(vh_graph_add_constant(r->graph, name, bench_tensor(r->bench, value)));
}

void add_variable(rig *r, const char *name, const char *value)
{
    assert_ok(vh_graph_add_variable(r->graph, name, bench_tensor(r->bench, value)));
}

void add_input(rig *r, const char *name, vh_dtype dtype, const vh_shape *shape)
{
    assert_ok(vh_graph_add_placeholder(r->graph, name, dtype, shape));
}

void add_resource(rig *r, const char *name, vh_dtype dtype, const vh_shape *shape,
                  const char *value)
{
    add_node(r, name, "VarHandleOp", "");
    assert_ok(vh_graph_set_type(r->graph, name, "dtype", dtype));
    assert_ok(vh_graph_set_shape(r->graph, name, "shape", shape));
    if (value)
        assert_ok(vh_client_create(r->client, &(vh_variable_spec){name},
                                   bench_tensor(r->bench, value), 0, NULL));
}

void add_read(rig *r, const char *name, const char *inputs, vh_dtype dtype)
{
    add_node(r, name, "ReadVariableOp", inputs);
    assert_ok(vh_graph_set_type(r->graph, name, "dtype", dtype));
}

vh_session *session_of(rig *r)
{
    if (!r->session)
        assert_ok(vh_session_open_graph(r->client, r->graph, &r->options, &r->session));
    return r->session;
}

void end_session(rig *r)
{
    g_clear_pointer(&r->session, vh_session_free);
}

void open_text_graph(rig *r, const char *text)
{
    g_autofree char *path = g_build_filename(r->folder, "graph.pbtxt", NULL);
    g_autofree char *quoted = g_strdelimit(g_strdup(text), "'", '"');
    assert_true(g_file_set_contents(path, quoted, -1, NULL));
    end_session(r);
    assert_ok(vh_session_open(r->client, path, &r->options, &r->session));
}

vh_status try_run(rig *r, const char *const *feeds, const char *fetches, const char *targets)
{
    g_autoptr(GArray) named = g_array_new(false, false, sizeof(vh_named_tensor));
    for (; feeds && *feeds; feeds += 2)
        g_array_append_vals(named, &(vh_named_tensor){feeds[0], bench_tensor(r->bench, feeds[1])},
                            1);
    g_auto(GStrv) fetch_names = g_strsplit(fetches, " ", G_N_ELEMENTS(r->values));
    g_auto(GStrv) target_names = g_strsplit(targets, " ", 0);
    drop_values(r);
    vh_run run = {(vh_named_tensor *)named->data, named->len,
                  (const char **)fetch_names,     g_strv_length(fetch_names),
                  (const char **)target_names,    g_strv_length(target_names)};
    return vh_session_run(session_of(r), &run, r->values);
}

const vh_tensor *stored_value(rig *r, const char *name)
{
    g_autoptr(vh_variable) variable = NULL;
    drop_values(r);
    assert_ok(vh_client_find(r->client, name, &variable));
    assert_ok(vh_variable_read(variable, &r->values[0]));
    return r->values[0];
}

size_t stored_count(rig *r)
{
    vh_variable_list list;
    assert_ok(vh_client_list(r->client, "", VH_WITH_HIDDEN, &list));
    size_t count = list.count;
    vh_variable_list_clear(&list);
    return count;
}
