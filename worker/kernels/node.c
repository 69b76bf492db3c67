#include "worker/kernels/node.h"

#include "worker/kernels/op.h"

enum {
    MAX_ARGUMENT_SIZE = 1 << 20
};

vh_status vh_node_init(vh_node *node, const vh_op *op, const Vh__Tf__NodeDef *def,
                       vh_resources *resources)
{
    *node = (vh_node){op, def, resources, .arena = vh_arena_new(),
                      .tensors = g_ptr_array_new_with_free_func((GDestroyNotify)vh_tensor_free)};
    return vh_signature_parse(node->arena, op, &node->signature);
}

void vh_node_clear(vh_node *node)
{
    g_clear_pointer(&node->arena, vh_arena_free);
    g_clear_pointer(&node->tensors, g_ptr_array_unref);
}

const char *vh_node_name(const vh_node *node)
{
    return node->def->name;
}

const vh_op *vh_node_op(const vh_node *node)
{
    return node->op;
}

vh_status vh_node_argument_size(const vh_node *node, const vh_argument *argument, size_t *out)
{
    const vh_attribute *type = vh_signature_attribute(&node->signature, argument->type);
    int64_t size = 1, unused;
    if (argument->count) {
        VH_TRY(vh_attr_int64(node, argument->count, &size));
        VH_CHECK(size >= 0, "attribute '%s' is %" PRId64, argument->count, size);
    } else if (type && type->is_list) {
        VH_TRY(vh_attr_size(node, argument->type, &size, &unused));
        VH_CHECK(size >= 0, "attribute '%s' is not a list", argument->type);
    }
    if (size > MAX_ARGUMENT_SIZE)
        return vh_fail(VH_LIMIT, "'%s' stands for %" PRId64 " tensors, past the limit of %d",
                       argument->name, size, MAX_ARGUMENT_SIZE);
    *out = size;
    return VH_OK;
}

vh_status vh_node_argument_dtypes(const vh_node *node, const vh_argument *argument, size_t size,
                                  vh_dtype *out)
{
    const vh_attribute *type = vh_signature_attribute(&node->signature, argument->type);
    if (type && type->is_list)
        return vh_attr_type_list(node, argument->type, size, out, &size);
    if (size == 0)
        return VH_OK;
    VH_TRY(type ? vh_attr_type(node, argument->type, out) : vh_dtype_parse(argument->type, out));
    for (size_t i = 1; i < size; i++)
        out[i] = out[0];
    return VH_OK;
}

vh_status vh_op_output_index(const vh_op *op, const Vh__Tf__NodeDef *def, const char *argument,
                             int index, int *out)
{
    g_auto(vh_node) node = {0};
    VH_TRY(vh_node_init(&node, op, def, NULL));
    size_t first = 0, size;
    for (size_t i = 0; i < node.signature.argument_count; i++) {
        const vh_argument *candidate = &node.signature.arguments[i];
        if (!candidate->is_output)
            continue;
        VH_TRY(vh_node_argument_size(&node, candidate, &size));
        if (strcmp(candidate->name, argument) == 0) {
            VH_CHECK(index >= 0 && (size_t)index < size, "output '%s' of %s has no tensor %d",
                     argument, op->name, index);
            *out = (int)first + index;
            return VH_OK;
        }
        first += size;
    }
    return vh_fail(VH_INVALID_ARGUMENT, "%s has no output '%s'", op->name, argument);
}
