#include "worker/kernels/container/variant.h"

#include "worker/kernels/array/shape.h"
#include "worker/kernels/container/elements.h"
#include "worker/kernels/math/combine.h"

enum {
    MAX_DEPTH = 100 /* Variants are freed and added by recursion. */
};

static void destroy_list(void *object)
{
    g_ptr_array_unref(((vh_list *)object)->elements);
    g_free(object);
}

static const vh_object_type list_type = {"list", destroy_list};

vh_tensor *vh_list_new(vh_dtype dtype, const vh_shape *pattern, vh_list **out)
{
    *out = g_new(vh_list, 1);
    **out = (vh_list){dtype, *pattern, -1, 0, vh_elements_new()};
    return vh_tensor_new_object(VH_VARIANT, &list_type, *out);
}

vh_tensor *vh_list_copy(const vh_list *list, vh_list **out)
{
    vh_tensor *variant = vh_list_new(list->dtype, &list->pattern, out);
    (*out)->max_size = list->max_size;
    (*out)->depth = list->depth;
    g_ptr_array_set_size((*out)->elements, (int)list->elements->len);
    for (guint i = 0; i < list->elements->len; i++)
        vh_elements_set((*out)->elements, i, list->elements->pdata[i]);
    return variant;
}

vh_status vh_read_list(const vh_tensor *variant, vh_list **out)
{
    *out = vh_tensor_object(variant, &list_type);
    VH_CHECK(*out, "the variant is neither a list nor an optional");
    return VH_OK;
}

vh_status vh_list_set(vh_list *list, int64_t index, const vh_tensor *value)
{
    VH_CHECK(!list->dtype || vh_tensor_dtype(value) == list->dtype, "the list holds %s, not %s",
             vh_dtype_name(list->dtype), vh_dtype_name(vh_tensor_dtype(value)));
    VH_CHECK(vh_shape_matches(&list->pattern, vh_tensor_shape(value)),
             "the shape %s does not fit the list's, %s", VH_SHAPE_TEXT(value),
             vh_shape_format(&list->pattern).text);
    const vh_list *inner = vh_tensor_object(value, &list_type);
    if (inner && inner->depth >= MAX_DEPTH)
        return vh_fail(VH_LIMIT, "variants nest more than %d deep", MAX_DEPTH);
    list->depth = MAX(list->depth, inner ? inner->depth + 1 : 0);
    vh_elements_set(list->elements, index, value);
    return VH_OK;
}

vh_status vh_variant_zeros(const vh_tensor *variant, vh_tensor **out)
{
    vh_list *list, *zeros;
    VH_TRY(vh_read_list(variant, &list));
    g_autoptr(vh_tensor) result = vh_list_copy(list, &zeros);
    for (guint i = 0; i < list->elements->len; i++) {
        const vh_tensor *element = list->elements->pdata[i];
        g_autoptr(vh_tensor) zero = NULL;
        if (element && vh_tensor_dtype(element) == VH_VARIANT)
            VH_TRY(vh_variant_zeros(element, &zero));
        else if (element)
            VH_TRY(vh_tensor_zeros(vh_tensor_dtype(element), vh_tensor_shape(element), &zero));
        vh_elements_set(zeros->elements, i, zero);
    }
    *out = g_steal_pointer(&result);
    return VH_OK;
}

vh_status vh_variant_add(const vh_tensor *a, const vh_tensor *b, vh_tensor **out)
{
    vh_list *first, *second, *sum;
    VH_TRY(vh_read_list(a, &first));
    VH_TRY(vh_read_list(b, &second));
    VH_CHECK(first->dtype == second->dtype && first->elements->len == second->elements->len,
             "cannot add lists of %u %s and %u %s", first->elements->len,
             vh_dtype_name(first->dtype), second->elements->len, vh_dtype_name(second->dtype));
    g_autoptr(vh_tensor) result = vh_list_copy(first, &sum);
    VH_TRY(vh_pattern_merge(&sum->pattern, &second->pattern));
    for (guint i = 0; i < sum->elements->len; i++) {
        const vh_tensor *x = first->elements->pdata[i], *y = second->elements->pdata[i];
        g_autoptr(vh_tensor) both = NULL;
        if (x && y)
            VH_TRY(
                (vh_tensor_dtype(x) == VH_VARIANT ? vh_variant_add : vh_tensor_add)(x, y, &both));
        if (y)
            VH_TRY(vh_list_set(sum, i, both ? both : y));
    }
    *out = g_steal_pointer(&result);
    return VH_OK;
}

vh_status vh_add_variant_inputs(vh_call *call)
{
    g_autoptr(vh_tensor) sum = vh_tensor_ref(vh_call_input(call, 0));
    for (int i = 1; i < vh_call_input_count(call); i++) {
        g_autoptr(vh_tensor) so_far = g_steal_pointer(&sum);
        VH_TRY(vh_variant_add(so_far, vh_call_input(call, i), &sum));
    }
    vh_call_set_output(call, 0, sum);
    return VH_OK;
}

static vh_status make_optional(vh_call *call, void *)
{
    vh_list *optional;
    g_autoptr(vh_tensor) variant = vh_list_new(VH_NO_DTYPE, &(vh_shape){-1}, &optional);
    VH_TRY(vh_elements_resize(optional->elements, vh_call_input_count(call)));
    for (int i = 0; i < vh_call_input_count(call); i++)
        VH_TRY(vh_list_set(optional, i, vh_call_input(call, i)));
    vh_call_set_output(call, 0, variant);
    return VH_OK;
}

static vh_status read_optional(const vh_call *call, vh_list **out)
{
    VH_TRY(vh_read_list(vh_call_input(call, 0), out));
    VH_CHECK(!(*out)->dtype, "the variant is a list, not an optional");
    return VH_OK;
}

static vh_status has_value(vh_call *call, void *)
{
    vh_list *optional;
    vh_tensor *output;
    VH_TRY(read_optional(call, &optional));
    VH_TRY(vh_call_new_output(call, 0, VH_SCALAR, &output));
    *(bool *)vh_tensor_data(output) = optional->elements->len > 0;
    return VH_OK;
}

static vh_status get_value(vh_call *call, void *)
{
    vh_list *optional;
    VH_TRY(read_optional(call, &optional));
    VH_CHECK((int)optional->elements->len == vh_call_output_count(call),
             "the optional has %u values, not %d", optional->elements->len,
             vh_call_output_count(call));
    for (int i = 0; i < vh_call_output_count(call); i++)
        vh_call_set_output(call, i, optional->elements->pdata[i]);
    return VH_OK;
}

static const vh_op ops[] = {
    {"OptionalNone", "-> optional:variant", "", make_optional},
    {"OptionalFromValue", "components:Toutput_types -> optional:variant",
     "Toutput_types:list(type)", make_optional},
    {"OptionalHasValue", "optional:variant -> has_value:bool", "", has_value},
    {"OptionalGetValue", "optional:variant -> components:output_types",
     "output_types:list(type), output_shapes:list(shape)", get_value},
};
VH_OPS("Lists and optionals", ops);
