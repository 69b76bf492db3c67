#include "worker/kernels/signature.h"

#include "worker/kernels/op.h"

#define KIND(name, field)                                                                 \
    {name, sizeof *((Vh__Tf__AttrList *)0)->field, offsetof(Vh__Tf__AttrList, n_##field), \
     offsetof(Vh__Tf__AttrList, field)}

const vh_attribute_kind vh_attribute_kinds[VH_ATTRIBUTE_KIND_END] = {
    [VH__TF__ATTR_VALUE__VALUE_S] = KIND("string", s),
    [VH__TF__ATTR_VALUE__VALUE_I] = KIND("int", i),
    [VH__TF__ATTR_VALUE__VALUE_F] = KIND("float", f),
    [VH__TF__ATTR_VALUE__VALUE_B] = KIND("bool", b),
    [VH__TF__ATTR_VALUE__VALUE_TYPE] = KIND("type", type),
    [VH__TF__ATTR_VALUE__VALUE_SHAPE] = KIND("shape", shape),
    [VH__TF__ATTR_VALUE__VALUE_TENSOR] = KIND("tensor", tensor),
    [VH__TF__ATTR_VALUE__VALUE_FUNC] = KIND("func", func),
};

static bool shape_from_json(vh_arena *arena, const json_t *json, Vh__Tf__Shape **out)
{
    Vh__Tf__Shape *shape = *out = vh_proto_new(arena, &vh__tf__shape__descriptor);
    shape->unknown_rank = json_is_null(json);
    shape->n_dim = json_array_size(json);
    shape->dim = vh_arena_alloc(arena, shape->n_dim * sizeof *shape->dim);
    for (size_t i = 0; i < shape->n_dim; i++) {
        if (!json_is_integer(json_array_get(json, i)))
            return false;
        shape->dim[i] = vh_proto_new(arena, &vh__tf__dim__descriptor);
        shape->dim[i]->size = json_integer_value(json_array_get(json, i));
    }
    return json_is_null(json) || json_is_array(json);
}

/* JSON has no infinities, so they come as strings. */
static bool float_from_json(const json_t *json, float *out)
{
    char *end = NULL;
    const char *text = json_string_value(json);
    *out = (float)(text ? g_ascii_strtod(text, &end) : json_number_value(json));
    return text ? end != text && !*end : json_is_number(json);
}

static bool element_from_json(vh_arena *arena, Vh__Tf__AttrValue__ValueCase kind,
                              const json_t *json, void *out)
{
    const char *text = json_string_value(json);
    size_t size = json_string_length(json);
    switch (kind) {
    case VH__TF__ATTR_VALUE__VALUE_S:
        *(ProtobufCBinaryData *)out =
            (ProtobufCBinaryData){size, size ? vh_arena_copy(arena, text, size) : NULL};
        return text;
    case VH__TF__ATTR_VALUE__VALUE_I:
        *(int64_t *)out = json_integer_value(json);
        return json_is_integer(json);
    case VH__TF__ATTR_VALUE__VALUE_F:
        return float_from_json(json, out);
    case VH__TF__ATTR_VALUE__VALUE_B:
        *(protobuf_c_boolean *)out = json_is_true(json);
        return json_is_boolean(json);
    case VH__TF__ATTR_VALUE__VALUE_TYPE:
        return text && vh_dtype_parse(text, out) == VH_OK;
    case VH__TF__ATTR_VALUE__VALUE_SHAPE:
        return shape_from_json(arena, json, out);
    case VH__TF__ATTR_VALUE__VALUE_FUNC: {
        Vh__Tf__FunctionRef *function = vh_proto_new(arena, &vh__tf__function_ref__descriptor);
        function->name = vh_arena_strdup(arena, text ? text : "");
        *(Vh__Tf__FunctionRef **)out = function;
        return text;
    }
    default:
        return false;
    }
}

vh_status vh_attribute_from_json(vh_arena *arena, const vh_attribute *attribute, const json_t *json,
                                 Vh__Tf__AttrValue **out)
{
    const vh_attribute_kind *kind = &vh_attribute_kinds[attribute->kind];
    Vh__Tf__AttrValue *value = *out = vh_proto_new(arena, &vh__tf__attr_value__descriptor);
    if (!attribute->is_list) {
        value->value_case = attribute->kind;
        VH_CHECK(element_from_json(arena, attribute->kind, json, &value->i),
                 "the value of '%s' is no %s", attribute->name, kind->name);
        return VH_OK;
    }
    VH_CHECK(json_is_array(json), "the value of '%s' is no list", attribute->name);
    size_t count = json_array_size(json);
    char *elements = vh_arena_alloc(arena, count * kind->element_size);
    for (size_t i = 0; i < count; i++)
        VH_CHECK(element_from_json(arena, attribute->kind, json_array_get(json, i),
                                   elements + i * kind->element_size),
                 "element %zu of '%s' is no %s", i, attribute->name, kind->name);
    value->value_case = VH__TF__ATTR_VALUE__VALUE_LIST;
    value->list = vh_proto_new(arena, &vh__tf__attr_list__descriptor);
    G_STRUCT_MEMBER(size_t, value->list, kind->count_offset) = count;
    G_STRUCT_MEMBER(void *, value->list, kind->elements_offset) = elements;
    return VH_OK;
}

typedef struct scanner {
    vh_arena *arena;
    const char *next;
} scanner;

/* Steps over spaces, and then over `token` if it comes next. */
static bool skip(scanner *scan, const char *token)
{
    scan->next += strspn(scan->next, " \n");
    if (!g_str_has_prefix(scan->next, token))
        return false;
    scan->next += strlen(token);
    return true;
}

static bool at_end(scanner *scan)
{
    return skip(scan, "") && !*scan->next;
}

static vh_status expect(scanner *scan, const char *token)
{
    VH_CHECK(skip(scan, token), "expected '%s' at \"%.20s\"", token, scan->next);
    return VH_OK;
}

static vh_status read_name(scanner *scan, const char **out)
{
    skip(scan, "");
    size_t size = 0;
    while (g_ascii_isalnum(scan->next[size]) || scan->next[size] == '_')
        size++;
    VH_CHECK(size > 0, "expected a name at \"%.20s\"", scan->next);
    *out = memcpy(vh_arena_alloc(scan->arena, size + 1), scan->next, size);
    scan->next += size;
    return VH_OK;
}

static vh_status read_default(scanner *scan, vh_attribute *attribute)
{
    json_error_t error;
    json_t *json = json_loads(scan->next, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &error);
    VH_CHECK(json, "the default of '%s' is not JSON: %s", attribute->name, error.text);
    scan->next += error.position;
    Vh__Tf__AttrValue *value;
    vh_status status = vh_attribute_from_json(scan->arena, attribute, json, &value);
    json_decref(json);
    attribute->fallback = value;
    return status;
}

static vh_status read_attribute(scanner *scan, vh_attribute *out)
{
    const char *kind;
    VH_TRY(read_name(scan, &out->name));
    VH_TRY(expect(scan, ":"));
    out->is_list = skip(scan, "list(");
    VH_TRY(read_name(scan, &kind));
    VH_TRY(expect(scan, out->is_list ? ")" : ""));
    for (int i = VH_FIRST_ATTRIBUTE_KIND; i < VH_ATTRIBUTE_KIND_END; i++) {
        if (g_strcmp0(vh_attribute_kinds[i].name, kind) == 0)
            out->kind = i;
    }
    VH_CHECK(out->kind, "'%s' is no kind of attribute", kind);
    return skip(scan, "=") ? read_default(scan, out) : VH_OK;
}

static vh_status read_argument(scanner *scan, const vh_signature *signature, vh_argument *out)
{
    VH_TRY(read_name(scan, &out->name));
    VH_TRY(expect(scan, ":"));
    VH_TRY(read_name(scan, &out->type));
    if (skip(scan, "*")) {
        out->count = out->type;
        const vh_attribute *count = vh_signature_attribute(signature, out->count);
        VH_CHECK(count && count->kind == VH__TF__ATTR_VALUE__VALUE_I && !count->is_list,
                 "'%s' is no int attribute", out->count);
        VH_TRY(read_name(scan, &out->type));
    }
    vh_dtype dtype;
    const vh_attribute *type = vh_signature_attribute(signature, out->type);
    VH_CHECK(type ? type->kind == VH__TF__ATTR_VALUE__VALUE_TYPE && !(type->is_list && out->count)
                  : vh_dtype_parse(out->type, &dtype) == VH_OK,
             "'%s' is neither an element type nor a type attribute", out->type);
    return VH_OK;
}

/* Room for every entry of a string, each of which has a colon. */
static void *make_room(scanner *scan, size_t entry_size)
{
    size_t count = 1;
    for (const char *c = scan->next; *c; c++)
        count += *c == ':';
    return vh_arena_alloc(scan->arena, count * entry_size);
}

static vh_status read_attributes(scanner *scan, vh_signature *out)
{
    out->attributes = make_room(scan, sizeof *out->attributes);
    for (; !at_end(scan); out->attribute_count++) {
        VH_TRY(expect(scan, out->attribute_count ? "," : ""));
        VH_TRY(read_attribute(scan, &out->attributes[out->attribute_count]));
    }
    return VH_OK;
}

static vh_status read_arguments(scanner *scan, vh_signature *out)
{
    out->arguments = make_room(scan, sizeof *out->arguments);
    bool in_outputs = false, first = true;
    while (!at_end(scan)) {
        if (!in_outputs && skip(scan, "->")) {
            in_outputs = first = true;
            continue;
        }
        VH_TRY(expect(scan, first ? "" : ","));
        vh_argument *argument = &out->arguments[out->argument_count++];
        argument->is_output = in_outputs;
        VH_TRY(read_argument(scan, out, argument));
        first = false;
    }
    return VH_OK;
}

vh_status vh_signature_parse(vh_arena *arena, const vh_op *op, vh_signature *out)
{
    *out = (vh_signature){0};
    VH_TRY(vh_context(read_attributes(&(scanner){arena, op->attributes ? op->attributes : ""}, out),
                      "the attributes of op %s", op->name));
    return vh_context(read_arguments(&(scanner){arena, op->arguments ? op->arguments : ""}, out),
                      "the arguments of op %s", op->name);
}

const vh_attribute *vh_signature_attribute(const vh_signature *signature, const char *name)
{
    for (size_t i = 0; i < signature->attribute_count; i++) {
        if (strcmp(signature->attributes[i].name, name) == 0)
            return &signature->attributes[i];
    }
    return NULL;
}
