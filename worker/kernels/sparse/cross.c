/* Feature crosses: every way to pick one value of each column, for each example. */
#include "worker/kernels/array/move.h"
#include "worker/kernels/hash.h"
#include "worker/kernels/sparse/ragged.h"
#include "worker/kernels/sparse/sparse.h"
#include "worker/kernels/text/strings.h"

typedef struct column {
    const vh_tensor *values;
    vh_tensor *splits;          /* NULL for a dense column. */
    int64_t first, count, pick; /* In the example at hand. */
} column;

/* How the picked values become one. */
typedef struct crossing {
    vh_string separator;
    int64_t buckets;
    const int64_t *seed; /* The hash starts from this if it is set, else from the first value's. */
    const int64_t *salt; /* Set for the strong hash. */
} crossing;

static void clear_column(void *element)
{
    vh_tensor_free(((column *)element)->splits);
}

static vh_status read_sparse_column(const vh_call *call, int index, int sparse_count, column *out,
                                    int64_t *rows)
{
    vh_sparse sparse;
    VH_TRY(vh_read_sparse(vh_call_input(call, index), out->values,
                          vh_call_input(call, 2 * sparse_count + index), &sparse));
    VH_CHECK(sparse.shape.rank == 2, "sparse column %d is not a matrix", index);
    for (int64_t i = 1; i < sparse.count; i++)
        VH_CHECK(sparse.indices[2 * i - 2] <= sparse.indices[2 * i],
                 "sparse column %d is out of order", index);
    *rows = sparse.shape.dims[0];
    return vh_sparse_row_splits(&sparse, *rows, &out->splits);
}

static vh_status read_columns(const vh_call *call, int sparse_count, GArray *columns, int64_t *rows)
{
    *rows = 0;
    for (int i = 0; i < (int)columns->len; i++) {
        column *next = &g_array_index(columns, column, i);
        int64_t own;
        next->values = vh_call_input(call, i + (i < sparse_count ? 1 : 2) * sparse_count);
        vh_dtype dtype = vh_tensor_dtype(next->values);
        VH_CHECK(dtype == VH_INT64 || dtype == VH_STRING, "cannot cross %s", vh_dtype_name(dtype));
        if (i < sparse_count) {
            VH_TRY(read_sparse_column(call, i, sparse_count, next, &own));
        } else {
            VH_TRY(vh_expect_rank(next->values, "a dense column", 2));
            own = vh_dim(next->values, 0);
        }
        VH_CHECK(i == 0 || own == *rows, "the columns have %" PRId64 " and %" PRId64 " rows", *rows,
                 own);
        *rows = own;
    }
    return VH_OK;
}

/* Points each column at the first of its values in `row`, and gives the number of crosses. */
static double enter_row(column *columns, int count, int64_t row)
{
    double crosses = 1;
    for (column *each = columns; each < columns + count; each++) {
        const int64_t *splits = each->splits ? vh_tensor_data(each->splits) : NULL;
        each->count = splits ? splits[row + 1] - splits[row] : vh_dim(each->values, 1);
        each->pick = each->first = splits ? splits[row] : row * each->count;
        crosses = each->count ? crosses * (double)each->count : 0;
    }
    return crosses;
}

static void pick_next(column *columns, int count)
{
    for (int i = count - 1; i >= 0 && ++columns[i].pick == columns[i].first + columns[i].count; i--)
        columns[i].pick = columns[i].first;
}

static uint64_t hash_pick(const column *from, const crossing *how)
{
    const char *element = vh_element_at(from->values, from->pick);
    /* Where TensorFlow hashes the bytes of an int64, it takes only the first four. */
    vh_string bytes = {element, 4};
    if (vh_tensor_dtype(from->values) == VH_STRING)
        bytes = *(const vh_string *)element;
    else if (how->seed || (!how->salt && !from->splits))
        return *(const uint64_t *)element;
    return how->salt ? vh_keyed_hash(how->salt, bytes.data, bytes.size)
                     : vh_fingerprint(bytes.data, bytes.size);
}

static vh_status write_cross(const column *columns, int count, const crossing *how, GString *text,
                             vh_tensor *output, int64_t index)
{
    if (vh_tensor_dtype(output) == VH_INT64) {
        uint64_t hash = how->seed ? (uint64_t)*how->seed : hash_pick(columns, how);
        for (int i = how->seed ? 0 : 1; i < count; i++)
            hash = vh_fingerprint_join(hash, hash_pick(&columns[i], how));
        *(uint64_t *)vh_element_at(output, index) =
            hash % (uint64_t)(how->buckets > 0 ? how->buckets : INT64_MAX);
        return VH_OK;
    }
    g_string_truncate(text, 0);
    for (int i = 0; i < count; i++) {
        const void *element = vh_element_at(columns[i].values, columns[i].pick);
        if (i > 0)
            vh_append(text, how->separator);
        if (vh_tensor_dtype(columns[i].values) == VH_STRING)
            vh_append(text, *(const vh_string *)element);
        else
            g_string_append_printf(text, "%" PRId64, *(const int64_t *)element);
    }
    return vh_tensor_set_string(output, index, text->str, text->len);
}

/* Later versions of the op have only the first. */
typedef struct cross_state {
    int64_t sparse_count, hashed, buckets, seed, internal_type;
} cross_state;

/* The last `options` inputs are no columns. */
static vh_status cross_all(vh_call *call, int64_t sparse_count, int options, const crossing *how)
{
    int count = vh_call_input_count(call) - options - 2 * (int)sparse_count;
    g_autoptr(GArray) owner = g_array_set_size(g_array_new(false, true, sizeof(column)), count);
    g_array_set_clear_func(owner, clear_column);
    column *columns = (column *)owner->data;
    int64_t rows;
    VH_TRY(read_columns(call, (int)sparse_count, owner, &rows));
    g_autoptr(vh_tensor) ends = NULL;
    VH_TRY(vh_tensor_zeros(VH_INT64, VH_SHAPE(rows + 1), &ends));
    int64_t *splits = vh_tensor_data(ends);
    for (int64_t row = 0; row < rows; row++) {
        double end = (double)splits[row] + enter_row(columns, count, row);
        if (end >= 0x1p53)
            return vh_fail(VH_LIMIT, "there are too many crosses");
        splits[row + 1] = (int64_t)end;
    }
    vh_tensor *output;
    VH_TRY(vh_text_output(call, 1, VH_SHAPE(splits[rows]), &output));
    g_autoptr(GString) text = g_string_new(NULL);
    for (int64_t row = 0; row < rows; row++) {
        enter_row(columns, count, row);
        for (int64_t i = splits[row]; i < splits[row + 1]; i++, pick_next(columns, count))
            VH_TRY(write_cross(columns, count, how, text, output, i));
    }
    return vh_sparse_rows_output(call, 0, 2, splits, rows);
}

static vh_status create_cross(const vh_node *node, void **state)
{
    bool first_version = vh_attr_is_declared(node, "hash_key");
    VH_TRY(vh_keep_ints(node,
                        (const char *const[]){"N", first_version ? "hashed_output" : NULL,
                                              "num_buckets", "hash_key", "internal_type", NULL},
                        state));
    int64_t types, unused;
    VH_TRY(vh_attr_size(node, "sparse_types", &types, &unused));
    VH_CHECK(types == *(const int64_t *)*state, "sparse_types must have N types");
    return VH_OK;
}

static vh_status cross(vh_call *call, void *state)
{
    const cross_state *kept = state;
    VH_CHECK(vh_call_output_dtype(call, 1) == (kept->hashed ? VH_INT64 : VH_STRING),
             "out_type does not fit hashed_output");
    for (int64_t i = kept->sparse_count; i < vh_call_input_count(call); i++) {
        vh_dtype dtype = vh_tensor_dtype(vh_call_input(call, (int)i));
        bool is_shape = i >= 2 * kept->sparse_count && i < 3 * kept->sparse_count;
        VH_CHECK(is_shape || dtype == VH_STRING || dtype == kept->internal_type,
                 "a column is %s, which is not the internal_type", vh_dtype_name(dtype));
    }
    return cross_all(call, kept->sparse_count, 0,
                     &(crossing){{"_X_", 3}, kept->buckets, &kept->seed});
}

static vh_status cross_v2(vh_call *call, void *state)
{
    crossing how = {{0}};
    VH_TRY(
        vh_read_string(vh_call_input(call, vh_call_input_count(call) - 1), "sep", &how.separator));
    return cross_all(call, *(const int64_t *)state, 1, &how);
}

static vh_status cross_hashed(vh_call *call, void *state)
{
    int first = vh_call_input_count(call) - 3;
    const vh_tensor *strong = vh_call_input(call, first + 1),
                    *salt = vh_call_input(call, first + 2);
    crossing how = {{0}};
    VH_TRY(vh_read_int(vh_call_input(call, first), "num_buckets", &how.buckets));
    VH_TRY(vh_expect_rank(strong, "strong_hash", 0));
    VH_CHECK(vh_tensor_count(salt) == 2, "salt must have two numbers");
    how.salt = *(const uint8_t *)vh_tensor_data(strong) ? vh_tensor_data(salt) : NULL;
    return cross_all(call, *(const int64_t *)state, 3, &how);
}

#define COLUMNS "indices:N*int64, values:sparse_types, shapes:N*int64, dense_inputs:dense_types"
#define CROSSES(type) " -> output_indices:int64, output_values:" type ", output_shape:int64"
#define TYPES "N:int, sparse_types:list(type), dense_types:list(type)"

static const vh_op ops[] = {
    {"SparseCross", COLUMNS CROSSES("out_type"),
     TYPES ", hashed_output:bool, num_buckets:int, hash_key:int, out_type:type, internal_type:type",
     cross, create_cross, g_free},
    {"SparseCrossV2", COLUMNS ", sep:string" CROSSES("string"), TYPES, cross_v2, create_cross,
     g_free},
    {"SparseCrossHashed",
     COLUMNS ", num_buckets:int64, strong_hash:bool, salt:int64" CROSSES("int64"), TYPES,
     cross_hashed, create_cross, g_free},
};
VH_OPS("Sparse and ragged tensors", ops);
