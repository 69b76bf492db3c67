#include "worker/runtime/remote/part.h"

#include "worker/graph/node_def.h"
#include "worker/graph/order.h"
#include "worker/kernels/node.h"
#include "worker/kernels/op.h"

/* A node that is no copy of the model's. */
typedef struct {
    vh_part *part;
    Vh__Remote__Node__Kind kind;
    uint32_t peer, channel;
    vh_dtype dtype;
    const Vh__Tf__NodeDef *def;
    const char *subject; /* The node whose output it sends, for messages. */
    bool has_run;
} crossing;

struct vh_part {
    vh_runtime *runtime;
    vh_exchange *exchange;
    vh_arena *arena;
    GPtrArray *crossings;
    vh_plan *plan;
    size_t fetch_count;
};

/* While this thread plans a part: its crossings, by NodeDef. */
static thread_local GHashTable *planning;

/* Only a part's own NodeDefs are in here, so a model that names these ops gets an error. */
static vh_status find_crossing(const vh_node *node, void **state)
{
    *state = planning ? g_hash_table_lookup(planning, node->def) : NULL;
    VH_CHECK(*state, "varhold keeps this op to itself");
    return VH_OK;
}

static vh_status receive_output(vh_call *call, const crossing *c)
{
    vh_exchange *exchange = c->part->exchange;
    g_autoptr(vh_parcel) parcel = NULL;
    g_autoptr(vh_tensor) tensor = NULL;
    VH_TRY(exchange->receive(exchange, c->channel, &parcel));
    VH_TRY(vh_parcel_tensor(parcel, &tensor));
    VH_CHECK((tensor ? vh_tensor_dtype(tensor) : VH_NO_DTYPE) == c->dtype,
             "a tensor of the wrong type came");
    if (tensor)
        vh_call_set_output(call, 0, tensor);
    return VH_OK;
}

static vh_status cross(vh_call *call, void *state)
{
    crossing *c = state;
    vh_exchange *exchange = c->part->exchange;
    c->has_run = true;
    if (c->kind == VH_PART_NODE(SEND))
        return exchange->send(exchange, c->peer, c->channel,
                              c->dtype ? vh_call_input(call, 0) : NULL);
    if (c->kind == VH_PART_NODE(RECEIVE))
        return receive_output(call, c);
    VH_CHECK(exchange->await_workers, "only a session waits for workers");
    return exchange->await_workers(exchange);
}

static const vh_op send_op = {"_Send", "input:T ->",  "T:list(type)",
                              cross,   find_crossing, .flags = VH_OP_STATEFUL};
static const vh_op receive_op = {"_Recv", "-> output:T", "T:list(type)",
                                 cross,   find_crossing, .flags = VH_OP_STATEFUL};

void vh_part_add_ops(vh_op_table *ops)
{
    vh_op_table_add(ops, &send_op);
    vh_op_table_add(ops, &receive_op);
}

void vh_part_free(vh_part *part)
{
    if (!part)
        return;
    vh_plan_free(part->plan);
    for (guint i = 0; i < part->crossings->len; i++)
        g_hash_table_remove(part->runtime->kernels, ((crossing *)part->crossings->pdata[i])->def);
    g_ptr_array_unref(part->crossings);
    vh_arena_free(part->arena);
    g_free(part);
}

/* The nodes of a part being made, by their places in its wiring. */
typedef struct {
    vh_part *part;
    const Vh__Remote__Part *wiring;
    const vh_ir_node **nodes;
    GHashTable *crossings, *copied;
} assembly;

static vh_ir_node *new_crossing(assembly *a, const Vh__Remote__Node *wire)
{
    vh_arena *arena = a->part->arena;
    const char *op = wire->kind == VH_PART_NODE(JOIN)      ? "NoOp"
                     : wire->kind == VH_PART_NODE(RECEIVE) ? receive_op.name
                                                           : send_op.name;
    const char *subject = a->part->runtime->model->graph->nodes[wire->original]->name;
    Vh__Tf__NodeDef *def = vh_node_def_new(arena, subject, op);
    Vh__Tf__AttrValue *types = vh_attr_value_new(arena, VH_ATTR(LIST));
    types->list->n_type = wire->dtype != 0;
    types->list->type = vh_arena_copy(arena, &wire->dtype, sizeof wire->dtype);
    vh_node_def_set(arena, def, "T", types);

    crossing *c = VH_ARENA_ARRAY(arena, crossing, 1);
    *c = (crossing){a->part, wire->kind, wire->peer, wire->channel, wire->dtype, def, subject};
    g_ptr_array_add(a->part->crossings, c);
    g_hash_table_insert(a->crossings, def, c);
    return vh_arena_copy(arena, &(vh_ir_node){0, subject, op, "", def}, sizeof(vh_ir_node));
}

bool vh_node_stays_home(const vh_ir_node *node)
{
    for (int i = 0; i < node->body_count; i++)
        for (int j = 0; j < node->bodies[i]->node_count; j++)
            if (vh_node_stays_home(node->bodies[i]->nodes[j]))
                return true;
    return strstr(node->op, "Table") || strstr(node->op, "File");
}

static vh_status add_node(assembly *a, size_t place, vh_ir_graph *graph)
{
    const Vh__Remote__Node *wire = a->wiring->nodes[place];
    const vh_ir_graph *whole = a->part->runtime->model->graph;
    VH_CHECK(wire->original < (uint32_t)whole->node_count,
             "the part names a node that the model lacks");
    const vh_ir_node *original = whole->nodes[wire->original];
    bool is_home = a->part->exchange->await_workers != NULL;
    if (wire->kind == VH_PART_NODE(FED)) {
        VH_CHECK(is_home, "only a session has feeds");
        a->nodes[place] = original;
        return VH_OK;
    }
    vh_ir_node *node;
    if (wire->kind == VH_PART_NODE(COPY)) {
        VH_CHECK(is_home || !vh_node_stays_home(original), "a worker does not run node '%s' (%s)",
                 original->name, original->op);
        VH_CHECK(g_hash_table_add(a->copied, (void *)original), "the part has a node twice");
        node = vh_arena_copy(a->part->arena, original, sizeof *original);
    } else {
        node = new_crossing(a, wire);
    }
    node->id = graph->node_count;
    a->nodes[place] = graph->nodes[graph->node_count++] = node;
    return VH_OK;
}

static vh_status read_nodes(const assembly *a, const uint32_t *places, size_t count,
                            const vh_ir_node ***out)
{
    *out = VH_ARENA_ARRAY(a->part->arena, const vh_ir_node *, count);
    for (size_t i = 0; i < count; i++) {
        VH_CHECK(places[i] < a->wiring->n_nodes, "the part has an edge to nowhere");
        (*out)[i] = a->nodes[places[i]];
    }
    return VH_OK;
}

static vh_status read_outputs(const assembly *a, const uint32_t *pairs, size_t length,
                              vh_ir_output **out)
{
    *out = VH_ARENA_ARRAY(a->part->arena, vh_ir_output, length / 2);
    for (size_t i = 0; i < length / 2; i++) {
        VH_CHECK(pairs[2 * i] < a->wiring->n_nodes && pairs[2 * i + 1] <= INT_MAX,
                 "the part has an edge to nowhere");
        (*out)[i] = (vh_ir_output){a->nodes[pairs[2 * i]], (int)pairs[2 * i + 1]};
    }
    return VH_OK;
}

static vh_status connect_node(const assembly *a, const Vh__Remote__Node *wire, vh_ir_node *node)
{
    node->input_count = (int)(wire->n_inputs / 2);
    node->control_count = (int)wire->n_controls;
    VH_TRY(read_outputs(a, wire->inputs, wire->n_inputs, &node->inputs));
    return read_nodes(a, wire->controls, wire->n_controls, &node->controls);
}

static vh_status plan_nodes(assembly *a)
{
    const Vh__Remote__Part *wiring = a->wiring;
    vh_ir_output *feeds, *fetches;
    const vh_ir_node **targets;
    VH_TRY(read_outputs(a, wiring->feeds, wiring->n_feeds, &feeds));
    VH_TRY(read_outputs(a, wiring->fetches, wiring->n_fetches, &fetches));
    VH_TRY(read_nodes(a, wiring->targets, wiring->n_targets, &targets));
    vh_plan_request request = {
        feeds, fetches, targets, wiring->n_feeds / 2, wiring->n_fetches / 2, wiring->n_targets};
    a->part->fetch_count = request.fetch_count;
    planning = a->crossings;
    vh_status status = vh_plan_new(a->part->runtime, &request, &a->part->plan);
    planning = NULL;
    return status;
}

vh_status vh_part_new(vh_runtime *runtime, const Vh__Remote__Part *wiring, vh_exchange *exchange,
                      vh_part **out)
{
    VH_CHECK(exchange->await_workers || wiring->n_feeds + wiring->n_fetches == 0,
             "only a session has feeds and fetches");
    g_autoptr(vh_part) part = g_new(vh_part, 1);
    *part = (vh_part){runtime, exchange, vh_arena_new(), g_ptr_array_new()};
    g_autoptr(GHashTable) crossings = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) copied = g_hash_table_new(NULL, NULL);
    assembly a = {part, wiring, VH_ARENA_ARRAY(part->arena, const vh_ir_node *, wiring->n_nodes),
                  crossings, copied};
    vh_ir_graph graph = {.nodes = VH_ARENA_ARRAY(part->arena, vh_ir_node *, wiring->n_nodes)};

    for (size_t i = 0; i < wiring->n_nodes; i++)
        VH_TRY(add_node(&a, i, &graph));
    for (size_t i = 0; i < wiring->n_nodes; i++)
        if (wiring->nodes[i]->kind != VH_PART_NODE(FED))
            VH_TRY(connect_node(&a, wiring->nodes[i], (vh_ir_node *)a.nodes[i]));
    VH_TRY(vh_ir_sort(&graph));
    VH_TRY(plan_nodes(&a));
    *out = g_steal_pointer(&part);
    return VH_OK;
}

/* A send on a branch that was not taken never runs, and its receiver would wait for ever. */
static vh_status check_sends(const vh_part *part)
{
    for (guint i = 0; i < part->crossings->len; i++) {
        const crossing *c = part->crossings->pdata[i];
        VH_CHECK(c->has_run || c->kind != VH_PART_NODE(SEND),
                 "node '%s' is on a branch that was not taken, so its users must be on its device",
                 c->subject);
    }
    return VH_OK;
}

vh_status vh_part_run(vh_part *part, const vh_step *step, const vh_tensor *const *feeds,
                      vh_tensor **values)
{
    for (guint i = 0; i < part->crossings->len; i++)
        ((crossing *)part->crossings->pdata[i])->has_run = false;
    VH_TRY(vh_plan_run(part->plan, step, feeds, values));
    vh_status status = check_sends(part);
    for (size_t i = 0; status != VH_OK && i < part->fetch_count; i++)
        g_clear_pointer(&values[i], vh_tensor_free);
    return status;
}
