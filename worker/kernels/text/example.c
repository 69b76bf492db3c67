/* Parsing batches of tf.train.Example into dense, sparse and ragged tensors. */
#include "worker/kernels/array/move.h"
#include "worker/kernels/array/shape.h"
#include "worker/kernels/sparse/ragged.h"
#include "worker/kernels/text/feature.h"

/* Features are numbered with the sparse ones first, then the dense, then the ragged. */
typedef struct example_state {
    vh_arena *arena;
    size_t sparse, dense, ragged;
    vh_shape *dense_shapes;
    vh_string *keys; /* Set at each run, unless they are attributes. */
} example_state;

static vh_status list_size(const vh_node *node, const char *name, size_t *out)
{
    int64_t size, unused;
    VH_TRY(vh_attr_size(node, name, &size, &unused));
    *out = MAX(size, 0);
    return VH_OK;
}

static vh_status expect_count(const vh_node *node, const char *name, size_t wanted)
{
    int64_t count;
    if (!vh_attr_is_declared(node, name))
        return VH_OK;
    VH_TRY(vh_attr_int64(node, name, &count));
    VH_CHECK(count == (int64_t)wanted, "%s is %" PRId64 ", but there are %zu types", name, count,
             wanted);
    return VH_OK;
}

static vh_status create_parser(const vh_node *node, void **state)
{
    example_state *kept = vh_arena_state_new(state, sizeof *kept);
    size_t shapes, splits = 0;
    VH_TRY(list_size(node, "sparse_types", &kept->sparse));
    VH_TRY(list_size(node, "Tdense", &kept->dense));
    if (vh_attr_is_declared(node, "ragged_value_types")) {
        VH_TRY(list_size(node, "ragged_value_types", &kept->ragged));
        VH_TRY(list_size(node, "ragged_split_types", &splits));
    }
    VH_TRY(expect_count(node, "Nsparse", kept->sparse));
    VH_TRY(expect_count(node, "num_sparse", kept->sparse));
    VH_TRY(expect_count(node, "Ndense", kept->dense));
    VH_TRY(vh_keep_list_room(node, "dense_shapes", kept->arena, sizeof(vh_shape),
                             &kept->dense_shapes, &shapes));
    VH_TRY(vh_attr_shape_list(node, "dense_shapes", shapes, kept->dense_shapes, &shapes));
    VH_CHECK(shapes == kept->dense && splits == kept->ragged,
             "the lists of types and shapes differ in length");
    kept->keys = vh_arena_alloc(kept->arena,
                                (kept->sparse + kept->dense + kept->ragged) * sizeof(vh_string));
    return VH_OK;
}

static vh_status create_single_parser(const vh_node *node, void **state)
{
    VH_TRY(create_parser(node, state));
    example_state *kept = *state;
    size_t sparse, dense;
    VH_TRY(vh_attr_string_list(node, "sparse_keys", kept->sparse, kept->keys, &sparse));
    VH_TRY(vh_attr_string_list(node, "dense_keys", kept->dense, kept->keys + kept->sparse, &dense));
    VH_CHECK(sparse == kept->sparse && dense == kept->dense, "there must be a key for each type");
    for (size_t i = 0; i < sparse + dense; i++)
        kept->keys[i].data = vh_arena_copy(kept->arena, kept->keys[i].data, kept->keys[i].size);
    return VH_OK;
}

typedef struct batch {
    vh_call *call;
    const example_state *kept;
    int64_t rows, row;
    bool is_single;      /* One example, whose outputs have no axis for the batch. */
    GHashTable *numbers; /* The keys, whose places in `kept->keys` are their numbers. */
    vh_string *features; /* [feature, row], empty where an example lacks one. */
    int64_t *splits;     /* For the feature at hand: where each row's values begin. */
    int64_t longest;
} batch;

static void note_feature(void *context, vh_string name, vh_string feature)
{
    batch *examples = context;
    const vh_string *key = g_hash_table_lookup(examples->numbers, &name);
    if (key)
        examples->features[(key - examples->kept->keys) * examples->rows + examples->row] = feature;
}

static vh_status read_feature(const batch *examples, size_t number, int64_t row, vh_dtype dtype,
                              void *out, int64_t *count)
{
    return vh_context(
        vh_feature_read(examples->features[number * examples->rows + row], dtype, out, count),
        "example %" PRId64, row);
}

static vh_status count_values(batch *examples, size_t number, vh_dtype dtype)
{
    VH_CHECK(dtype == VH_STRING || dtype == VH_FLOAT32 || dtype == VH_INT64, "examples hold no %s",
             vh_dtype_name(dtype));
    examples->longest = 0;
    for (int64_t row = 0, count; row < examples->rows; row++) {
        VH_TRY(read_feature(examples, number, row, dtype, NULL, &count));
        examples->splits[row + 1] = examples->splits[row] + MAX(count, 0);
        examples->longest = MAX(examples->longest, count);
    }
    return VH_OK;
}

static vh_status values_output(batch *examples, size_t number, int index)
{
    vh_dtype dtype = vh_call_output_dtype(examples->call, index);
    vh_tensor *output;
    VH_TRY(count_values(examples, number, dtype));
    VH_TRY(vh_call_new_output(examples->call, index, VH_SHAPE(examples->splits[examples->rows]),
                              &output));
    for (int64_t row = 0, count; row < examples->rows; row++)
        VH_TRY(read_feature(examples, number, row, dtype,
                            vh_element_at(output, examples->splits[row]), &count));
    return VH_OK;
}

static vh_status sparse_outputs(batch *examples, int number)
{
    int count = (int)examples->kept->sparse;
    VH_TRY(values_output(examples, number, count + number));
    if (!examples->is_single)
        return vh_sparse_rows_output(examples->call, number, 2 * count + number, examples->splits,
                                     examples->rows);
    vh_tensor *indices;
    VH_TRY(vh_call_new_output(examples->call, number, VH_SHAPE(examples->longest, 1), &indices));
    for (int64_t i = 0; i < examples->longest; i++)
        ((int64_t *)vh_tensor_data(indices))[i] = i;
    return vh_call_int_output(examples->call, 2 * count + number, VH_SHAPE(1), &examples->longest);
}

/* The shape of one example's part of a dense output. A first size of -1 fits the longest. */
static vh_status dense_row_shape(const batch *examples, const vh_shape *declared,
                                 const vh_tensor *fallback, vh_shape *out)
{
    VH_CHECK(declared->rank >= 0, "its rank is unknown");
    bool varies = declared->rank > 0 && declared->dims[0] == -1;
    *out = *declared;
    out->dims[0] = varies ? 1 : out->dims[0];
    VH_TRY(vh_shape_set(out, out->rank, out->dims));
    if (!varies) {
        VH_CHECK(vh_tensor_count(fallback) == 0 || vh_shape_equal(vh_tensor_shape(fallback), out),
                 "its default has the shape %s, not %s", VH_SHAPE_TEXT(fallback),
                 vh_shape_format(out).text);
        return VH_OK;
    }
    VH_CHECK(vh_tensor_count(fallback) == 1, "its default must be one value, to pad with");
    int64_t step = vh_shape_count(out);
    for (int64_t row = 0; row < examples->rows; row++) {
        int64_t count = examples->splits[row + 1] - examples->splits[row];
        VH_CHECK(step ? count % step == 0 : count == 0,
                 "example %" PRId64 " has %" PRId64 " values, which do not fill the shape %s", row,
                 count, vh_shape_format(declared).text);
    }
    out->dims[0] = examples->longest / MAX(step, 1);
    return VH_OK;
}

static vh_status dense_output(batch *examples, size_t number)
{
    const example_state *kept = examples->kept;
    int dense = (int)(number - kept->sparse);
    const vh_shape *declared = &kept->dense_shapes[dense];
    const vh_tensor *fallback = vh_call_input(examples->call, vh_call_input_count(examples->call) -
                                                                  (int)kept->dense + dense);
    vh_dtype dtype = vh_tensor_dtype(fallback);
    vh_shape row_shape, shape;
    vh_tensor *output;
    VH_TRY(count_values(examples, number, dtype));
    VH_TRY(dense_row_shape(examples, declared, fallback, &row_shape));
    VH_TRY(vh_shape_splice(&row_shape, 0, 0,
                           examples->is_single ? VH_SCALAR : VH_SHAPE(examples->rows), &shape));
    VH_TRY(vh_call_new_output(examples->call, 3 * (int)kept->sparse + dense, &shape, &output));
    bool varies = !vh_shape_equal(declared, &row_shape);
    int64_t width = vh_shape_count(&row_shape);
    for (int64_t row = 0; row < examples->rows; row++) {
        int64_t count = examples->splits[row + 1] - examples->splits[row];
        char *to = vh_element_at(output, row * width);
        if (varies) {
            vh_fill(vh_element_at(output, row * width + count), vh_tensor_data(fallback),
                    vh_dtype_size(dtype), width - count);
        } else if (examples->features[number * examples->rows + row].size == 0) {
            VH_CHECK(vh_tensor_count(fallback) > 0,
                     "example %" PRId64 " lacks it, and it has no default", row);
            memcpy(to, vh_tensor_data(fallback), vh_tensor_bytes(fallback));
        } else {
            VH_CHECK(count == width,
                     "example %" PRId64 " has %" PRId64 " values, but the shape is %s", row, count,
                     vh_shape_format(declared).text);
        }
        VH_TRY(read_feature(examples, number, row, dtype, to, &count));
    }
    return VH_OK;
}

static vh_status feature_outputs(batch *examples, size_t number)
{
    const example_state *kept = examples->kept;
    if (number < kept->sparse)
        return sparse_outputs(examples, (int)number);
    if (number < kept->sparse + kept->dense)
        return dense_output(examples, number);
    int index = (int)(2 * kept->sparse + number);
    VH_TRY(values_output(examples, number, index));
    return vh_call_int_output(examples->call, index + (int)kept->ragged,
                              VH_SHAPE(examples->is_single ? 0 : examples->rows + 1),
                              examples->splits);
}

static vh_status parse(vh_call *call, const example_state *kept)
{
    const vh_tensor *serialized = vh_call_input(call, 0);
    size_t count = kept->sparse + kept->dense + kept->ragged;
    g_autoptr(GHashTable) numbers = g_hash_table_new(vh_string_key_hash, vh_string_key_equal);
    for (size_t i = 0; i < count; i++)
        VH_CHECK(g_hash_table_add(numbers, &kept->keys[i]), "feature '%.*s' is asked for twice",
                 VH_QUOTED(kept->keys[i]));
    batch examples = {call,   kept, vh_tensor_count(serialized), 0, vh_rank(serialized) == 0,
                      numbers};
    g_autoptr(vh_tensor) features = NULL;
    g_autoptr(vh_tensor) splits = NULL;
    VH_TRY(vh_tensor_new(VH_STRING, VH_SHAPE((int64_t)count, examples.rows), &features));
    VH_TRY(vh_tensor_zeros(VH_INT64, VH_SHAPE(examples.rows + 1), &splits));
    examples.features = vh_strings(features);
    examples.splits = vh_tensor_data(splits);
    for (; examples.row < examples.rows; examples.row++)
        VH_TRY(vh_context(
            vh_example_walk(vh_strings(serialized)[examples.row], note_feature, &examples),
            "example %" PRId64, examples.row));
    for (size_t i = 0; i < count; i++)
        VH_TRY(
            vh_context(feature_outputs(&examples, i), "feature '%.*s'", VH_QUOTED(kept->keys[i])));
    return VH_OK;
}

static vh_status check_names(const vh_call *call)
{
    const vh_tensor *serialized = vh_call_input(call, 0), *names = vh_call_input(call, 1);
    VH_CHECK(vh_tensor_count(names) == 0 ||
                 vh_shape_equal(vh_tensor_shape(names), vh_tensor_shape(serialized)),
             "names must be empty or have the shape of serialized");
    return VH_OK;
}

static vh_status parse_example(vh_call *call, void *state)
{
    example_state *kept = state;
    VH_TRY(vh_expect_rank(vh_call_input(call, 0), "serialized", 1));
    VH_TRY(check_names(call));
    for (size_t i = 0; i < kept->sparse + kept->dense; i++)
        VH_TRY(vh_read_string(vh_call_input(call, 2 + (int)i), "a key", &kept->keys[i]));
    return parse(call, kept);
}

static vh_status parse_example_v2(vh_call *call, void *state)
{
    example_state *kept = state;
    VH_CHECK(vh_rank(vh_call_input(call, 0)) <= 1, "serialized must be a scalar or a vector");
    VH_TRY(check_names(call));
    const size_t counts[] = {kept->sparse, kept->dense, kept->ragged};
    vh_string *next = kept->keys;
    for (int i = 0; i < 3; next += counts[i++]) {
        const vh_tensor *keys = vh_call_input(call, 2 + i);
        VH_CHECK((size_t)vh_tensor_count(keys) == counts[i], "there must be a key for each type");
        memcpy(next, vh_strings(keys), vh_tensor_bytes(keys));
    }
    return parse(call, kept);
}

static vh_status parse_single_example(vh_call *call, void *state)
{
    VH_TRY(vh_expect_rank(vh_call_input(call, 0), "serialized", 0));
    return parse(call, state);
}

#define OUTPUTS(N)                               \
    "dense_defaults:Tdense -> sparse_indices:" N \
    "*int64, sparse_values:sparse_types, sparse_shapes:" N "*int64, dense_values:Tdense"
#define TYPES "sparse_types:list(type), Tdense:list(type), dense_shapes:list(shape)"

static const vh_op ops[] = {
    {"ParseExample",
     "serialized:string, names:string, sparse_keys:Nsparse*string, "
     "dense_keys:Ndense*string, " OUTPUTS("Nsparse"),
     "Nsparse:int, Ndense:int, " TYPES, parse_example, create_parser, vh_arena_state_free},
    {"ParseExampleV2",
     "serialized:string, names:string, sparse_keys:string, dense_keys:string, "
     "ragged_keys:string, " OUTPUTS(
         "num_sparse") ", ragged_values:ragged_value_types, ragged_row_splits:ragged_split_types",
     "num_sparse:int, ragged_value_types:list(type), ragged_split_types:list(type), " TYPES,
     parse_example_v2, create_parser, vh_arena_state_free},
    {"ParseSingleExample", "serialized:string, " OUTPUTS("num_sparse"),
     "num_sparse:int, sparse_keys:list(string), dense_keys:list(string), " TYPES,
     parse_single_example, create_single_parser, vh_arena_state_free},
};
VH_OPS("Example parsing", ops);
