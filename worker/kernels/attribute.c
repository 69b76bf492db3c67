/* The attribute getters of varhold/kernel.h. */
#include "common/tensorflow_types.h"
#include "worker/kernels/node.h"
#include "worker/kernels/op.h"

/* An attribute as an array, so that one value and a list are read alike. */
typedef struct attribute_view {
    int kind; /* 0 for an empty list, which is of every kind. */
    bool is_list;
    size_t count;
    const char *elements;
} attribute_view;

static const Vh__Tf__AttrValue *find_value(const vh_node *node, const char *name)
{
    for (size_t i = node->def->n_attr; i-- > 0;) {
        const Vh__Tf__Attr *attr = node->def->attr[i];
        if (attr->value && strcmp(attr->key, name) == 0)
            return attr->value;
    }
    const vh_attribute *declared = vh_signature_attribute(&node->signature, name);
    return declared ? declared->fallback : NULL;
}

static vh_status find_view(const vh_node *node, const char *name, attribute_view *out)
{
    VH_REQUIRE(node && name);
    const Vh__Tf__AttrValue *value = find_value(node, name);
    if (!value)
        return vh_fail(VH_NOT_FOUND, "attribute '%s' is missing", name);
    VH_CHECK(value->value_case != VH__TF__ATTR_VALUE__VALUE_PLACEHOLDER,
             "attribute '%s' is the unbound placeholder '%s'", name, value->placeholder);
    if ((int)value->value_case >= VH_FIRST_ATTRIBUTE_KIND) {
        *out = (attribute_view){value->value_case, false, 1, (const char *)&value->i};
        return VH_OK;
    }
    /* Old graphs write an empty list as no value at all. */
    *out = (attribute_view){.is_list = true};
    for (int i = VH_FIRST_ATTRIBUTE_KIND; value->value_case && i < VH_ATTRIBUTE_KIND_END; i++) {
        const vh_attribute_kind *kind = &vh_attribute_kinds[i];
        size_t count = kind->name ? G_STRUCT_MEMBER(size_t, value->list, kind->count_offset) : 0;
        if (count == 0)
            continue;
        VH_CHECK(!out->kind, "attribute '%s' is a list of several kinds", name);
        *out = (attribute_view){i, true, count,
                                G_STRUCT_MEMBER(const char *, value->list, kind->elements_offset)};
    }
    return VH_OK;
}

bool vh_attr_exists(const vh_node *node, const char *name)
{
    return node && name && find_value(node, name);
}

bool vh_attr_is_declared(const vh_node *node, const char *name)
{
    return vh_signature_attribute(&node->signature, name);
}

vh_status vh_attr_size(const vh_node *node, const char *name, int64_t *list_size,
                       int64_t *total_size)
{
    VH_REQUIRE(list_size && total_size);
    attribute_view view;
    VH_TRY(find_view(node, name, &view));
    const vh_attribute *declared = vh_signature_attribute(&node->signature, name);
    int kind = !view.kind && declared ? (int)declared->kind : view.kind;
    bool strings = kind == VH__TF__ATTR_VALUE__VALUE_S;
    *list_size = view.is_list ? (int64_t)view.count : -1;
    *total_size = strings || kind == VH__TF__ATTR_VALUE__VALUE_SHAPE ? 0 : -1;
    for (size_t i = 0; *total_size >= 0 && i < view.count; i++)
        *total_size += strings ? ((const ProtobufCBinaryData *)view.elements)[i].len
                               : ((Vh__Tf__Shape *const *)view.elements)[i]->n_dim;
    return VH_OK;
}

/* Each turns one element of the message into what its getter gives. */
typedef vh_status convert_fn(const vh_node *node, const void *element, void *out);

static vh_status convert_type(const vh_node *, const void *element, void *out)
{
    int32_t number = *(const int32_t *)element;
    vh_dtype dtype = vh_base_dtype(number);
    VH_CHECK(vh_dtype_get(dtype), "element type %d is not supported", number);
    *(vh_dtype *)out = dtype;
    return VH_OK;
}

static vh_status convert_int32(const vh_node *, const void *element, void *out)
{
    int64_t value = *(const int64_t *)element;
    VH_CHECK(value == (int32_t)value, "%" PRId64 " does not fit int32", value);
    *(int32_t *)out = (int32_t)value;
    return VH_OK;
}

static vh_status convert_shape(const vh_node *, const void *element, void *out)
{
    return vh_pattern_from_proto(*(Vh__Tf__Shape *const *)element, out);
}

static vh_status convert_tensor(const vh_node *node, const void *element, void *out)
{
    vh_tensor *tensor;
    VH_TRY(vh_tensor_from_proto(*(Vh__Tf__Tensor *const *)element, &tensor));
    g_ptr_array_add(node->tensors, tensor);
    *(const vh_tensor **)out = tensor;
    return VH_OK;
}

#define CONVERT(kind, From, To, expression)                                                    \
    static vh_status convert_##kind([[maybe_unused]] const vh_node *node, const void *element, \
                                    void *out)                                                 \
    {                                                                                          \
        From const value = *(From const *)element;                                             \
        *(To *)out = (expression);                                                             \
        return VH_OK;                                                                          \
    }
CONVERT(int64, int64_t, int64_t, value)
CONVERT(float32, float, float, value)
CONVERT(boolean, protobuf_c_boolean, bool, value != 0)
CONVERT(string, ProtobufCBinaryData, vh_string,
        ((vh_string){value.len ? (const char *)value.data : "", value.len}))
CONVERT(function, Vh__Tf__FunctionRef *, const char *, value->name)

typedef struct getter {
    int kind;
    size_t size;
    convert_fn *convert;
} getter;

/* `count` is NULL for one value. */
static vh_status get(const vh_node *node, const char *name, getter wanted, size_t capacity,
                     void *out, size_t *count)
{
    VH_REQUIRE(out || capacity == 0);
    attribute_view view;
    VH_TRY(find_view(node, name, &view));
    const vh_attribute_kind *kind = &vh_attribute_kinds[wanted.kind];
    VH_CHECK(view.is_list == (count != NULL) && (!view.kind || view.kind == wanted.kind),
             "attribute '%s' is %s%s, not %s%s", name, view.is_list ? "a list of " : "",
             view.kind ? vh_attribute_kinds[view.kind].name : "nothing", count ? "a list of " : "",
             kind->name);
    if (count)
        *count = view.count;
    if (view.count > capacity)
        return vh_fail(VH_LIMIT, "attribute '%s' has %zu values, but there is room for %zu", name,
                       view.count, capacity);
    if (view.count == 0)
        return VH_OK;
    /* Staged, so that a failure half way leaves the caller's array alone. */
    g_autofree char *staged = g_malloc0_n(view.count, wanted.size);
    for (size_t i = 0; i < view.count; i++)
        VH_TRY(vh_context(
            wanted.convert(node, view.elements + i * kind->element_size, staged + i * wanted.size),
            "attribute '%s'", name));
    memcpy(out, staged, view.count * wanted.size);
    return VH_OK;
}

#define GETTERS(kind, T, CASE)                                                              \
    static const getter kind##_getter = {VH__TF__ATTR_VALUE__VALUE_##CASE, sizeof(T),       \
                                         convert_##kind};                                   \
    vh_status vh_attr_##kind(const vh_node *node, const char *name, T *out)                 \
    {                                                                                       \
        return get(node, name, kind##_getter, 1, (void *)out, NULL);                        \
    }                                                                                       \
    vh_status vh_attr_##kind##_list(const vh_node *node, const char *name, size_t capacity, \
                                    T *out, size_t *count)                                  \
    {                                                                                       \
        VH_REQUIRE(count);                                                                  \
        return get(node, name, kind##_getter, capacity, (void *)out, count);                \
    }
GETTERS(type, vh_dtype, TYPE)
GETTERS(int32, int32_t, I)
GETTERS(int64, int64_t, I)
GETTERS(float32, float, F)
GETTERS(boolean, bool, B)
GETTERS(string, vh_string, S)
GETTERS(shape, vh_shape, SHAPE)
GETTERS(tensor, const vh_tensor *, TENSOR)
GETTERS(function, const char *, FUNC)

static vh_status get_as_int(const vh_node *node, const char *name, int64_t *out)
{
    const vh_attribute *declared = vh_signature_attribute(&node->signature, name);
    if (declared && declared->kind == VH__TF__ATTR_VALUE__VALUE_B) {
        bool flag = false;
        VH_TRY(vh_attr_boolean(node, name, &flag));
        *out = flag;
    } else if (declared && declared->kind == VH__TF__ATTR_VALUE__VALUE_TYPE) {
        vh_dtype dtype = VH_NO_DTYPE;
        VH_TRY(vh_attr_type(node, name, &dtype));
        *out = dtype;
    } else {
        VH_TRY(vh_attr_int64(node, name, out));
    }
    return VH_OK;
}

vh_status vh_keep_ints(const vh_node *node, const char *const *names, void **state)
{
    int64_t *values = *state = g_new0(int64_t, g_strv_length((char **)names));
    for (size_t i = 0; names[i]; i++)
        VH_TRY(get_as_int(node, names[i], &values[i]));
    return VH_OK;
}

vh_status vh_attr_choice(const vh_node *node, const char *name, const char *const *choices,
                         int *out)
{
    vh_string value = {"", 0};
    VH_TRY(vh_attr_string(node, name, &value));
    for (int i = 0; choices[i]; i++) {
        if (strlen(choices[i]) == value.size && memcmp(choices[i], value.data, value.size) == 0) {
            *out = i;
            return VH_OK;
        }
    }
    g_autofree char *list = g_strjoinv("', '", (char **)choices);
    return vh_fail(VH_INVALID_ARGUMENT, "attribute '%s' is '%.*s', not one of '%s'", name,
                   (int)MIN(value.size, 100), value.data, list);
}
