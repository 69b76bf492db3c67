/* Joins TensorFlow's variables into the store's, and names them. */
#include <string.h>

#include "common/box.h"
#include "varhold/variable.h"
#include "worker/graph/loading.h"
#include "worker/graph/variable_parts.h"

/* The parts of each variable, as arrays of vh_found_part. */
static GPtrArray *group_parts(GPtrArray *parts)
{
    GPtrArray *groups = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < parts->len; i++) {
        vh_found_part *found = parts->pdata[i];
        GPtrArray *group = found->full_name ? g_hash_table_lookup(by_name, found->full_name) : NULL;
        if (!group)
            g_ptr_array_add(groups, group = g_ptr_array_new());
        if (found->full_name)
            g_hash_table_insert(by_name, (void *)found->full_name, group);
        g_ptr_array_add(group, found);
    }
    return groups;
}

static vh_status check_parts(const vh_model_variable *variable, const GPtrArray *group)
{
    if (group->len > VH_MAX_PARTITIONS)
        return vh_fail(VH_LIMIT, "it has over %d parts", VH_MAX_PARTITIONS);
    int64_t covered = 0;
    for (guint i = 0; i < group->len; i++) {
        const vh_found_part *found = group->pdata[i];
        if (found->dtype != variable->dtype ||
            !vh_shape_equal(&found->full_shape, &variable->shape))
            return vh_fail(VH_INVALID_ARGUMENT, "its parts disagree on its type or shape");
        vh_box shared;
        for (guint j = 0; j < i; j++)
            if (vh_box_intersect(&found->part.box, &variable->parts[j].box, &shared))
                return vh_fail(VH_INVALID_ARGUMENT, "its parts '%s' and '%s' overlap",
                               variable->parts[j].name, found->part.name);
        covered += vh_shape_count(&found->part.box.size);
    }
    if (covered != vh_shape_count(&variable->shape))
        return vh_fail(VH_UNSUPPORTED, "the graph holds only some of its parts");
    return VH_OK;
}

static vh_status join_parts(vh_model *model, const GPtrArray *group, vh_model_variable *variable)
{
    const vh_found_part *first = group->pdata[0];
    variable->is_partitioned = first->full_name != NULL;
    variable->name = variable->is_partitioned ? first->full_name : first->part.name;
    variable->dtype = first->dtype;
    variable->shape = variable->is_partitioned ? first->full_shape : first->shape;
    variable->checkpoint_key = first->key;
    variable->part_count = (int)group->len;
    variable->parts = VH_ARENA_ARRAY(model->arena, vh_model_part, group->len);
    for (int i = 0; i < variable->part_count; i++) {
        const vh_found_part *found = group->pdata[i];
        variable->parts[i] = found->part;
        for (guint j = 0; j < found->nodes->len; j++) {
            vh_ir_node *node = found->nodes->pdata[j];
            node->variable = variable;
            node->part = i;
        }
    }
    if (!variable->is_partitioned)
        return VH_OK;
    return vh_context(check_parts(variable, group), "variable '%s'", variable->name);
}

static bool claim(vh_model *model, const char *name, vh_model_variable *variable)
{
    vh_model_variable *owner = g_hash_table_lookup(model->variable_names, name);
    if (!owner)
        g_hash_table_insert(model->variable_names, (void *)name, variable);
    return !owner || owner == variable;
}

/* Of those that ask for one name, the node of that name gets it, and the others their node's. */
static void settle_names(vh_model *model)
{
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < model->variable_count; i++) {
            vh_model_variable *variable = &model->variables[i];
            if (round == 1 || strcmp(variable->name, variable->parts[0].node->name) == 0)
                claim(model, variable->name, variable);
        }
    }
    for (int i = 0; i < model->variable_count; i++) {
        vh_model_variable *variable = &model->variables[i];
        const char *node = variable->parts[0].node->name;
        for (int number = 0; !claim(model, variable->name, variable); number++)
            variable->name = number ? vh_arena_printf(model->arena, "%s_%d", node, number) : node;
    }
}

/* Its checkpoint key, and the names of the nodes that stand for the whole of it. */
static GPtrArray *other_names(const vh_model_variable *variable, const GPtrArray *group)
{
    GPtrArray *names = g_ptr_array_new();
    const vh_found_part *first = group->pdata[0];
    for (guint i = 0; !variable->is_partitioned && i < first->nodes->len; i++)
        g_ptr_array_add(names, (void *)((const vh_ir_node *)first->nodes->pdata[i])->name);
    if (variable->checkpoint_key)
        g_ptr_array_add(names, (void *)variable->checkpoint_key);
    return names;
}

static void add_aliases(vh_model *model, const GPtrArray *groups)
{
    /* From each name to the one variable that asks for it, or to NULL if several do. */
    g_autoptr(GHashTable) askers = g_hash_table_new(g_str_hash, g_str_equal);
    for (int i = 0; i < model->variable_count; i++) {
        void *variable = &model->variables[i];
        g_autoptr(GPtrArray) names = other_names(variable, groups->pdata[i]);
        for (guint j = 0; j < names->len; j++) {
            void *name = names->pdata[j], *earlier;
            bool is_shared =
                g_hash_table_lookup_extended(askers, name, NULL, &earlier) && earlier != variable;
            g_hash_table_insert(askers, name, is_shared ? NULL : variable);
        }
    }
    for (int i = 0; i < model->variable_count; i++) {
        vh_model_variable *variable = &model->variables[i];
        g_autoptr(GPtrArray) names = other_names(variable, groups->pdata[i]);
        const char **next = VH_ARENA_ARRAY(model->arena, const char *, names->len + 1);
        variable->aliases = next;
        for (guint j = 0; j < names->len; j++) {
            const char *name = names->pdata[j];
            if (g_hash_table_lookup(askers, name) &&
                !g_hash_table_contains(model->variable_names, name) && claim(model, name, variable))
                *next++ = name;
        }
    }
}

/* Only Keras's second copies have an initializer that reads a variable, in TensorFlow 2's files. */
static void find_original(vh_model_variable *variable)
{
    const vh_ir_node *value = variable->parts[0].initial_value.node;
    if (!value || !vh_ir_is(value, "ReadVariableOp") || value->input_count != 1)
        return;
    const vh_model_variable *read = value->inputs[0].node->variable;
    if (read && read != variable && read->dtype == variable->dtype && !read->is_partitioned)
        variable->original = read;
}

vh_status vh_model_find_variables(vh_model *model)
{
    g_autoptr(GPtrArray) parts = NULL;
    VH_TRY(vh_model_find_parts(model, &parts));
    g_autoptr(GPtrArray) groups = group_parts(parts);

    model->variable_count = (int)groups->len;
    model->variables = VH_ARENA_ARRAY(model->arena, vh_model_variable, groups->len);
    for (int i = 0; i < model->variable_count; i++) {
        model->variables[i].id = i;
        VH_TRY(join_parts(model, groups->pdata[i], &model->variables[i]));
    }
    settle_names(model);
    add_aliases(model, groups);
    for (int i = 0; model->meta->object_graph_def && i < model->variable_count; i++)
        find_original(&model->variables[i]);
    return VH_OK;
}

const vh_model_variable *vh_model_find_variable(const vh_model *model, const char *name)
{
    const vh_model_variable *variable = g_hash_table_lookup(model->variable_names, name);
    if (variable || !g_str_has_suffix(name, ":0"))
        return variable;
    g_autofree char *bare = g_strndup(name, strlen(name) - strlen(":0"));
    return g_hash_table_lookup(model->variable_names, bare);
}
