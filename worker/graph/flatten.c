/* Turns a GraphDef and its functions into the graphs that ir.h describes. */
#include <string.h>

#include "worker/graph/library.h"
#include "worker/graph/loading.h"
#include "worker/graph/order.h"

/* Names and edges multiply with inlining just as nodes do. */
#define MAX_GRAPH_BYTES ((size_t)2 << 30)
#define BYTES_PER_EDGE 24

typedef struct {
    vh_model *model;
    vh_library *library;
    GHashTable *names; /* Every name in the model, to the last number that was put after it. */
    size_t bytes;
} flattener;

/* A graph being made. */
typedef struct {
    flattener *flattener;
    vh_ir_graph *graph;
    GPtrArray *nodes;
    bool has_switches; /* Nodes may be dead or in loop frames, as in TensorFlow 1. */
} draft;

/* One list of NodeDefs being added to a draft: the GraphDef's, or a function's at one use. */
typedef struct {
    draft *draft;
    const vh_function_use *use; /* NULL for the GraphDef. */
    const char *prefix, *device;
    const vh_ir_node *gate; /* What the function's nodes must wait for. May be NULL. */
    int depth;
    GHashTable *nodes, *arguments; /* By their names in the file. */
} scope;

static void scope_clear(scope *s)
{
    g_hash_table_unref(s->nodes);
    g_hash_table_unref(s->arguments);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(scope, scope_clear)

static void draft_clear(draft *d)
{
    g_ptr_array_unref(d->nodes);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(draft, draft_clear)

static vh_status expand_nodes(const scope *s, Vh__Tf__NodeDef *const *defs, size_t count);

static vh_arena *arena_of(const scope *s)
{
    return s->draft->flattener->model->arena;
}

static const vh_library *library_of(const scope *s)
{
    return s->draft->flattener->library;
}

static draft draft_new(flattener *f)
{
    vh_ir_graph *graph = VH_ARENA_ARRAY(f->model->arena, vh_ir_graph, 1);
    graph->by_name = g_hash_table_new(g_str_hash, g_str_equal);
    g_ptr_array_add(f->model->graphs, graph);
    return (draft){f, graph, g_ptr_array_new()};
}

static vh_status draft_finish(draft *d)
{
    d->graph->nodes = VH_KEEP_POINTERS(d->flattener->model, d->nodes, &d->graph->node_count);
    return vh_ir_sort(d->graph);
}

static scope scope_new(draft *d, const vh_function_use *use, const char *prefix, const char *device,
                       int depth)
{
    return (scope){d,
                   use,
                   prefix,
                   device,
                   NULL,
                   depth,
                   g_hash_table_new(g_str_hash, g_str_equal),
                   g_hash_table_new(g_str_hash, g_str_equal)};
}

static char *unique_name(flattener *f, const char *prefix, const char *name)
{
    char *wanted = *prefix ? vh_arena_printf(f->model->arena, "%s%s", prefix, name) : (char *)name;
    char *unique = wanted;
    for (int number = GPOINTER_TO_INT(g_hash_table_lookup(f->names, wanted));
         g_hash_table_contains(f->names, unique);) {
        unique = vh_arena_printf(f->model->arena, "%s_%d", wanted, ++number);
        g_hash_table_insert(f->names, wanted, GINT_TO_POINTER(number));
    }
    g_hash_table_insert(f->names, unique, NULL);
    return unique;
}

/* Makes `def`, which the model owns, a node without edges. */
static vh_status add_node(const scope *s, Vh__Tf__NodeDef *def, vh_ir_node **out)
{
    flattener *f = s->draft->flattener;
    f->bytes += sizeof **out + sizeof *def + strlen(s->prefix) + strlen(def->name) +
                (def->n_input + def->n_attr) * BYTES_PER_EDGE;
    if (f->bytes > MAX_GRAPH_BYTES || g_hash_table_size(f->names) >= VH_MAX_NODES)
        return vh_fail(VH_LIMIT, "the graph is too large with its calls inlined");

    def->name = unique_name(f, s->prefix, def->name);
    bool inherits = *s->device && !strstr(def->device, "/job:");
    vh_ir_node *node = *out = VH_ARENA_ARRAY(arena_of(s), vh_ir_node, 1);
    *node = (vh_ir_node){(int)s->draft->nodes->len, def->name, def->op,
                         inherits ? s->device : def->device, def};
    g_ptr_array_add(s->draft->nodes, node);
    g_hash_table_insert(s->draft->graph->by_name, def->name, node);
    s->draft->has_switches |= g_str_has_suffix(def->op, "Switch");
    return VH_OK;
}

/* Resolves a function's "ARGUMENT" or "NODE:OUTPUT_NAME:INDEX". */
static vh_status find_in_function(const scope *s, const char *name, vh_ir_output *out)
{
    g_autofree char *head = vh_split_output_name(name, &out->index);
    char *output_name = strchr(head, ':');
    if (output_name)
        *output_name++ = '\0';
    out->node = g_hash_table_lookup(output_name ? s->nodes : s->arguments, head);
    if (!out->node)
        return vh_fail(VH_INVALID_ARGUMENT, "there is no '%s' in the function '%s'", name,
                       s->use->function->signature->name);
    if (!output_name)
        return VH_OK;
    return vh_library_output_index(library_of(s), out->node->def, output_name, out->index,
                                   &out->index);
}

static vh_status find_input(const scope *s, const char *name, vh_ir_output *out)
{
    if (s->use)
        return find_in_function(s, name, out);
    if (vh_ir_find_output(s->draft->graph, name, out) != VH_OK)
        return vh_fail(VH_INVALID_ARGUMENT, "its input '%s' is not in the graph", name);
    return VH_OK;
}

static vh_status find_control(const scope *s, const char *name, const vh_ir_node **out)
{
    *out = g_hash_table_lookup(s->nodes, name);
    if (!*out)
        *out = g_hash_table_lookup(s->arguments, name);
    if (!*out)
        return vh_fail(VH_INVALID_ARGUMENT, "its control input '%s' is not in the graph", name);
    return VH_OK;
}

/* Constants need no gate, and can be folded, unless they must be dead or in a frame with it. */
static bool is_free_constant(const scope *s, const vh_ir_node *node)
{
    return !s->draft->has_switches && vh_ir_is(node, "Const") && node->def->n_input == 0;
}

/* Whether `node` could start before its function's gate. Arguments come before `first_id`. */
static bool needs_gate(const scope *s, const vh_ir_node *node, int first_id)
{
    for (int i = 0; i < vh_ir_edge_count(node); i++)
        if (vh_ir_edge(node, i)->id >= first_id && !is_free_constant(s, vh_ir_edge(node, i)))
            return false;
    return !is_free_constant(s, node);
}

static vh_status connect_node(const scope *s, vh_ir_node *node, int first_id)
{
    const Vh__Tf__NodeDef *def = node->def;
    node->inputs = VH_ARENA_ARRAY(arena_of(s), vh_ir_output, def->n_input);
    node->controls = VH_ARENA_ARRAY(arena_of(s), const vh_ir_node *, def->n_input + 1);
    for (size_t i = 0; i < def->n_input; i++) {
        if (def->input[i][0] == '^')
            VH_TRY(find_control(s, def->input[i] + 1, &node->controls[node->control_count++]));
        else
            VH_TRY(find_input(s, def->input[i], &node->inputs[node->input_count++]));
    }
    if (s->gate && needs_gate(s, node, first_id))
        node->controls[node->control_count++] = s->gate;
    return VH_OK;
}

/* Adds a node of `op` for each of the function's arguments. */
static vh_status add_arguments(scope *s, const char *op, const vh_ir_node **out)
{
    const Vh__Tf__OpDef *signature = s->use->function->signature;
    for (size_t i = 0; i < signature->n_input_arg; i++) {
        int32_t type;
        VH_TRY(vh_function_type(s->use, signature->input_arg[i], &type));
        Vh__Tf__NodeDef *def = vh_node_def_new(arena_of(s), signature->input_arg[i]->name, op);
        vh_node_def_set(arena_of(s), def, "T", vh_attr_value_of_type(arena_of(s), type));
        if (strcmp(op, "_Arg") == 0)
            vh_node_def_set(arena_of(s), def, "index", vh_attr_value_of_int(arena_of(s), i));
        vh_ir_node *node;
        VH_TRY(add_node(s, def, &node));
        g_hash_table_insert(s->arguments, signature->input_arg[i]->name, node);
        out[i] = node;
    }
    return VH_OK;
}

static vh_status find_results(const scope *s, vh_ir_output **out, int *count)
{
    const Vh__Tf__FunctionDef *function = s->use->function;
    g_autoptr(GHashTable) tensors = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < function->n_ret; i++)
        g_hash_table_insert(tensors, function->ret[i]->key, function->ret[i]->value);

    *count = (int)function->signature->n_output_arg;
    *out = VH_ARENA_ARRAY(arena_of(s), vh_ir_output, *count);
    s->draft->flattener->bytes += *count * sizeof **out;
    for (int i = 0; i < *count; i++) {
        const char *name = function->signature->output_arg[i]->name;
        const char *tensor = g_hash_table_lookup(tensors, name);
        if (!tensor)
            return vh_fail(VH_INVALID_ARGUMENT, "the function '%s' does not return its '%s'",
                           function->signature->name, name);
        VH_TRY(find_in_function(s, tensor, &(*out)[i]));
    }
    return VH_OK;
}

/* Functions from before `control_ret` existed run all their stateful nodes. */
static vh_status find_effects(const scope *s, const vh_ir_node ***out, int *count)
{
    const Vh__Tf__FunctionDef *function = s->use->function;
    g_autoptr(GPtrArray) effects = g_ptr_array_new();
    for (size_t i = 0; i < function->n_control_ret; i++) {
        const vh_ir_node *node;
        VH_TRY(find_control(s, function->control_ret[i]->value, &node));
        g_ptr_array_add(effects, (void *)node);
    }
    for (size_t i = 0; function->n_control_ret == 0 && i < function->n_node_def; i++)
        if (vh_library_is_stateful(library_of(s), function->node_def[i]->op))
            g_ptr_array_add(effects, g_hash_table_lookup(s->nodes, function->node_def[i]->name));
    if (s->gate)
        g_ptr_array_add(effects, (void *)s->gate);
    *out = VH_KEEP_POINTERS(s->draft->flattener->model, effects, count);
    return VH_OK;
}

static vh_status check_argument_count(const vh_ir_node *node, const vh_function_use *use, int given)
{
    const Vh__Tf__OpDef *signature = use->function->signature;
    if (signature->n_input_arg == (size_t)given)
        return VH_OK;
    return vh_fail(VH_INVALID_ARGUMENT,
                   "node '%s' passes %d inputs to the function '%s', which takes %zu", node->name,
                   given, signature->name, signature->n_input_arg);
}

/* A NoOp that holds the function back until the call could run, if anything requires that. */
static vh_status add_gate(scope *s, const vh_ir_node *call, const vh_ir_node **arguments)
{
    int awaited = s->draft->has_switches ? call->input_count : 0;
    if (call->control_count + awaited == 0)
        return VH_OK;
    vh_ir_node *gate;
    VH_TRY(add_node(s, vh_node_def_new(arena_of(s), "_start", "NoOp"), &gate));
    gate->control_count = call->control_count + awaited;
    gate->controls = VH_ARENA_ARRAY(arena_of(s), const vh_ir_node *, gate->control_count);
    for (int i = 0; i < gate->control_count; i++)
        gate->controls[i] = i < awaited ? arguments[i] : call->controls[i - awaited];
    s->gate = gate;
    return VH_OK;
}

/* Makes the call's own node pass the function's results on. */
static vh_status finish_call(const scope *s, vh_ir_node *call)
{
    VH_TRY(find_results(s, &call->inputs, &call->input_count));
    VH_TRY(find_effects(s, &call->controls, &call->control_count));

    Vh__Tf__AttrValue *types = vh_attr_value_new(arena_of(s), VH_ATTR(LIST));
    types->list->n_type = call->input_count;
    types->list->type = VH_ARENA_ARRAY(arena_of(s), int32_t, call->input_count);
    for (int i = 0; i < call->input_count; i++)
        VH_TRY(vh_function_type(s->use, s->use->function->signature->output_arg[i],
                                &types->list->type[i]));

    call->op = call->input_count ? "IdentityN" : "NoOp";
    Vh__Tf__NodeDef *def = vh_node_def_new(arena_of(s), call->name, call->op);
    if (call->input_count)
        vh_node_def_set(arena_of(s), def, "T", types);
    call->def = def;
    return VH_OK;
}

static vh_status add_nodes(scope *s, Vh__Tf__NodeDef *const *defs, size_t count)
{
    if (s->depth > VH_MAX_CALL_DEPTH)
        return vh_fail(VH_LIMIT, "calls nest too deeply, past %d levels, at the function '%s'",
                       VH_MAX_CALL_DEPTH, s->use->function->signature->name);
    int first_id = (int)s->draft->nodes->len;
    vh_attrs bound = s->use ? s->use->attrs : (vh_attrs){0};
    for (size_t i = 0; i < count; i++) {
        if (!*defs[i]->name || !*defs[i]->op)
            return vh_fail(VH_INVALID_ARGUMENT, "node '%s%s' lacks a name or an op", s->prefix,
                           defs[i]->name);
        Vh__Tf__NodeDef *def;
        vh_ir_node *node;
        VH_TRY(vh_context(vh_library_complete(library_of(s), defs[i], bound, &def), "node '%s%s'",
                          s->prefix, defs[i]->name));
        VH_TRY(add_node(s, def, &node));
        if (!g_hash_table_insert(s->nodes, defs[i]->name, node))
            return vh_fail(VH_INVALID_ARGUMENT, "two nodes are named '%s%s'", s->prefix,
                           defs[i]->name);
    }
    for (size_t i = 0; i < count; i++) {
        vh_ir_node *node = s->draft->nodes->pdata[first_id + i];
        VH_TRY(vh_context(connect_node(s, node, first_id), "node '%s'", node->name));
    }
    return VH_OK;
}

static vh_status inline_call(const scope *outer, vh_ir_node *call, const vh_function_use *use)
{
    VH_TRY(check_argument_count(call, use, call->input_count));
    g_autofree char *prefix = g_strconcat(call->name, "/", NULL);
    g_auto(scope) s = scope_new(outer->draft, use, prefix, call->device, outer->depth + 1);

    const vh_ir_node **arguments =
        VH_ARENA_ARRAY(arena_of(&s), const vh_ir_node *, call->input_count);
    VH_TRY(add_arguments(&s, "Identity", arguments));
    for (int i = 0; i < call->input_count; i++) {
        vh_ir_node *argument = (vh_ir_node *)arguments[i];
        argument->inputs = &call->inputs[i];
        argument->input_count = 1;
    }
    VH_TRY(add_gate(&s, call, arguments));
    VH_TRY(add_nodes(&s, use->function->node_def, use->function->n_node_def));
    VH_TRY(finish_call(&s, call));
    return expand_nodes(&s, use->function->node_def, use->function->n_node_def);
}

static vh_status make_body(const scope *outer, const vh_ir_node *owner, const vh_function_use *use,
                           const vh_ir_graph **out)
{
    /* The first input of an If or a Case picks the branch. */
    int given = owner->input_count - !g_str_has_suffix(owner->op, "While");
    VH_TRY(check_argument_count(owner, use, given));

    g_auto(draft) d = draft_new(outer->draft->flattener);
    g_autofree char *prefix = g_strconcat(owner->name, "/", use->role, "/", NULL);
    g_auto(scope) s = scope_new(&d, use, prefix, owner->device, outer->depth + 1);
    vh_ir_graph *body = d.graph;
    *out = body;
    body->argument_count = given;
    body->arguments = VH_ARENA_ARRAY(arena_of(&s), const vh_ir_node *, given);
    VH_TRY(add_arguments(&s, "_Arg", body->arguments));
    VH_TRY(add_nodes(&s, use->function->node_def, use->function->n_node_def));
    VH_TRY(find_results(&s, &body->results, &body->result_count));
    VH_TRY(find_effects(&s, &body->effects, &body->effect_count));
    VH_TRY(expand_nodes(&s, use->function->node_def, use->function->n_node_def));
    return draft_finish(&d);
}

/*
 * Inlines calls and makes bodies. It comes after all else in a scope, since inlining changes a
 * call's op, by which the scope's names for its outputs are resolved.
 */
static vh_status expand_nodes(const scope *s, Vh__Tf__NodeDef *const *defs, size_t count)
{
    g_autoptr(GArray) found = g_array_new(false, false, sizeof(vh_function_use));
    for (size_t i = 0; i < count; i++) {
        vh_ir_node *node = g_hash_table_lookup(s->nodes, defs[i]->name);
        VH_TRY(
            vh_context(vh_library_uses(library_of(s), node->def, found), "node '%s'", node->name));
        const vh_function_use *uses = (const void *)found->data;
        if (found->len == 1 && !uses[0].role) {
            VH_TRY(inline_call(s, node, &uses[0]));
            continue;
        }
        node->body_count = (int)found->len;
        node->bodies = VH_ARENA_ARRAY(arena_of(s), const vh_ir_graph *, found->len);
        for (int j = 0; j < node->body_count; j++)
            VH_TRY(make_body(s, node, &uses[j], &node->bodies[j]));
    }
    return VH_OK;
}

vh_status vh_model_flatten(vh_model *model, const vh_op_table *ops)
{
    const Vh__Tf__GraphDef *source = model->meta->graph_def;
    g_autoptr(vh_library) library = vh_library_new(model->arena, model->meta, ops);
    VH_TRY(vh_library_check_growth(library, source));

    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    flattener f = {model, library, names};
    g_auto(draft) d = draft_new(&f);
    g_auto(scope) s = scope_new(&d, NULL, "", "", 0);
    model->graph = d.graph;
    VH_TRY(add_nodes(&s, source->node, source->n_node));
    VH_TRY(expand_nodes(&s, source->node, source->n_node));
    return draft_finish(&d);
}
