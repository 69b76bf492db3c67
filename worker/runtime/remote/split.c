#include "worker/runtime/remote/split.h"

#include "worker/graph/node_def.h"
#include "worker/graph/order.h"

/* A send or a receive, with the stage of the node that it carries. */
typedef struct {
    uint32_t place;
    int stage;
    bool is_receive;
} hop;

/* A part being written. Its tables hold a place among `nodes`, plus 1. */
typedef struct {
    int peer;
    GPtrArray *nodes;
    GHashTable *copies, *fed; /* By the model's node. */
    GHashTable *received;     /* By vh_output_key(). */
    GArray *hops, *targets;
    GQueue unwired; /* Places of copies that still lack their edges. */
} draft;

typedef struct {
    const vh_sites *sites;
    vh_arena *arena;
    draft *drafts; /* By peer. */
    uint32_t channel_count, gate;
} splitter;

static Vh__Remote__Node *node_at(const draft *d, uint32_t place)
{
    return d->nodes->pdata[place];
}

static uint32_t add(splitter *s, draft *d, Vh__Remote__Node__Kind kind, const vh_ir_node *original)
{
    Vh__Remote__Node *node = vh_proto_new(s->arena, &vh__remote__node__descriptor);
    node->kind = kind;
    node->original = original ? original->id : 0;
    g_ptr_array_add(d->nodes, node);
    return d->nodes->len - 1;
}

static bool look_up(GHashTable *table, const void *key, uint32_t *place)
{
    *place = GPOINTER_TO_UINT(g_hash_table_lookup(table, key)) - 1;
    return *place != UINT32_MAX;
}

static uint32_t remember(GHashTable *table, const void *key, uint32_t place)
{
    g_hash_table_insert(table, (void *)key, GUINT_TO_POINTER(place + 1));
    return place;
}

static uint32_t copy_of(splitter *s, draft *d, const vh_ir_node *node)
{
    uint32_t place;
    if (look_up(d->copies, node, &place))
        return place;
    place = remember(d->copies, node, add(s, d, VH_PART_NODE(COPY), node));
    g_queue_push_tail(&d->unwired, GUINT_TO_POINTER(place));
    return place;
}

/* The node of the process that has `output`. */
static uint32_t producer_in(splitter *s, draft *d, vh_ir_output output)
{
    uint32_t place;
    if (!vh_sites_is_fed(s->sites, output))
        return copy_of(s, d, output.node);
    if (look_up(d->fed, output.node, &place))
        return place;
    return remember(d->fed, output.node, add(s, d, VH_PART_NODE(FED), output.node));
}

static void set_controls(splitter *s, Vh__Remote__Node *node, const uint32_t *places, size_t count)
{
    node->n_controls = count;
    node->controls = vh_arena_copy(s->arena, places, count * sizeof *places);
}

static uint32_t add_hop(splitter *s, draft *d, vh_ir_output output, int peer, bool is_receive)
{
    bool is_fed = vh_sites_is_fed(s->sites, output);
    hop added = {add(s, d, is_receive ? VH_PART_NODE(RECEIVE) : VH_PART_NODE(SEND), output.node),
                 is_fed ? 0 : s->sites->of[output.node->id].stage, is_receive};
    g_array_append_val(d->hops, added);
    Vh__Remote__Node *node = node_at(d, added.place);
    node->channel = s->channel_count;
    node->peer = peer;
    node->dtype = vh_sites_dtype(s->sites, output);
    return added.place;
}

/* Gives the place of the receive. An output goes to each process once, however many use it. */
static uint32_t carry(splitter *s, draft *from, draft *to, vh_ir_output output)
{
    uint32_t place;
    if (look_up(to->received, vh_output_key(output), &place))
        return place;
    uint32_t source[2] = {producer_in(s, from, output), output.index};
    Vh__Remote__Node *send = node_at(from, add_hop(s, from, output, to->peer, false));
    if (output.index < 0) {
        set_controls(s, send, source, 1);
    } else {
        send->n_inputs = 2;
        send->inputs = vh_arena_copy(s->arena, source, sizeof source);
    }
    place = add_hop(s, to, output, from->peer, true);
    s->channel_count++;
    return remember(to->received, vh_output_key(output), place);
}

/* Sets `pair` to where the process of `d` finds `output`. */
static void reach(splitter *s, draft *d, vh_ir_output output, uint32_t *pair)
{
    const vh_site *site = &s->sites->of[output.node->id];
    int peer = vh_sites_is_fed(s->sites, output) ? VH_HOME : site->floats ? d->peer : site->peer;
    pair[0] = peer == d->peer ? producer_in(s, d, output) : carry(s, &s->drafts[peer], d, output);
    pair[1] = peer == d->peer ? output.index : 0;
}

/* Only the first of the late nodes wait for the gate, and never one inside a loop. */
static bool needs_gate(const vh_sites *sites, const vh_ir_node *node)
{
    for (int i = 0; i < vh_ir_edge_count(node); i++) {
        vh_ir_output output = vh_edge_output(node, i);
        if (!vh_sites_is_fed(sites, output) && sites->of[output.node->id].is_late)
            return false;
    }
    return sites->of[node->id].is_late;
}

static void wire(splitter *s, draft *d, Vh__Remote__Node *copy)
{
    const vh_ir_node *node = s->sites->runtime->model->graph->nodes[copy->original];
    copy->n_inputs = 2 * (size_t)node->input_count;
    copy->inputs = VH_ARENA_ARRAY(s->arena, uint32_t, copy->n_inputs);
    for (int i = 0; i < node->input_count; i++)
        reach(s, d, node->inputs[i], &copy->inputs[2 * i]);

    copy->controls = VH_ARENA_ARRAY(s->arena, uint32_t, node->control_count + 1);
    for (int i = 0; i < node->control_count; i++) {
        uint32_t pair[2];
        reach(s, d, (vh_ir_output){node->controls[i], -1}, pair);
        copy->controls[copy->n_controls++] = pair[0];
    }
    if (needs_gate(s->sites, node))
        copy->controls[copy->n_controls++] = s->gate;
}

/* Wiring a copy in one part can add copies to any other. */
static void wire_all(splitter *s)
{
    for (bool is_busy = true; is_busy;) {
        is_busy = false;
        for (draft *d = s->drafts; d <= s->drafts + s->sites->worker_count; d++) {
            is_busy |= d->unwired.length > 0;
            while (d->unwired.length > 0)
                wire(s, d, node_at(d, GPOINTER_TO_UINT(g_queue_pop_head(&d->unwired))));
        }
    }
}

static int compare_hops(const void *a, const void *b)
{
    const hop *x = a, *y = b;
    return x->stage != y->stage ? x->stage - y->stage : x->is_receive - y->is_receive;
}

/* Replaces the places in `sent` with that of one node that waits for them all. */
static uint32_t join_sends(splitter *s, draft *d, GArray *sent)
{
    if (sent->len == 1)
        return g_array_index(sent, uint32_t, 0);
    uint32_t join = add(s, d, VH_PART_NODE(JOIN), NULL);
    set_controls(s, node_at(d, join), (const uint32_t *)sent->data, sent->len);
    g_array_set_size(sent, 0);
    g_array_append_val(sent, join);
    return join;
}

static void order_hops(splitter *s, draft *d)
{
    g_autoptr(GArray) sent = g_array_new(false, false, sizeof(uint32_t));
    g_array_sort(d->hops, compare_hops);
    for (guint i = 0; i < d->hops->len; i++) {
        const hop *next = &g_array_index(d->hops, hop, i);
        if (next->is_receive)
            set_controls(s, node_at(d, next->place), (uint32_t[]){join_sends(s, d, sent)}, 1);
        else
            g_array_append_val(sent, next->place);
    }
    uint32_t last = join_sends(s, d, sent);
    if (d->peer == VH_HOME)
        set_controls(s, node_at(d, s->gate), &last, 1);
    g_array_append_vals(d->targets, d->peer == VH_HOME ? &s->gate : &last, 1);
}

static Vh__Remote__Part *finish(splitter *s, draft *d)
{
    if (d->nodes->len == 0)
        return NULL;
    order_hops(s, d);
    Vh__Remote__Part *part = vh_proto_new(s->arena, &vh__remote__part__descriptor);
    part->n_nodes = d->nodes->len;
    part->nodes = vh_arena_copy(s->arena, d->nodes->pdata, part->n_nodes * sizeof *part->nodes);
    part->n_targets = d->targets->len;
    part->targets = vh_arena_copy(s->arena, d->targets->data, part->n_targets * sizeof(uint32_t));
    return part;
}

static uint32_t *reach_from_home(splitter *s, const vh_ir_output *outputs, size_t count)
{
    uint32_t *pairs = VH_ARENA_ARRAY(s->arena, uint32_t, 2 * count);
    for (size_t i = 0; i < count; i++)
        reach(s, &s->drafts[VH_HOME], outputs[i], &pairs[2 * i]);
    return pairs;
}

static void add_target(splitter *s, const vh_ir_node *node)
{
    const vh_site *site = &s->sites->of[node->id];
    draft *d = &s->drafts[site->floats || !site->is_needed ? VH_HOME : site->peer];
    uint32_t place = producer_in(s, d, (vh_ir_output){node, -1});
    g_array_append_val(d->targets, place);
}

static draft draft_new(int peer)
{
    return (draft){peer,
                   g_ptr_array_new(),
                   g_hash_table_new(NULL, NULL),
                   g_hash_table_new(NULL, NULL),
                   g_hash_table_new(NULL, NULL),
                   g_array_new(false, false, sizeof(hop)),
                   g_array_new(false, false, sizeof(uint32_t))};
}

static void draft_clear(draft *d)
{
    g_ptr_array_unref(d->nodes);
    g_hash_table_unref(d->copies);
    g_hash_table_unref(d->fed);
    g_hash_table_unref(d->received);
    g_array_unref(d->hops);
    g_array_unref(d->targets);
}

Vh__Remote__Part **vh_split(const vh_sites *sites, vh_arena *arena)
{
    int count = sites->worker_count + 1;
    g_assert(count > VH_HOME);
    g_autofree draft *drafts = g_new(draft, count);
    for (int peer = 0; peer < count; peer++)
        drafts[peer] = draft_new(peer);
    splitter s = {sites, arena, drafts};
    s.gate = add(&s, &drafts[VH_HOME], VH_PART_NODE(GATE), NULL);

    const vh_plan_request *request = sites->request;
    uint32_t *feeds = reach_from_home(&s, request->feeds, request->feed_count);
    uint32_t *fetches = reach_from_home(&s, request->fetches, request->fetch_count);
    for (size_t i = 0; i < request->target_count; i++)
        add_target(&s, request->targets[i]);
    wire_all(&s);

    Vh__Remote__Part **parts = VH_ARENA_ARRAY(arena, Vh__Remote__Part *, count);
    for (int peer = 0; peer < count; peer++) {
        parts[peer] = finish(&s, &drafts[peer]);
        draft_clear(&drafts[peer]);
    }
    parts[VH_HOME]->feeds = feeds;
    parts[VH_HOME]->n_feeds = 2 * request->feed_count;
    parts[VH_HOME]->fetches = fetches;
    parts[VH_HOME]->n_fetches = 2 * request->fetch_count;
    return parts;
}
