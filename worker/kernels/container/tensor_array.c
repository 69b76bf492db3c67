/* Tensor arrays: what loops of the first style write once and read by index. */
#include "worker/kernels/array/shape.h"
#include "worker/kernels/container/elements.h"
#include "worker/kernels/container/handle.h"
#include "worker/kernels/math/combine.h"
#include "worker/kernels/text/strings.h"

/* What is known of an element beside its value. */
typedef struct record {
    bool was_read;
    int rank;
    int64_t *dims; /* Set by a write, and kept for the gradient, whose unset elements are zeros. */
} record;

typedef struct array_options {
    vh_dtype dtype;
    vh_shape pattern;
    bool grows, clears, has_one_shape;
    bool is_gradient; /* Writes to one index add up. */
} array_options;

typedef struct tensor_array {
    array_options is;
    GMutex lock;
    GPtrArray *values; /* NULL once it is closed. */
    GArray *records;
    GHashTable *gradients; /* Their handles, by source. */
} tensor_array;

static void destroy_array(void *object)
{
    tensor_array *array = object;
    g_clear_pointer(&array->values, g_ptr_array_unref);
    g_array_unref(array->records);
    g_hash_table_unref(array->gradients);
    g_mutex_clear(&array->lock);
    g_free(array);
}

static const vh_object_type array_type = {"tensor array", destroy_array};

static void clear_record(void *element)
{
    g_free(((record *)element)->dims);
}

static void note_shape(record *entry, int rank, const int64_t *dims)
{
    g_free(entry->dims);
    entry->rank = rank;
    entry->dims = memcpy(g_new(int64_t, rank + 1), dims, rank * sizeof *dims);
}

static vh_status resize(tensor_array *array, int64_t size)
{
    VH_TRY(vh_elements_resize(array->values, size));
    g_array_set_size(array->records, size);
    return VH_OK;
}

static vh_tensor *new_array(const array_options *options, tensor_array **out)
{
    tensor_array *array = *out = g_new(tensor_array, 1);
    *array = (tensor_array){
        *options, .values = vh_elements_new(), g_array_new(false, true, sizeof(record)),
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)vh_tensor_free)};
    g_array_set_clear_func(array->records, clear_record);
    g_mutex_init(&array->lock);
    return vh_tensor_new_object(VH_RESOURCE, &array_type, array);
}

static vh_status check_index(const tensor_array *array, int64_t index)
{
    VH_CHECK(index >= 0 && index < array->values->len,
             "index %" PRId64 " is outside a tensor array of size %u", index, array->values->len);
    return VH_OK;
}

static vh_status check_dtype(const tensor_array *array, vh_dtype dtype)
{
    VH_CHECK(dtype == array->is.dtype, "the tensor array holds %s, not %s",
             vh_dtype_name(array->is.dtype), vh_dtype_name(dtype));
    return VH_OK;
}

static vh_status write_element(tensor_array *array, int64_t index, const vh_tensor *value)
{
    const vh_shape *shape = vh_tensor_shape(value);
    if (array->is.grows && index >= array->values->len)
        VH_TRY(resize(array, index + 1));
    VH_TRY(check_index(array, index));
    VH_TRY(check_dtype(array, vh_tensor_dtype(value)));
    VH_CHECK(vh_shape_matches(&array->is.pattern, shape),
             "the shape %s does not fit the tensor array's, %s", VH_SHAPE_TEXT(value),
             vh_shape_format(&array->is.pattern).text);
    record *entry = &g_array_index(array->records, record, index);
    VH_CHECK(!entry->was_read, "index %" PRId64 " cannot be written after it was read", index);
    VH_CHECK(!entry->dims || array->is.is_gradient, "index %" PRId64 " was already written", index);
    VH_CHECK(
        !entry->dims || (entry->rank == shape->rank &&
                         memcmp(entry->dims, shape->dims, shape->rank * sizeof *shape->dims) == 0),
        "the gradient of index %" PRId64 " cannot have the shape %s", index, VH_SHAPE_TEXT(value));
    g_autoptr(vh_tensor) sum = NULL;
    if (array->values->pdata[index])
        VH_TRY(vh_tensor_add(array->values->pdata[index], value, &sum));
    vh_elements_set(array->values, index, sum ? sum : value);
    note_shape(entry, shape->rank, shape->dims);
    if (array->is.has_one_shape)
        array->is.pattern = *shape;
    return VH_OK;
}

/* Adds the element to `out`. */
static vh_status read_element(tensor_array *array, int64_t index, GPtrArray *out)
{
    VH_TRY(check_index(array, index));
    record *entry = &g_array_index(array->records, record, index);
    VH_CHECK(!entry->was_read || !array->is.clears,
             "index %" PRId64 " was cleared when it was first read", index);
    g_autoptr(vh_tensor) value = vh_tensor_ref(array->values->pdata[index]);
    if (!value) {
        vh_shape shape = array->is.pattern;
        if (entry->dims)
            VH_TRY(vh_shape_set(&shape, entry->rank, entry->dims));
        VH_CHECK(vh_pattern_is_known(&shape),
                 "index %" PRId64 " was not written, and its shape is not fully known", index);
        VH_TRY(vh_tensor_zeros(array->is.dtype, &shape, &value));
    }
    entry->was_read = true;
    if (array->is.clears)
        vh_elements_set(array->values, index, NULL);
    return vh_elements_add(out, value);
}

/* A flow carries no value. It only orders the ops on an array. */
static vh_status flow_output(vh_call *call, int index)
{
    vh_tensor *flow;
    return vh_call_zero_output(call, index, VH_SCALAR, &flow);
}

static vh_status create_array(const vh_node *node, void **state)
{
    array_options *options = *state = g_new0(array_options, 1);
    VH_TRY(vh_attr_type(node, "dtype", &options->dtype));
    VH_CHECK(options->dtype != VH_RESOURCE, "a tensor array cannot hold resources");
    VH_TRY(vh_attr_shape(node, "element_shape", &options->pattern));
    VH_TRY(vh_attr_boolean(node, "dynamic_size", &options->grows));
    VH_TRY(vh_attr_boolean(node, "clear_after_read", &options->clears));
    return vh_attr_boolean(node, "identical_element_shapes", &options->has_one_shape);
}

static vh_status make_array(vh_call *call, void *state)
{
    int64_t size;
    tensor_array *array;
    VH_TRY(vh_read_int(vh_call_input(call, 0), "size", &size));
    g_autoptr(vh_tensor) handle = new_array(state, &array);
    VH_TRY(resize(array, size));
    vh_call_set_output(call, 0, handle);
    return flow_output(call, 1);
}

/* The attributes of the ops that use an array. Each has one at most. */
typedef struct use_state {
    vh_arena *arena;
    vh_string source;
    vh_shape pattern;
} use_state;

static vh_status create_use(const vh_node *node, void **state)
{
    use_state *kept = vh_arena_state_new(state, sizeof *kept);
    if (vh_attr_is_declared(node, "source"))
        return vh_keep_string(node, "source", kept->arena, &kept->source);
    const char *name =
        vh_attr_is_declared(node, "element_shape") ? "element_shape" : "element_shape_except0";
    return vh_attr_is_declared(node, name) ? vh_attr_shape(node, name, &kept->pattern) : VH_OK;
}

typedef vh_status array_fn(vh_call *call, const use_state *kept, tensor_array *array);

static vh_status with_array(vh_call *call, void *state)
{
    g_autoptr(vh_tensor) holder = NULL;
    tensor_array *array;
    VH_TRY(vh_read_handle(call, NULL, &array_type, &holder, &array));
    VH_HOLD(&array->lock);
    VH_CHECK(array->values, "the tensor array is closed");
    return (*(array_fn *const *)vh_call_op(call)->data)(call, state, array);
}

static vh_status gradient(vh_call *call, const use_state *kept, tensor_array *array)
{
    vh_tensor *handle = g_hash_table_lookup(array->gradients, kept->source.data);
    if (!handle) {
        array->is.grows = false;
        array_options options = array->is;
        options.is_gradient = options.clears = true;
        tensor_array *made;
        handle = new_array(&options, &made);
        g_hash_table_insert(array->gradients, g_strdup(kept->source.data), handle);
        VH_TRY(resize(made, array->values->len));
        for (guint i = 0; i < array->records->len; i++) {
            const record *entry = &g_array_index(array->records, record, i);
            if (entry->dims)
                note_shape(&g_array_index(made->records, record, i), entry->rank, entry->dims);
        }
    }
    vh_call_set_output(call, 0, handle);
    return flow_output(call, 1);
}

static vh_status write_one(vh_call *call, const use_state *, tensor_array *array)
{
    int64_t index;
    VH_TRY(vh_read_int(vh_call_input(call, 1), "index", &index));
    VH_TRY(write_element(array, index, vh_call_input(call, 2)));
    vh_call_set_output(call, 0, vh_call_input(call, 3));
    return VH_OK;
}

static vh_status read_one(vh_call *call, const use_state *, tensor_array *array)
{
    int64_t index;
    g_autoptr(GPtrArray) values = vh_elements_new();
    VH_TRY(vh_read_int(vh_call_input(call, 1), "index", &index));
    VH_TRY(check_dtype(array, vh_call_output_dtype(call, 0)));
    VH_TRY(read_element(array, index, values));
    vh_call_set_output(call, 0, values->pdata[0]);
    return VH_OK;
}

static vh_status gather(vh_call *call, const use_state *kept, tensor_array *array)
{
    const vh_tensor *indices = vh_call_input(call, 1);
    VH_TRY(vh_expect_rank(indices, "indices", 1));
    VH_TRY(check_dtype(array, vh_call_output_dtype(call, 0)));
    VH_TRY(vh_pattern_merge(&array->is.pattern, &kept->pattern));
    g_autoptr(GPtrArray) values = vh_elements_new();
    for (int64_t i = 0; i < vh_tensor_count(indices); i++)
        VH_TRY(read_element(array, ((const int32_t *)vh_tensor_data(indices))[i], values));
    return vh_stacked_output(call, values, &array->is.pattern);
}

static vh_status scatter(vh_call *call, const use_state *, tensor_array *array)
{
    const vh_tensor *indices = vh_call_input(call, 1);
    g_autoptr(GPtrArray) rows = NULL;
    VH_TRY(vh_elements_unstack(vh_call_input(call, 2), &rows));
    VH_CHECK(vh_shape_equal(vh_tensor_shape(indices), VH_SHAPE(rows->len)),
             "there must be an index for each of %u rows", rows->len);
    for (guint i = 0; i < rows->len; i++)
        VH_TRY(write_element(array, ((const int32_t *)vh_tensor_data(indices))[i], rows->pdata[i]));
    return flow_output(call, 0);
}

static vh_status concat(vh_call *call, const use_state *kept, tensor_array *array)
{
    VH_TRY(check_dtype(array, vh_call_output_dtype(call, 0)));
    g_autoptr(GPtrArray) values = vh_elements_new();
    for (guint i = 0; i < array->values->len; i++)
        VH_TRY(read_element(array, i, values));
    return vh_joined_outputs(call, values, &kept->pattern, (vh_indices){0});
}

static vh_status split(vh_call *call, const use_state *, tensor_array *array)
{
    g_autoptr(GPtrArray) parts = NULL;
    VH_TRY(vh_elements_split(vh_call_input(call, 1), vh_call_input(call, 2), &parts));
    VH_CHECK(parts->len >= array->values->len, "there must be a length for each of %u elements",
             array->values->len);
    for (guint i = 0; i < parts->len; i++)
        VH_TRY(write_element(array, i, parts->pdata[i]));
    return flow_output(call, 0);
}

static vh_status size(vh_call *call, const use_state *, tensor_array *array)
{
    return vh_call_int_output(call, 0, VH_SCALAR, &(int64_t){array->values->len});
}

static vh_status close_array(vh_call *, const use_state *, tensor_array *array)
{
    g_clear_pointer(&array->values, g_ptr_array_unref);
    return VH_OK;
}

#define USES(function) \
    with_array, create_use, vh_arena_state_free, &(array_fn *const){function}, VH_OP_STATEFUL
#define FLOWS "flow_in:float32 -> flow_out:float32"

static const vh_op ops[] = {
    {"TensorArrayV3", "size:int32 -> handle:resource, flow:float32",
     "dtype:type, element_shape:shape=null, dynamic_size:bool=false, clear_after_read:bool=true, "
     "identical_element_shapes:bool=false, tensor_array_name:string=\"\"",
     make_array, create_array, g_free, .flags = VH_OP_STATEFUL},
    {"TensorArrayGradV3",
     "handle:resource, flow_in:float32 -> grad_handle:resource, flow_out:float32", "source:string",
     USES(gradient)},
    {"TensorArrayWriteV3", "handle:resource, index:int32, value:T, " FLOWS, "T:type",
     USES(write_one)},
    {"TensorArrayReadV3", "handle:resource, index:int32, flow_in:float32 -> value:dtype",
     "dtype:type", USES(read_one)},
    {"TensorArrayGatherV3", "handle:resource, indices:int32, flow_in:float32 -> value:dtype",
     "dtype:type, element_shape:shape=null", USES(gather)},
    {"TensorArrayScatterV3", "handle:resource, indices:int32, value:T, " FLOWS, "T:type",
     USES(scatter)},
    {"TensorArrayConcatV3", "handle:resource, flow_in:float32 -> value:dtype, lengths:int64",
     "dtype:type, element_shape_except0:shape=null", USES(concat)},
    {"TensorArraySplitV3", "handle:resource, value:T, lengths:int64, " FLOWS, "T:type",
     USES(split)},
    {"TensorArraySizeV3", "handle:resource, flow_in:float32 -> size:int32", "", USES(size)},
    {"TensorArrayCloseV3", "handle:resource ->", "", USES(close_array)},
};
VH_OPS("Stacks and tensor arrays", ops);
