#include "worker/graph/node_def.h"

#include <string.h>

#include "worker/kernels/node.h"

const Vh__Tf__AttrValue *vh_attrs_find(vh_attrs attrs, const char *name)
{
    for (size_t i = attrs.count; i-- > 0;)
        if (strcmp(attrs.items[i]->key, name) == 0)
            return attrs.items[i]->value;
    return NULL;
}

Vh__Tf__NodeDef *vh_node_def_new(vh_arena *arena, const char *name, const char *op)
{
    Vh__Tf__NodeDef *def = vh_proto_new(arena, &vh__tf__node_def__descriptor);
    def->name = (char *)name;
    def->op = (char *)op;
    return def;
}

Vh__Tf__NodeDef *vh_node_def_copy(vh_arena *arena, const Vh__Tf__NodeDef *def)
{
    return vh_arena_copy(arena, def, sizeof *def);
}

void vh_node_def_set(vh_arena *arena, Vh__Tf__NodeDef *def, const char *name,
                     const Vh__Tf__AttrValue *value)
{
    Vh__Tf__Attr **attrs = VH_ARENA_ARRAY(arena, Vh__Tf__Attr *, def->n_attr + 1);
    size_t count = 0;
    for (size_t i = 0; i < def->n_attr; i++)
        if (strcmp(def->attr[i]->key, name) != 0)
            attrs[count++] = def->attr[i];
    attrs[count] = vh_proto_new(arena, &vh__tf__attr__descriptor);
    attrs[count]->key = (char *)name;
    attrs[count]->value = (Vh__Tf__AttrValue *)value;
    def->attr = attrs;
    def->n_attr = count + 1;
}

Vh__Tf__AttrValue *vh_attr_value_new(vh_arena *arena, Vh__Tf__AttrValue__ValueCase kind)
{
    Vh__Tf__AttrValue *value = vh_proto_new(arena, &vh__tf__attr_value__descriptor);
    value->value_case = kind;
    if (kind == VH_ATTR(LIST))
        value->list = vh_proto_new(arena, &vh__tf__attr_list__descriptor);
    return value;
}

Vh__Tf__AttrValue *vh_attr_value_of_type(vh_arena *arena, int32_t type)
{
    Vh__Tf__AttrValue *made = vh_attr_value_new(arena, VH_ATTR(TYPE));
    made->type = type;
    return made;
}

Vh__Tf__AttrValue *vh_attr_value_of_int(vh_arena *arena, int64_t value)
{
    Vh__Tf__AttrValue *made = vh_attr_value_new(arena, VH_ATTR(I));
    made->i = value;
    return made;
}

vh_status vh_partial_shape_from_proto(const Vh__Tf__Shape *proto, vh_shape *out)
{
    *out = (vh_shape){.rank = -1};
    if (proto)
        VH_TRY(vh_pattern_from_proto(proto, out));

    /* The sizes that are known must make a valid shape. */
    vh_shape known = *out, checked;
    for (int i = 0; i < known.rank; i++)
        known.dims[i] = ABS(known.dims[i]);
    return vh_shape_set(&checked, MAX(known.rank, 0), known.dims);
}

Vh__Tf__Shape *vh_partial_shape_to_proto(vh_arena *arena, const vh_shape *shape)
{
    Vh__Tf__Shape *proto = vh_proto_new(arena, &vh__tf__shape__descriptor);
    proto->unknown_rank = !shape || shape->rank < 0;
    if (proto->unknown_rank)
        return proto;
    proto->n_dim = shape->rank;
    proto->dim = VH_ARENA_ARRAY(arena, Vh__Tf__Dim *, proto->n_dim);
    for (int i = 0; i < shape->rank; i++) {
        proto->dim[i] = vh_proto_new(arena, &vh__tf__dim__descriptor);
        proto->dim[i]->size = shape->dims[i];
    }
    return proto;
}

static ProtobufCBinaryData copy_bytes(vh_arena *arena, const void *data, size_t size)
{
    return (ProtobufCBinaryData){size, vh_arena_copy(arena, data, size)};
}

Vh__Tf__Tensor *vh_tensor_to_proto(vh_arena *arena, const vh_tensor *tensor)
{
    Vh__Tf__Tensor *proto = vh_proto_new(arena, &vh__tf__tensor__descriptor);
    proto->dtype = vh_tensor_dtype(tensor);
    proto->tensor_shape = vh_partial_shape_to_proto(arena, vh_tensor_shape(tensor));
    if (proto->dtype != VH_STRING) {
        proto->tensor_content = copy_bytes(arena, vh_tensor_data(tensor), vh_tensor_bytes(tensor));
        return proto;
    }
    const vh_string *strings = vh_tensor_data(tensor);
    proto->n_string_val = vh_tensor_count(tensor);
    proto->string_val = VH_ARENA_ARRAY(arena, ProtobufCBinaryData, proto->n_string_val);
    for (size_t i = 0; i < proto->n_string_val; i++)
        proto->string_val[i] = copy_bytes(arena, strings[i].data, strings[i].size);
    return proto;
}

char *vh_split_output_name(const char *name, int *index)
{
    const char *colon = strrchr(name, ':');
    guint64 number = 0;
    bool numbered = colon && g_ascii_string_to_unsigned(colon + 1, 10, 0, INT_MAX, &number, NULL);
    *index = (int)number;
    return numbered ? g_strndup(name, colon - name) : g_strdup(name);
}

char *vh_arena_printf(vh_arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return vh_arena_strdup(arena, text);
}
