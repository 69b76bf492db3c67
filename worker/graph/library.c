#include "worker/graph/library.h"

#include <string.h>

#include "worker/graph/ir.h"

struct vh_library {
    vh_arena *arena;
    const vh_op_table *ops;
    GHashTable *functions, *op_defs; /* By name. Functions have OpDefs too. */
    GHashTable *sizes;               /* From a function to its nodes once inlined, or UNDER_WAY. */
};

#define UNDER_WAY G_MAXSIZE

/* The attributes that name the functions of each op, in the order of its bodies. */
static const struct {
    const char *ops[2], *attributes[2];
    bool is_call;
} callers[] = {
    {{"PartitionedCall", "StatefulPartitionedCall"}, {"f"}, true},
    {{"If", "StatelessIf"}, {"then_branch", "else_branch"}},
    {{"While", "StatelessWhile"}, {"cond", "body"}},
    {{"Case", "StatelessCase"}, {"branches"}},
};

vh_library *vh_library_new(vh_arena *arena, const Vh__Tf__MetaGraphDef *meta,
                           const vh_op_table *ops)
{
    vh_library *library = g_new(vh_library, 1);
    *library =
        (vh_library){arena, ops, g_hash_table_new(g_str_hash, g_str_equal),
                     g_hash_table_new(g_str_hash, g_str_equal), g_hash_table_new(NULL, NULL)};

    const Vh__Tf__OpList *list = meta->meta_info_def ? meta->meta_info_def->stripped_op_list : NULL;
    for (size_t i = 0; list && i < list->n_op; i++)
        g_hash_table_insert(library->op_defs, list->op[i]->name, list->op[i]);

    const Vh__Tf__FunctionLibrary *functions = meta->graph_def->library;
    for (size_t i = 0; functions && i < functions->n_function; i++) {
        Vh__Tf__OpDef *signature = functions->function[i]->signature;
        if (!signature)
            continue;
        g_hash_table_insert(library->functions, signature->name, functions->function[i]);
        g_hash_table_insert(library->op_defs, signature->name, signature);
    }
    return library;
}

void vh_library_free(vh_library *library)
{
    if (!library)
        return;
    g_hash_table_unref(library->functions);
    g_hash_table_unref(library->op_defs);
    g_hash_table_unref(library->sizes);
    g_free(library);
}

static vh_status add_use(const vh_library *library, const Vh__Tf__FunctionRef *reference,
                         const char *role, GArray *uses)
{
    vh_function_use use = {g_hash_table_lookup(library->functions, reference->name),
                           VH_ATTRS(reference), role};
    if (!use.function)
        return vh_fail(VH_NOT_FOUND, "the graph has no function '%s'", reference->name);
    g_array_append_val(uses, use);
    return VH_OK;
}

static vh_status add_uses(const vh_library *library, const Vh__Tf__NodeDef *def,
                          const char *attribute, bool is_call, GArray *uses)
{
    const Vh__Tf__AttrValue *value = vh_attrs_find(VH_ATTRS(def), attribute);
    Vh__Tf__AttrValue__ValueCase kind = value ? value->value_case : VH_ATTR(_NOT_SET);
    bool is_list = strcmp(attribute, "branches") == 0;
    if (kind == VH_ATTR(PLACEHOLDER)) /* Known only once its function is used. */
        return VH_OK;
    if (!is_list && kind == VH_ATTR(FUNC))
        return add_use(library, value->func, is_call ? NULL : attribute, uses);
    if (!is_list || kind != VH_ATTR(LIST) || value->list->n_func == 0)
        return vh_fail(VH_INVALID_ARGUMENT, "the attribute '%s' names no function", attribute);
    for (size_t i = 0; i < value->list->n_func; i++)
        VH_TRY(add_use(library, value->list->func[i],
                       vh_arena_printf(library->arena, "branch_%zu", i), uses));
    return VH_OK;
}

vh_status vh_library_uses(const vh_library *library, const Vh__Tf__NodeDef *def, GArray *uses)
{
    g_array_set_size(uses, 0);
    vh_function_use direct = {g_hash_table_lookup(library->functions, def->op), VH_ATTRS(def)};
    if (direct.function) {
        g_array_append_val(uses, direct);
        return VH_OK;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(callers); i++) {
        if (strcmp(def->op, callers[i].ops[0]) != 0 && strcmp(def->op, callers[i].ops[1]) != 0)
            continue;
        for (size_t j = 0; j < 2 && callers[i].attributes[j]; j++)
            VH_TRY(add_uses(library, def, callers[i].attributes[j], callers[i].is_call, uses));
    }
    return VH_OK;
}

static vh_status count_nodes(vh_library *library, Vh__Tf__NodeDef *const *defs, size_t count,
                             int depth, size_t *out);

static vh_status count_function(vh_library *library, const Vh__Tf__FunctionDef *function, int depth,
                                size_t *out)
{
    const char *name = function->signature->name;
    *out = GPOINTER_TO_SIZE(g_hash_table_lookup(library->sizes, function));
    if (*out == UNDER_WAY)
        return vh_fail(VH_UNSUPPORTED, "the function '%s' calls itself", name);
    if (*out)
        return VH_OK;
    if (depth > VH_MAX_CALL_DEPTH)
        return vh_fail(VH_LIMIT, "calls nest too deeply, past %d levels, at the function '%s'",
                       VH_MAX_CALL_DEPTH, name);

    g_hash_table_insert(library->sizes, (void *)function, GSIZE_TO_POINTER(UNDER_WAY));
    VH_TRY(count_nodes(library, function->node_def, function->n_node_def, depth, out));
    *out += function->signature->n_input_arg + 1;
    g_hash_table_insert(library->sizes, (void *)function, GSIZE_TO_POINTER(*out));
    return VH_OK;
}

static vh_status count_nodes(vh_library *library, Vh__Tf__NodeDef *const *defs, size_t count,
                             int depth, size_t *out)
{
    g_autoptr(GArray) uses = g_array_new(false, false, sizeof(vh_function_use));
    *out = count;
    for (size_t i = 0; i < count; i++) {
        VH_TRY(vh_context(vh_library_uses(library, defs[i], uses), "node '%s'", defs[i]->name));
        for (guint j = 0; j < uses->len; j++) {
            size_t added;
            VH_TRY(count_function(library, g_array_index(uses, vh_function_use, j).function,
                                  depth + 1, &added));
            *out += added;
        }
        if (*out > VH_MAX_NODES)
            return vh_fail(VH_LIMIT, "with its calls inlined, the graph has over %d nodes at '%s'",
                           VH_MAX_NODES, defs[i]->name);
    }
    return VH_OK;
}

vh_status vh_library_check_growth(vh_library *library, const Vh__Tf__GraphDef *graph)
{
    size_t total;
    return count_nodes(library, graph->node, graph->n_node, 0, &total);
}

/* Sets `*out` to `value` itself if it holds no placeholder, else to a copy without any. */
static vh_status bind_value(vh_arena *arena, const Vh__Tf__AttrValue *value, vh_attrs bound,
                            const Vh__Tf__AttrValue **out);

static vh_status bind_attrs(vh_arena *arena, Vh__Tf__Attr ***attrs, size_t count, vh_attrs bound)
{
    Vh__Tf__Attr **original = *attrs;
    for (size_t i = 0; i < count; i++) {
        const Vh__Tf__AttrValue *value;
        VH_TRY(bind_value(arena, original[i]->value, bound, &value));
        if (value == original[i]->value)
            continue;
        if (*attrs == original)
            *attrs = vh_arena_copy(arena, original, count * sizeof *original);
        (*attrs)[i] = vh_arena_copy(arena, original[i], sizeof *original[i]);
        (*attrs)[i]->value = (Vh__Tf__AttrValue *)value;
    }
    return VH_OK;
}

static vh_status bind_value(vh_arena *arena, const Vh__Tf__AttrValue *value, vh_attrs bound,
                            const Vh__Tf__AttrValue **out)
{
    *out = value;
    if (value && value->value_case == VH_ATTR(PLACEHOLDER)) {
        *out = vh_attrs_find(bound, value->placeholder);
        if (!*out)
            return vh_fail(VH_INVALID_ARGUMENT, "nothing gives a value to '$%s'",
                           value->placeholder);
    } else if (value && value->value_case == VH_ATTR(FUNC)) {
        Vh__Tf__FunctionRef reference = *value->func;
        VH_TRY(bind_attrs(arena, &reference.attr, reference.n_attr, bound));
        if (reference.attr != value->func->attr) {
            Vh__Tf__AttrValue *copy = vh_attr_value_new(arena, VH_ATTR(FUNC));
            copy->func = vh_arena_copy(arena, &reference, sizeof reference);
            *out = copy;
        }
    }
    return VH_OK;
}

/* Bounds the work of adding defaults. No op of TensorFlow's comes near. */
#define MAX_DECLARED_ATTRS 128

vh_status vh_library_complete(const vh_library *library, const Vh__Tf__NodeDef *def, vh_attrs bound,
                              Vh__Tf__NodeDef **out)
{
    Vh__Tf__NodeDef *copy = *out = vh_node_def_copy(library->arena, def);
    VH_TRY(bind_attrs(library->arena, &copy->attr, copy->n_attr, bound));

    const Vh__Tf__OpDef *op = g_hash_table_lookup(library->op_defs, def->op);
    if (op && op->n_attr > MAX_DECLARED_ATTRS)
        return vh_fail(VH_LIMIT, "its op declares over %d attributes", MAX_DECLARED_ATTRS);
    for (size_t i = 0; op && i < op->n_attr; i++)
        if (op->attr[i]->default_value && !vh_attrs_find(VH_ATTRS(copy), op->attr[i]->name))
            vh_node_def_set(library->arena, copy, op->attr[i]->name, op->attr[i]->default_value);
    return VH_OK;
}

/* How many tensors an argument stands for. */
static int64_t argument_length(const Vh__Tf__ArgDef *argument, const Vh__Tf__NodeDef *def)
{
    if (!*argument->number_attr && !*argument->type_list_attr)
        return 1;
    const Vh__Tf__AttrValue *value = vh_attrs_find(
        VH_ATTRS(def), *argument->number_attr ? argument->number_attr : argument->type_list_attr);
    if (value && value->value_case == VH_ATTR(I))
        return CLAMP(value->i, 0, INT_MAX);
    return value && value->value_case == VH_ATTR(LIST) ? (int64_t)value->list->n_type : 0;
}

vh_status vh_library_output_index(const vh_library *library, const Vh__Tf__NodeDef *def,
                                  const char *argument, int index, int *out)
{
    *out = index;
    const Vh__Tf__OpDef *op = g_hash_table_lookup(library->op_defs, def->op);
    if (!op) {
        /* Calls have one list of outputs, and an op that is unknown will never run. */
        const vh_op *row = vh_op_table_find(library->ops, def->op);
        return row ? vh_op_output_index(row, def, argument, index, out) : VH_OK;
    }
    int64_t place = index;
    for (size_t i = 0; i < op->n_output_arg && place <= INT_MAX; i++) {
        int64_t length = argument_length(op->output_arg[i], def);
        if (strcmp(op->output_arg[i]->name, argument) == 0 && index < length) {
            *out = (int)place;
            return VH_OK;
        }
        place += length;
    }
    return vh_fail(VH_INVALID_ARGUMENT, "%s has no output '%s:%d'", def->op, argument, index);
}

vh_status vh_function_type(const vh_function_use *use, const Vh__Tf__ArgDef *argument, int32_t *out)
{
    const char *function = use->function->signature->name;
    if (*argument->number_attr || *argument->type_list_attr)
        return vh_fail(VH_UNSUPPORTED, "the argument '%s' of the function '%s' is a list",
                       argument->name, function);
    const Vh__Tf__AttrValue *bound = vh_attrs_find(use->attrs, argument->type_attr);
    *out = bound && bound->value_case == VH_ATTR(TYPE) ? bound->type : argument->type;
    if (!*out)
        return vh_fail(VH_INVALID_ARGUMENT, "the argument '%s' of the function '%s' has no type",
                       argument->name, function);
    return VH_OK;
}

bool vh_library_is_stateful(const vh_library *library, const char *op)
{
    const Vh__Tf__OpDef *declared = g_hash_table_lookup(library->op_defs, op);
    if (declared)
        return declared->is_stateful;
    const vh_op *row = vh_op_table_find(library->ops, op);
    return row ? row->flags & VH_OP_STATEFUL : strcmp(op, "StatefulPartitionedCall") == 0;
}
