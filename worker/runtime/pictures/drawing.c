/* A step's plan in Graphviz's DOT language: what really runs, after rewriting, and where. */
#include "common/printable.h"
#include "varhold/pictures.h"
#include "worker/kernels/op.h"
#include "worker/runtime/remote/sites.h"
#include "worker/runtime/session/session.h"
#include "worker/runtime/task.h"

#define MAX_WORKERS 4096
#define MAX_LABEL_BYTES 128
#define EDGE_KEY_STEP                                                              \
    0x19e3779b1U     /* Above any number, and odd, since GLib hashes the low half. \
                      */
#define SERVERS (-1) /* Beside the peers, which are the session and then its workers. */

/* A task or a variable. */
typedef struct {
    int number, place;
} shape;

typedef struct {
    const vh_sites *sites;
    GHashTable *shapes; /* By task or variable. */
    GString **boxes;    /* By place, plus 1. */
    GHashTable *drawn_edges;
    GString *edges;
} drawing;

/* In a quoted label, a backslash starts an escape and an ampersand an entity. */
static void append_text(GString *out, const char *text)
{
    char printable[MAX_LABEL_BYTES];
    vh_printable_copy(text, printable, sizeof printable);
    for (const char *c = printable; *c; c++) {
        if (*c == '"' || *c == '\\')
            g_string_append_c(out, '\\');
        g_string_append_c(out, *c);
        if (*c == '&')
            g_string_append(out, "amp;");
    }
}

static const shape *add_shape(drawing *d, const void *key, int place, const char *title,
                              const char *subtitle, const char *style)
{
    shape *added = g_new(shape, 1);
    *added = (shape){(int)g_hash_table_size(d->shapes), place};
    g_hash_table_insert(d->shapes, (void *)key, added);
    GString **box = &d->boxes[place + 1];
    *box = *box ? *box : g_string_new(NULL);
    g_string_append_printf(*box, "    n%d [label=\"", added->number);
    append_text(*box, title);
    g_string_append(*box, "\\n");
    append_text(*box, subtitle);
    g_string_append_printf(*box, "\"%s];\n", style);
    return added;
}

static const shape *variable_shape(drawing *d, const vh_model_variable *variable)
{
    const shape *known = g_hash_table_lookup(d->shapes, variable);
    if (known)
        return known;
    g_autofree char *type = g_strdup_printf(
        variable->part_count > 1 ? "%s %s in %d parts" : "%s %s", vh_dtype_name(variable->dtype),
        vh_shape_format(&variable->shape).text, variable->part_count);
    return add_shape(d, variable, SERVERS, variable->name, type, ", shape=cylinder");
}

/* Nodes inside an If, Case or While are named after it, and run where it does. */
static const vh_ir_node *outermost(const vh_ir_graph *graph, const vh_ir_node *node)
{
    g_autofree char *name = g_strdup(node->name);
    const vh_ir_node *found = vh_ir_find_node(graph, name);
    for (char *slash; !found && (slash = strrchr(name, '/'));) {
        *slash = '\0';
        found = vh_ir_find_node(graph, name);
    }
    return found;
}

static int place_of(const drawing *d, const vh_task *task)
{
    if (task->role == VH_ROLE_WRITE || task->role == VH_ROLE_GATHER)
        return SERVERS;
    const vh_ir_node *node = outermost(d->sites->runtime->model->graph, task->node);
    bool is_placed = node && d->sites->of && task->role != VH_ROLE_FEED;
    const vh_site *site = is_placed ? &d->sites->of[node->id] : NULL;
    return site && site->is_needed && !site->floats ? site->peer : VH_HOME;
}

/* Constants would be clutter, and a plain read is an edge from its variable. */
static bool is_drawn(const vh_task *task)
{
    if (task->role == VH_ROLE_READ)
        return !vh_task_cell(task, 0);
    return task->role == VH_ROLE_WRITE ||
           (task->node && task->role != VH_ROLE_CONSTANT && !task->cell);
}

static const shape *shape_of_source(drawing *d, const vh_task *task)
{
    if (is_drawn(task))
        return g_hash_table_lookup(d->shapes, task);
    const vh_cell *cell = task->role == VH_ROLE_READ ? vh_task_cell(task, 0) : task->cell;
    return cell ? variable_shape(d, cell->variable) : NULL;
}

/* An arrow that points back keeps a variable above both its readers and its writers. */
static void add_edge(drawing *d, const shape *from, const shape *to, bool points_back)
{
    if (!from)
        return;
    size_t key = (size_t)from->number * EDGE_KEY_STEP + to->number;
    if (g_hash_table_add(d->drawn_edges, GSIZE_TO_POINTER(key)))
        g_string_append_printf(d->edges, "  n%d -> n%d [dir=%s%s];\n", from->number, to->number,
                               points_back ? "back" : "forward",
                               from->place == to->place ? "" : ", color=\"#d55e00\", penwidth=2");
}

static void add_edges(drawing *d, const vh_task *task)
{
    const shape *own = g_hash_table_lookup(d->shapes, task);
    int written = task->role == VH_ROLE_WRITE ? task->behaviour->variable_count : 0;
    for (int i = 0; i < task->input_count; i++)
        add_edge(d, shape_of_source(d, task->inputs[i].task), own, i < written);
}

static void add_task(drawing *d, const vh_task *task)
{
    bool is_feed = task->role == VH_ROLE_FEED;
    const char *op = task->program ? "fused update" : task->node->op;
    add_shape(d, task, place_of(d, task), task->node->name, is_feed ? "feed" : op,
              is_feed ? ", shape=invhouse" : "");
}

/* Frees `box`. */
static void append_box(GString *out, int place, GString *box)
{
    g_string_append_printf(out, "  subgraph cluster_%d {\n    label=\"", place + 1);
    if (place > VH_HOME)
        g_string_append_printf(out, "worker %d", place - 1);
    else
        g_string_append(out, place == SERVERS ? "servers" : "session");
    g_string_append_printf(out, "\"; style=filled; color=gray; fillcolor=\"%s\";\n%s  }\n",
                           place == SERVERS   ? "#fdf0d5"
                           : place == VH_HOME ? "#e3eefa"
                                              : "#e2f4e6",
                           box->str);
    g_string_free(box, true);
}

static char *draw_plan(const vh_plan *plan, const vh_sites *sites)
{
    g_autoptr(GHashTable) shapes = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GHashTable) drawn_edges = g_hash_table_new(NULL, NULL);
    g_autoptr(GString) edges = g_string_new(NULL);
    g_autofree GString **boxes = g_new0(GString *, sites->worker_count + 2);
    drawing d = {sites, shapes, boxes, drawn_edges, edges};
    VH_EACH_TASK (task, plan->tasks) {
        if (is_drawn(task) && (task->role != VH_ROLE_FEED || task->edge_count > 0) &&
            (task->input_count > 0 || task->output_count > 0))
            add_task(&d, task);
    }
    VH_EACH_TASK (task, plan->tasks) {
        if (g_hash_table_contains(shapes, task))
            add_edges(&d, task);
    }
    for (int i = 0; i < plan->sink->input_count; i++)
        shape_of_source(&d, plan->sink->inputs[i].task);
    GString *out = g_string_new(
        "digraph step {\n"
        "  graph [fontname=Helvetica, newrank=true];\n"
        "  node [fontname=Helvetica, fontsize=10, shape=box, style=filled, fillcolor=white];\n");
    for (int place = SERVERS; place <= sites->worker_count; place++) {
        if (boxes[place + 1])
            append_box(out, place, boxes[place + 1]);
    }
    g_string_append_printf(out, "%s}\n", edges->str);
    return g_string_free(out, false);
}

static vh_status feed_all(vh_step_query *query, const vh_run *run)
{
    const vh_ir_graph *graph = query->session->model->graph;
    g_autofree bool *is_fed = g_new0(bool, graph->node_count);
    for (size_t i = 0; i < run->feed_count; i++) {
        VH_TRY(vh_step_query_feed(query, run->feeds[i].name, NULL));
        is_fed[g_array_index(query->feeds, vh_ir_output, i).node->id] = true;
    }
    for (int i = 0; i < graph->node_count; i++) {
        if (is_fed[i] || !vh_ir_is(graph->nodes[i], "Placeholder"))
            continue;
        g_array_append_vals(query->feeds, &(vh_ir_output){graph->nodes[i]}, 1);
        g_ptr_array_add(query->values, NULL);
    }
    return VH_OK;
}

/* The nodes that a placeholder reaches and nothing uses. So savers and initializers stay out. */
static vh_status target_ends(vh_step_query *query)
{
    const vh_ir_graph *graph = query->session->model->graph;
    g_autofree bool *is_reached = g_new0(bool, graph->node_count);
    g_autofree bool *is_used = g_new0(bool, graph->node_count);
    for (int i = 0; i < graph->node_count; i++) {
        const vh_ir_node *node = graph->nodes[i];
        is_reached[i] = vh_ir_is(node, "Placeholder");
        for (int edge = 0; edge < node->input_count + node->control_count; edge++) {
            int source = vh_edge_output(node, edge).node->id;
            is_reached[i] |= is_reached[source];
            is_used[source] = true;
        }
    }
    for (int i = 0; i < graph->node_count; i++) {
        if (is_reached[i] && !is_used[i])
            g_ptr_array_add(query->targets, graph->nodes[i]);
    }
    VH_CHECK(query->targets->len > 0, "the model has no inputs, so give a target or a fetch");
    return VH_OK;
}

/* As fetches, since a read whose value no one takes is not planned. */
static vh_status fetch_outputs(vh_step_query *query)
{
    for (int i = 0; i < query->signature->output_count; i++) {
        if (query->signature->outputs[i].dtype)
            VH_TRY(vh_step_query_fetch(query, query->signature->outputs[i].key));
    }
    vh_step_query_run_signature(query);
    return VH_OK;
}

static vh_status plan_run(vh_step_query *query, vh_session *session, const vh_run *run)
{
    const char *signature = run->signature;
    bool is_unnamed = !signature && run->fetch_count + run->target_count == 0;
    if (is_unnamed && session->model->signature_count > 0)
        signature = session->model->signatures[0].key;
    VH_TRY(vh_step_query_init(query, session, signature));
    VH_TRY(feed_all(query, run));
    for (size_t i = 0; i < run->fetch_count; i++)
        VH_TRY(vh_step_query_fetch(query, run->fetches[i]));
    for (size_t i = 0; i < run->target_count; i++)
        VH_TRY(vh_step_query_target(query, run->targets[i]));
    if (query->signature || is_unnamed)
        VH_TRY(query->signature ? fetch_outputs(query) : target_ends(query));
    return vh_step_query_plan(query);
}

vh_status vh_session_draw(vh_session *session, const vh_run *run, int workers, char **dot)
{
    VH_REQUIRE(dot);
    *dot = NULL;
    VH_REQUIRE(session && run && (run->feeds || !run->feed_count) &&
               (run->fetches || !run->fetch_count) && (run->targets || !run->target_count));
    VH_CHECK(workers >= 0 && workers <= MAX_WORKERS, "a drawing has from 0 to %d workers",
             MAX_WORKERS);
    VH_HOLD(session);
    g_auto(vh_step_query) query = {0};
    VH_TRY(plan_run(&query, session, run));
    vh_plan_request request = vh_step_query_request(&query);
    g_auto(vh_sites) sites = {session->runtime, &request, workers, .shares_variables = true};
    if (workers > 0)
        VH_TRY(vh_sites_choose(&sites));
    *dot = draw_plan(query.plan, &sites);
    return VH_OK;
}
