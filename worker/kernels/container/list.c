/* Tensor lists: what loops of the second style gather their values in. */
#include "worker/kernels/array/move.h"
#include "worker/kernels/array/shape.h"
#include "worker/kernels/container/elements.h"
#include "worker/kernels/container/variant.h"

typedef struct list_state {
    vh_dtype dtype; /* VH_NO_DTYPE if the op takes lists of any type. */
    int64_t length; /* What a stacked list must have, or -1. */
    bool grows;
    vh_shape pattern;
} list_state;

static vh_status create_list_op(const vh_node *node, void **state)
{
    list_state *kept = *state = g_new0(list_state, 1);
    if (vh_attr_is_declared(node, "element_dtype"))
        VH_TRY(vh_attr_type(node, "element_dtype", &kept->dtype));
    if (vh_attr_is_declared(node, "num_elements"))
        VH_TRY(vh_attr_int64(node, "num_elements", &kept->length));
    if (vh_attr_is_declared(node, "resize_if_index_out_of_bounds"))
        VH_TRY(vh_attr_boolean(node, "resize_if_index_out_of_bounds", &kept->grows));
    if (vh_attr_is_declared(node, "element_shape"))
        VH_TRY(vh_attr_shape(node, "element_shape", &kept->pattern));
    return VH_OK;
}

static vh_status input_list(const vh_call *call, int index, const list_state *kept, vh_list **out)
{
    VH_TRY(vh_read_list(vh_call_input(call, index), out));
    VH_CHECK((*out)->dtype, "the variant is an optional, not a list");
    VH_CHECK(!kept->dtype || (*out)->dtype == kept->dtype, "the list holds %s, not %s",
             vh_dtype_name((*out)->dtype), vh_dtype_name(kept->dtype));
    return VH_OK;
}

/* Makes output 0 an empty list, whose elements have the shape that input `shape_index` gives. */
static vh_status new_list(vh_call *call, const list_state *kept, int shape_index, vh_list **out)
{
    vh_shape pattern;
    VH_TRY(vh_read_pattern(vh_call_input(call, shape_index), &pattern));
    g_autoptr(vh_tensor) variant = vh_list_new(kept->dtype, &pattern, out);
    vh_call_set_output(call, 0, variant);
    return VH_OK;
}

/* Makes output 0 the list of input 0, to be changed. In a loop it is the same one at each turn. */
static vh_status changed_list(vh_call *call, const list_state *kept, vh_list **out)
{
    const vh_tensor *input = vh_call_input(call, 0);
    VH_TRY(input_list(call, 0, kept, out));
    g_autoptr(vh_tensor) variant =
        vh_call_owns_first_input(call) ? vh_tensor_ref(input) : vh_list_copy(*out, out);
    vh_call_set_output(call, 0, variant);
    return VH_OK;
}

/* What the list and input `index` together know of the elements' shape. */
static vh_status read_element_pattern(const vh_call *call, int index, const vh_list *list,
                                      vh_shape *out)
{
    VH_TRY(vh_read_pattern(vh_call_input(call, index), out));
    return vh_pattern_merge(out, &list->pattern);
}

static vh_status check_index(const vh_list *list, int64_t index)
{
    VH_CHECK(index >= 0 && index < list->elements->len,
             "index %" PRId64 " is outside a list of %u elements", index, list->elements->len);
    return VH_OK;
}

/* An unset element reads as zeros, of the shape that input `shape_index` helps to settle. */
static vh_status element_output(vh_call *call, int output, const vh_list *list, int64_t index,
                                int shape_index, bool asks_others)
{
    VH_TRY(check_index(list, index));
    if (list->elements->pdata[index]) {
        vh_call_set_output(call, output, list->elements->pdata[index]);
        return VH_OK;
    }
    vh_shape shape;
    vh_tensor *zeros;
    VH_TRY(read_element_pattern(call, shape_index, list, &shape));
    if (asks_others && !vh_pattern_is_known(&shape))
        VH_TRY(vh_elements_settle_shape(list->elements, &shape));
    VH_CHECK(vh_pattern_is_known(&shape), "the element is unset, and its shape is not fully known");
    return vh_call_zero_output(call, output, &shape, &zeros);
}

static vh_status append(vh_list *list, const vh_tensor *value)
{
    VH_TRY(vh_elements_add(list->elements, NULL));
    return value ? vh_list_set(list, list->elements->len - 1, value) : VH_OK;
}

static vh_status append_all(vh_list *list, const GPtrArray *values)
{
    for (guint i = 0; i < values->len; i++)
        VH_TRY(append(list, values->pdata[i]));
    return VH_OK;
}

static vh_status empty(vh_call *call, void *state)
{
    vh_list *list;
    VH_TRY(new_list(call, state, 0, &list));
    return vh_read_int(vh_call_input(call, 1), "max_num_elements", &list->max_size);
}

static vh_status resize_to_input(const vh_call *call, vh_list *list)
{
    int64_t size;
    VH_TRY(vh_read_int(vh_call_input(call, 1), "the size", &size));
    return vh_elements_resize(list->elements, size);
}

static vh_status reserve(vh_call *call, void *state)
{
    vh_list *list;
    VH_TRY(new_list(call, state, 0, &list));
    return resize_to_input(call, list);
}

static vh_status resize(vh_call *call, void *state)
{
    vh_list *list;
    VH_TRY(changed_list(call, state, &list));
    return resize_to_input(call, list);
}

static vh_status length(vh_call *call, void *state)
{
    vh_list *list;
    VH_TRY(input_list(call, 0, state, &list));
    return vh_call_int_output(call, 0, VH_SCALAR, &(int64_t){list->elements->len});
}

static vh_status element_shape(vh_call *call, void *state)
{
    vh_list *list;
    VH_TRY(input_list(call, 0, state, &list));
    if (list->pattern.rank < 0)
        return vh_call_int_output(call, 0, VH_SCALAR, &(int64_t){-1});
    return vh_call_int_output(call, 0, VH_SHAPE(list->pattern.rank), list->pattern.dims);
}

static vh_status push_back(vh_call *call, void *state)
{
    vh_list *list;
    VH_TRY(changed_list(call, state, &list));
    VH_CHECK(list->max_size == -1 || list->elements->len < list->max_size,
             "the list is full at %" PRId64, list->max_size);
    return append(list, vh_call_input(call, 1));
}

static vh_status pop_back(vh_call *call, void *state)
{
    vh_list *list;
    VH_TRY(changed_list(call, state, &list));
    VH_CHECK(list->elements->len > 0, "the list is empty");
    VH_TRY(element_output(call, 1, list, list->elements->len - 1, 1, false));
    return vh_elements_resize(list->elements, list->elements->len - 1);
}

static vh_status get_item(vh_call *call, void *state)
{
    vh_list *list;
    int64_t index;
    VH_TRY(input_list(call, 0, state, &list));
    VH_TRY(vh_read_int(vh_call_input(call, 1), "index", &index));
    return element_output(call, 0, list, index, 2, true);
}

static vh_status put(vh_list *list, int64_t index, const vh_tensor *value, bool grows)
{
    if (grows && index >= list->elements->len)
        VH_TRY(vh_elements_resize(list->elements, index + 1));
    VH_TRY(check_index(list, index));
    return vh_list_set(list, index, value);
}

static vh_status set_item(vh_call *call, void *state)
{
    vh_list *list;
    int64_t index;
    VH_TRY(changed_list(call, state, &list));
    VH_TRY(vh_read_int(vh_call_input(call, 1), "index", &index));
    return put(list, index, vh_call_input(call, 2), ((const list_state *)state)->grows);
}

static vh_status from_tensor(vh_call *call, void *state)
{
    vh_list *list;
    g_autoptr(GPtrArray) rows = NULL;
    VH_TRY(new_list(call, state, 1, &list));
    VH_TRY(vh_elements_unstack(vh_call_input(call, 0), &rows));
    return append_all(list, rows);
}

static vh_status stack(vh_call *call, void *state)
{
    const list_state *kept = state;
    vh_list *list;
    vh_shape pattern;
    VH_TRY(input_list(call, 0, kept, &list));
    VH_CHECK(kept->length == -1 || kept->length == list->elements->len,
             "the list has %u elements, not %" PRId64, list->elements->len, kept->length);
    VH_TRY(read_element_pattern(call, 1, list, &pattern));
    return vh_stacked_output(call, list->elements, &pattern);
}

static vh_status gather(vh_call *call, void *state)
{
    const vh_tensor *indices = vh_call_input(call, 1);
    vh_list *list;
    vh_shape pattern;
    VH_TRY(input_list(call, 0, state, &list));
    VH_TRY(read_element_pattern(call, 2, list, &pattern));
    g_autoptr(GPtrArray) chosen = vh_elements_new();
    for (int64_t i = 0; i < vh_tensor_count(indices); i++) {
        int32_t index = ((const int32_t *)vh_tensor_data(indices))[i];
        VH_TRY(check_index(list, index));
        VH_TRY(vh_elements_add(chosen, list->elements->pdata[index]));
    }
    return vh_stacked_output(call, chosen, &pattern);
}

static vh_status scatter_rows(vh_list *list, const vh_tensor *tensor, const vh_tensor *indices,
                              bool grows)
{
    g_autoptr(GPtrArray) rows = NULL;
    VH_TRY(vh_elements_unstack(tensor, &rows));
    VH_CHECK(vh_shape_equal(vh_tensor_shape(indices), VH_SHAPE(rows->len)),
             "there must be an index for each of %u rows", rows->len);
    for (guint i = 0; i < rows->len; i++)
        VH_TRY(put(list, ((const int32_t *)vh_tensor_data(indices))[i], rows->pdata[i], grows));
    return VH_OK;
}

static vh_status scatter(vh_call *call, void *state)
{
    vh_list *list;
    int64_t size = -1;
    VH_TRY(new_list(call, state, 2, &list));
    if (vh_call_input_count(call) > 3)
        VH_TRY(vh_read_int(vh_call_input(call, 3), "num_elements", &size));
    VH_TRY(vh_elements_resize(list->elements, size == -1 ? 0 : size));
    return scatter_rows(list, vh_call_input(call, 0), vh_call_input(call, 1), size == -1);
}

static vh_status scatter_into(vh_call *call, void *state)
{
    vh_list *list;
    VH_TRY(changed_list(call, state, &list));
    return scatter_rows(list, vh_call_input(call, 1), vh_call_input(call, 2), true);
}

static vh_status split(vh_call *call, void *state)
{
    vh_list *list;
    g_autoptr(GPtrArray) parts = NULL;
    VH_TRY(new_list(call, state, 1, &list));
    VH_TRY(vh_elements_split(vh_call_input(call, 0), vh_call_input(call, 2), &parts));
    return append_all(list, parts);
}

static bool all_have_length(const vh_list *list, int64_t length)
{
    for (guint i = 0; i < list->elements->len; i++) {
        const vh_tensor *element = list->elements->pdata[i];
        if (element && (vh_rank(element) == 0 || vh_dim(element, 0) != length))
            return false;
    }
    return true;
}

/* The first dimension of the set elements if they agree on it, else -1. */
static int64_t shared_length(const vh_list *list)
{
    for (guint i = 0; i < list->elements->len; i++) {
        const vh_tensor *first = list->elements->pdata[i];
        if (first && vh_rank(first) > 0)
            return all_have_length(list, vh_dim(first, 0)) ? vh_dim(first, 0) : -1;
    }
    return -1;
}

static vh_status concat(vh_call *call, void *state)
{
    const list_state *kept = state;
    vh_list *list;
    vh_shape pattern = kept->pattern, row = {-1};
    vh_indices lengths = {0};
    VH_TRY(input_list(call, 0, kept, &list));
    if (vh_call_input_count(call) > 1) {
        VH_TRY(vh_read_pattern(vh_call_input(call, 1), &pattern));
        VH_TRY(vh_read_indices(vh_call_input(call, 2), "leading_dims", &lengths));
    }
    VH_CHECK(pattern.rank != 0 && list->pattern.rank != 0,
             "scalars have no axis to be joined along");
    /* The length of every unset element, if one is known. The attribute says nothing of it. */
    if (!lengths.data)
        pattern.dims[0] = -1;
    int64_t common = pattern.rank > 0 ? pattern.dims[0] : -1;
    if (common >= 0)
        VH_CHECK(all_have_length(list, common), "an element's length is not %" PRId64, common);
    else if (!lengths.data && !vh_pattern_is_known(&list->pattern))
        common = shared_length(list);
    VH_TRY(vh_pattern_merge(&pattern, &list->pattern));
    if (pattern.rank > 0)
        VH_TRY(vh_shape_splice(&pattern, 0, 1, VH_SCALAR, &row));
    g_autoptr(vh_tensor) same = NULL;
    if (common >= 0) {
        VH_TRY(vh_tensor_new(VH_INT64, VH_SHAPE(list->elements->len), &same));
        vh_fill(vh_tensor_data(same), &common, sizeof common, list->elements->len);
        VH_TRY(vh_read_indices(same, "lengths", &lengths));
    }
    return vh_joined_outputs(call, list->elements, &row, lengths);
}

static vh_status concat_lists(vh_call *call, void *state)
{
    vh_list *list, *other;
    VH_TRY(changed_list(call, state, &list));
    VH_TRY(input_list(call, 1, state, &other));
    return append_all(list, other->elements);
}

#define LIST_OP(name, arguments, attributes, compute) \
    {name, arguments, attributes, compute, create_list_op, g_free}
#define TYPED "element_dtype:type"
#define SHAPED "element_dtype:type, shape_type:type"

static const vh_op ops[] = {
    LIST_OP("EmptyTensorList", "element_shape:shape_type, max_num_elements:int32 -> handle:variant",
            SHAPED, empty),
    LIST_OP("TensorListReserve", "element_shape:shape_type, num_elements:int32 -> handle:variant",
            SHAPED, reserve),
    LIST_OP("TensorListResize", "input_handle:variant, size:int32 -> output_handle:variant", "",
            resize),
    LIST_OP("TensorListLength", "input_handle:variant -> length:int32", "", length),
    LIST_OP("TensorListElementShape", "input_handle:variant -> element_shape:shape_type",
            "shape_type:type", element_shape),
    LIST_OP("TensorListPushBack",
            "input_handle:variant, tensor:element_dtype -> output_handle:variant", TYPED,
            push_back),
    LIST_OP(
        "TensorListPopBack",
        "input_handle:variant, element_shape:int32 -> output_handle:variant, tensor:element_dtype",
        TYPED, pop_back),
    LIST_OP("TensorListGetItem",
            "input_handle:variant, index:int32, element_shape:int32 -> item:element_dtype", TYPED,
            get_item),
    LIST_OP("TensorListSetItem",
            "input_handle:variant, index:int32, item:element_dtype -> output_handle:variant",
            TYPED ", resize_if_index_out_of_bounds:bool=false", set_item),
    LIST_OP("TensorListFromTensor",
            "tensor:element_dtype, element_shape:shape_type -> output_handle:variant", SHAPED,
            from_tensor),
    LIST_OP("TensorListStack", "input_handle:variant, element_shape:int32 -> tensor:element_dtype",
            TYPED ", num_elements:int=-1", stack),
    LIST_OP("TensorListGather",
            "input_handle:variant, indices:int32, element_shape:int32 -> values:element_dtype",
            TYPED, gather),
    LIST_OP(
        "TensorListScatter",
        "tensor:element_dtype, indices:int32, element_shape:shape_type -> output_handle:variant",
        SHAPED, scatter),
    LIST_OP("TensorListScatterV2",
            "tensor:element_dtype, indices:int32, element_shape:shape_type, num_elements:int32 -> "
            "output_handle:variant",
            SHAPED, scatter),
    LIST_OP("TensorListScatterIntoExistingList",
            "input_handle:variant, tensor:element_dtype, indices:int32 -> output_handle:variant",
            TYPED, scatter_into),
    LIST_OP(
        "TensorListSplit",
        "tensor:element_dtype, element_shape:shape_type, lengths:int64 -> output_handle:variant",
        SHAPED, split),
    LIST_OP("TensorListConcat", "input_handle:variant -> tensor:element_dtype, lengths:int64",
            TYPED ", element_shape:shape=null", concat),
    LIST_OP("TensorListConcatV2",
            "input_handle:variant, element_shape:shape_type, leading_dims:int64 -> "
            "tensor:element_dtype, lengths:int64",
            SHAPED, concat),
    LIST_OP("TensorListConcatLists", "input_a:variant, input_b:variant -> output:variant", TYPED,
            concat_lists),
};
VH_OPS("Lists and optionals", ops);
