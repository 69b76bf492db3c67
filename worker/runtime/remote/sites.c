#include "worker/runtime/remote/sites.h"

#include "worker/graph/node_def.h"
#include "worker/graph/order.h"
#include "worker/kernels/op.h"
#include "worker/runtime/role.h"

#define UNPLACED (-1)
#define CONTESTED (-2)

/* Nodes that must share a process make a group, which its root describes. */
typedef struct {
    int parent;
    int peer;   /* VH_HOME, a worker or UNPLACED. */
    int wanted; /* Where its users are: one peer, UNPLACED or CONTESTED. */
    bool writes;

    /* Of this node itself. */
    bool is_ref;
    bool names_object; /* Its string is an old kind of handle, such as a Stack's. */
} group;

typedef struct {
    vh_sites *sites;
    vh_site *of;
    GPtrArray *nodes; /* Those that are needed, in the graph's order. */
    group *groups;    /* By a node's id. */
} chooser;

#define EACH_NODE(node, c)                                                                \
    for (const vh_ir_node **node##_at = (const vh_ir_node **)(c)->nodes->pdata, *node;    \
         (guint)(node##_at - (const vh_ir_node **)(c)->nodes->pdata) < (c)->nodes->len && \
         (node = *node##_at);                                                             \
         node##_at++)

vh_ir_output vh_edge_output(const vh_ir_node *node, int edge)
{
    return edge < node->input_count ? node->inputs[edge]
                                    : (vh_ir_output){vh_ir_edge(node, edge), -1};
}

bool vh_sites_is_fed(const vh_sites *sites, vh_ir_output output)
{
    if (output.index < 0 && g_str_has_prefix(output.node->op, "Placeholder"))
        output.index = 0;
    return g_hash_table_contains(sites->feeds, vh_output_key(output));
}

vh_dtype vh_sites_dtype(const vh_sites *sites, vh_ir_output output)
{
    vh_port port = {0};
    if (output.index < 0 || vh_runtime_describe(sites->runtime, output, &port) != VH_OK)
        return VH_NO_DTYPE;
    return port.dtype;
}

void vh_sites_clear(vh_sites *sites)
{
    g_clear_pointer(&sites->of, g_free);
    g_clear_pointer(&sites->feeds, g_hash_table_unref);
}

/* The node that an edge comes from, or NULL if it is fed. */
static const vh_ir_node *source_of(const chooser *c, const vh_ir_node *node, int edge)
{
    vh_ir_output output = vh_edge_output(node, edge);
    return vh_sites_is_fed(c->sites, output) ? NULL : output.node;
}

static const vh_behaviour *behaviour_of(const chooser *c, const vh_ir_node *node)
{
    static const vh_behaviour kernel = {VH_ROLE_KERNEL};
    const vh_behaviour *behaviour = vh_behaviour_of(vh_runtime_op(c->sites->runtime, node));
    return behaviour ? behaviour : &kernel;
}

static void need(chooser *c, vh_ir_output output)
{
    vh_site *site = &c->of[output.node->id];
    if (!site->is_needed && !vh_sites_is_fed(c->sites, output)) {
        site->is_needed = true;
        g_ptr_array_add(c->nodes, (void *)output.node);
    }
}

static void find_needed(chooser *c)
{
    const vh_plan_request *request = c->sites->request;
    for (size_t i = 0; i < request->fetch_count; i++)
        need(c, request->fetches[i]);
    for (size_t i = 0; i < request->target_count; i++)
        need(c, (vh_ir_output){request->targets[i], -1});
    for (guint next = 0; next < c->nodes->len; next++)
        for (int i = 0; i < vh_ir_edge_count(c->nodes->pdata[next]); i++)
            need(c, vh_edge_output(c->nodes->pdata[next], i));

    const vh_ir_graph *graph = c->sites->runtime->model->graph;
    g_ptr_array_set_size(c->nodes, 0);
    for (int id = 0; id < graph->node_count; id++)
        if (c->of[id].is_needed)
            g_ptr_array_add(c->nodes, graph->nodes[id]);
}

static group *group_of(const chooser *c, const vh_ir_node *node)
{
    int id = node->id;
    while (c->groups[id].parent != id)
        id = c->groups[id].parent = c->groups[c->groups[id].parent].parent;
    return &c->groups[id];
}

/* The session wins over a worker, and else the earlier node's device. */
static void join(chooser *c, const vh_ir_node *earlier, const vh_ir_node *later)
{
    group *root = group_of(c, earlier), *other = group_of(c, later);
    if (root->peer == UNPLACED || other->peer == VH_HOME)
        root->peer = other->peer;
    root->writes |= other->writes;
    other->parent = root->parent;
}

/* Any job but the workers' is left to the session. A task that the cluster lacks wraps round. */
static int peer_of_device(const char *device, int worker_count)
{
    g_auto(GStrv) fields = g_strsplit(device, "/", -1);
    bool is_worker = false;
    guint64 task = 0;
    for (char **field = fields; *field; field++) {
        is_worker |= strcmp(*field, "job:worker") == 0;
        if (g_str_has_prefix(*field, "task:"))
            task = g_ascii_strtoull(*field + strlen("task:"), NULL, 10);
    }
    return is_worker ? 1 + (int)(task % worker_count) : UNPLACED;
}

/* Whether `test` holds for the node or for one in its bodies. */
static bool holds(const chooser *c, const vh_ir_node *node, bool (*test)(const vh_behaviour *))
{
    for (int i = 0; i < node->body_count; i++)
        for (int j = 0; j < node->bodies[i]->node_count; j++)
            if (holds(c, node->bodies[i]->nodes[j], test))
                return true;
    return test(behaviour_of(c, node));
}

static bool is_write(const vh_behaviour *behaviour)
{
    return behaviour->role == VH_ROLE_WRITE ||
           (behaviour->role == VH_ROLE_VIA_KERNEL && behaviour->rule);
}

static bool is_variable(const vh_behaviour *behaviour)
{
    return behaviour->role == VH_ROLE_VARIABLE;
}

static bool floats(const chooser *c, const vh_ir_node *node)
{
    if (node->control_count > 0 || node->input_count > 1)
        return false;
    if (node->input_count == 0)
        return vh_ir_is(node, "Const") || (node->variable && c->sites->shares_variables);
    const vh_ir_node *source = source_of(c, node, 0);
    return source && c->of[source->id].floats &&
           (vh_ir_is(node, "Identity") || vh_ir_is(node, "ReadVariableOp"));
}

/* A loop's Enter, Merge, Switch and Exit add up to 0, and so do a conditional's Switch and Merge.
 */
static int depth_of(const chooser *c, const vh_ir_node *node)
{
    vh_role role = behaviour_of(c, node)->role;
    int depth = 0;
    for (int i = 0; i < (role == VH_ROLE_SWITCH ? 1 : vh_ir_edge_count(node)); i++) {
        const vh_ir_node *source = source_of(c, node, i);
        if (source && source->id < node->id && !vh_ir_is_next_iteration(source))
            depth = MAX(depth, c->of[source->id].depth);
    }
    depth += (role == VH_ROLE_SWITCH) + 2 * (role == VH_ROLE_ENTER);
    depth -= (role == VH_ROLE_MERGE) + 2 * (role == VH_ROLE_EXIT);
    return MAX(depth, 0);
}

static bool names_object(const chooser *c, const vh_ir_node *node, const vh_ir_node *first)
{
    if (strstr(vh_runtime_op(c->sites->runtime, node)->arguments, "-> handle:string"))
        return true;
    return first && c->groups[first->id].names_object &&
           vh_sites_dtype(c->sites, (vh_ir_output){node, 0}) == VH_STRING;
}

static void describe(chooser *c, const vh_ir_node *node)
{
    vh_site *site = &c->of[node->id];
    site->floats = floats(c, node);
    site->depth = depth_of(c, node);

    const vh_ir_node *first = node->input_count ? source_of(c, node, 0) : NULL;
    bool keeps_ref = behaviour_of(c, node)->passes_refs || g_str_has_suffix(node->op, "Identity");
    group *own = &c->groups[node->id];
    *own = (group){node->id,
                   peer_of_device(node->device, c->sites->worker_count),
                   UNPLACED,
                   holds(c, node, is_write),
                   keeps_ref && (node->variable || (first && c->groups[first->id].is_ref)),
                   names_object(c, node, first)};
    if (vh_node_stays_home(node) || (!c->sites->shares_variables && holds(c, node, is_variable)))
        own->peer = VH_HOME;
}

/* Only a value that is sure to be computed, once, can go to another process. */
static bool can_cross(const chooser *c, vh_ir_output output, const vh_ir_node *user)
{
    if (c->of[output.node->id].depth > 0 || vh_ir_is_next_iteration(output.node))
        return false;
    if (output.index >= 0 && c->groups[output.node->id].names_object)
        return false;
    if (output.index >= 0 && c->groups[output.node->id].is_ref && user &&
        (behaviour_of(c, user)->passes_refs || c->groups[user->id].is_ref))
        return false;
    return !vh_dtype_is(vh_sites_dtype(c->sites, output), VH_KIND_OBJECT);
}

static void form_groups(chooser *c)
{
    EACH_NODE(node, c)
    {
        for (int i = 0; i < vh_ir_edge_count(node); i++) {
            const vh_ir_node *source = source_of(c, node, i);
            if (source && !c->of[source->id].floats && !can_cross(c, vh_edge_output(node, i), node))
                join(c, source, node);
        }
    }
    const vh_plan_request *request = c->sites->request;
    for (size_t i = 0; i < request->fetch_count; i++) {
        vh_ir_output fetch = request->fetches[i];
        if (!vh_sites_is_fed(c->sites, fetch) && !can_cross(c, fetch, NULL))
            group_of(c, fetch.node)->peer = VH_HOME;
    }
}

/* A loop runs as a whole, so each of its nodes comes after a write if any of them does. */
static bool spread_lateness(chooser *c)
{
    bool changed = false;
    EACH_NODE(node, c)
    {
        vh_site *site = &c->of[node->id];
        group *own = group_of(c, node);
        bool is_late = holds(c, node, is_write) || (site->depth > 0 && own->writes);
        for (int i = 0; i < vh_ir_edge_count(node); i++)
            is_late |= source_of(c, node, i) && c->of[source_of(c, node, i)->id].is_late;
        if (is_late && !site->is_late) {
            site->is_late = changed = true;
            own->writes |= site->depth > 0;
            own->peer = VH_HOME;
        }
    }
    return changed;
}

static void want(group *wanted, int peer)
{
    wanted->wanted = wanted->wanted == UNPLACED || wanted->wanted == peer ? peer : CONTESTED;
}

/* What has no worker of its own goes where all its users are, and else stays with the session. */
static void settle(chooser *c)
{
    for (guint i = c->nodes->len; i-- > 0;) {
        const vh_ir_node *node = c->nodes->pdata[i];
        group *own = group_of(c, node);
        const vh_op *op = vh_runtime_op(c->sites->runtime, node);
        bool has_state = op->compute && op->flags & VH_OP_STATEFUL;
        if (own->peer == UNPLACED)
            own->peer = has_state ? VH_HOME : MAX(own->wanted, VH_HOME);
        c->of[node->id].peer = own->peer;
        for (int edge = 0; edge < vh_ir_edge_count(node); edge++)
            if (source_of(c, node, edge))
                want(group_of(c, source_of(c, node, edge)), own->peer);
    }
}

static int stage_after_inputs(const chooser *c, const vh_ir_node *node)
{
    int stage = 0, peer = c->of[node->id].peer;
    for (int i = 0; i < vh_ir_edge_count(node); i++) {
        const vh_ir_node *source = source_of(c, node, i);
        const vh_site *from = source ? &c->of[source->id] : &(vh_site){.peer = VH_HOME};
        if (!from->floats)
            stage = MAX(stage, from->stage + (from->peer != peer));
    }
    return stage;
}

/* A loop starts only once all its inputs have come, so the Enters of a frame share a stage. */
static int raise_frame(GHashTable *frames, const vh_ir_node *enter, int stage)
{
    const Vh__Tf__AttrValue *name = vh_ir_attr(enter, "frame_name", VH_ATTR(S));
    GBytes *key = g_bytes_new_static(name->s.data, name->s.len);
    stage = MAX(stage, GPOINTER_TO_INT(g_hash_table_lookup(frames, key)));
    g_hash_table_insert(frames, key, GINT_TO_POINTER(stage));
    return stage;
}

static vh_status find_stages(chooser *c)
{
    g_autoptr(GHashTable) frames =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    for (guint round = 0;; round++) {
        const vh_ir_node *raised = NULL;
        EACH_NODE(node, c)
        {
            int stage = c->of[node->id].floats ? 0 : stage_after_inputs(c, node);
            if (behaviour_of(c, node)->role == VH_ROLE_ENTER)
                stage = raise_frame(frames, node, stage);
            if (stage > c->of[node->id].stage)
                raised = node;
            c->of[node->id].stage = stage;
        }
        if (!raised)
            return VH_OK;
        VH_CHECK(round <= 4 * (g_hash_table_size(frames) + 1),
                 "node '%s' waits for a loop that waits for it, on another device", raised->name);
    }
}

vh_status vh_sites_choose(vh_sites *sites)
{
    int count = sites->runtime->model->graph->node_count;
    sites->of = g_new0(vh_site, count);
    sites->feeds = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < sites->request->feed_count; i++)
        g_hash_table_add(sites->feeds, vh_output_key(sites->request->feeds[i]));

    g_autoptr(GPtrArray) nodes = g_ptr_array_sized_new(64);
    g_autofree group *groups = g_new0(group, count);
    chooser c = {sites, sites->of, nodes, groups};
    find_needed(&c);
    EACH_NODE(node, &c)
    describe(&c, node);
    form_groups(&c);
    while (spread_lateness(&c))
        continue;
    settle(&c);
    return find_stages(&c);
}
