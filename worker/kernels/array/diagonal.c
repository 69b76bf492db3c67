/* The diagonals and bands of matrices. */
#include "worker/kernels/array/move.h"
#include "worker/kernels/array/shape.h"

static vh_status band_part(vh_call *call, void *)
{
    const vh_tensor *input = vh_call_input(call, 0);
    int64_t lower, upper;
    VH_TRY(vh_expect_min_rank(input, "input", 2));
    VH_TRY(vh_read_int(vh_call_input(call, 1), "num_lower", &lower));
    VH_TRY(vh_read_int(vh_call_input(call, 2), "num_upper", &upper));
    int64_t rows = vh_dim(input, vh_rank(input) - 2), columns = vh_dim(input, vh_rank(input) - 1);
    VH_CHECK(lower <= rows && upper <= columns, "the band is wider than the matrices of %s",
             VH_SHAPE_TEXT(input));
    vh_tensor *output;
    VH_TRY(vh_copied_output(call, &output));
    size_t size = vh_element_size(input);
    for (int64_t line = 0; line * columns < vh_tensor_count(input); line++) {
        int64_t row = line % rows, first = lower < 0 ? 0 : CLAMP(row - lower, 0, columns);
        int64_t end = upper < 0 ? columns : MIN(row + upper + 1, columns);
        memset(vh_element_at(output, line * columns), 0, first * size);
        memset(vh_element_at(output, line * columns + end), 0, (columns - end) * size);
    }
    return VH_OK;
}

static vh_status diag(vh_call *call, void *)
{
    const vh_tensor *input = vh_call_input(call, 0);
    vh_shape shape;
    vh_tensor *output;
    VH_TRY(vh_expect_min_rank(input, "diagonal", 1));
    VH_TRY(vh_shape_splice(vh_tensor_shape(input), 0, 0, vh_tensor_shape(input), &shape));
    VH_TRY(vh_call_zero_output(call, 0, &shape, &output));
    int64_t size = (int64_t)vh_element_size(input), count = vh_tensor_count(input);
    vh_copy_blocks(vh_tensor_data(output), (count + 1) * size, vh_tensor_data(input), size, size,
                   count);
    return VH_OK;
}

static vh_status diag_part(vh_call *call, void *)
{
    const vh_tensor *input = vh_call_input(call, 0);
    vh_shape shape = *vh_tensor_shape(input);
    shape.rank /= 2;
    VH_CHECK(vh_shape_has_ends(vh_tensor_shape(input), &shape, shape.rank, &shape, 0),
             "the halves of the shape %s must be equal", VH_SHAPE_TEXT(input));
    int64_t count = vh_shape_count(&shape);
    vh_strides from = {vh_tensor_data(input), {(count + 1) * (int64_t)vh_element_size(input)}};
    return vh_strided_output(call, input, &from, VH_SHAPE(count), &shape);
}

/* The diagonals from `high` down to `low`, packed as rows of the longest one's length. */
typedef struct band {
    int64_t low, high;
    int align; /* Bit 1: short diagonals above the main one lie to the right. Bit 0: those below. */
} band;

static vh_status create_align(const vh_node *node, void **state)
{
    static const char *const choices[] = {"LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT",
                                          NULL};
    return vh_attr_choice(node, "align", choices, *state = g_new0(int, 1));
}

/* The first version of each op has no `k`, and the first two have no state. */
static vh_status read_band(const vh_tensor *k, const int *align, band *out)
{
    vh_shape ends = {1};
    if (k)
        VH_TRY(vh_read_dims(k, "k", &ends));
    VH_CHECK(ends.rank == 1 || ends.rank == 2, "k must have one or two values");
    *out = (band){ends.dims[0], ends.dims[ends.rank - 1], align ? *align : 0};
    VH_CHECK(out->low <= out->high, "k[0] must not be greater than k[1]");
    return VH_OK;
}

static int64_t longest_diagonal(const band *span, int64_t rows, int64_t columns)
{
    return MIN(rows + MIN(span->high, 0), columns - MAX(span->low, 0));
}

static vh_status packed_shape(const vh_shape *matrices, const band *span, vh_shape *out)
{
    VH_CHECK(matrices->rank >= 2, "the shape %s holds no matrices", vh_shape_format(matrices).text);
    int64_t rows = matrices->dims[matrices->rank - 2], columns = matrices->dims[matrices->rank - 1];
    VH_CHECK((span->low == 0 || (span->low > -rows && span->low < columns)) &&
                 (span->high == 0 || (span->high > -rows && span->high < columns)),
             "k is outside the matrices of %s", vh_shape_format(matrices).text);
    *out = *matrices;
    out->rank -= 2;
    if (span->low < span->high)
        out->dims[out->rank++] = span->high - span->low + 1;
    out->dims[out->rank++] = longest_diagonal(span, rows, columns);
    return VH_OK;
}

static void copy_band(const vh_tensor *matrices, const vh_tensor *packed, const band *span,
                      bool to_matrices)
{
    int rank = vh_rank(matrices);
    int64_t rows = vh_dim(matrices, rank - 2), columns = vh_dim(matrices, rank - 1);
    int64_t longest = vh_dim(packed, vh_rank(packed) - 1), size = (int64_t)vh_element_size(packed);
    for (int64_t k = span->low; vh_tensor_count(matrices) > 0 && k <= span->high; k++) {
        int64_t length = longest_diagonal(&(band){k, k}, rows, columns);
        if (length <= 0)
            continue;
        bool right = (k < 0 || span->align & 2) && (k > 0 || span->align & 1);
        vh_strides diagonal = {vh_element_at(matrices, k < 0 ? -k * columns : k),
                               {rows * columns * size, (columns + 1) * size}};
        vh_strides row = {
            vh_element_at(packed, (span->high - k) * longest + (right ? longest - length : 0)),
            {(span->high - span->low + 1) * longest * size, size}};
        vh_copy_strided(to_matrices ? &diagonal : &row, to_matrices ? &row : &diagonal,
                        VH_SHAPE(vh_dims_product(vh_tensor_shape(matrices), 0, rank - 2), length),
                        size);
    }
}

static vh_status padded_output(vh_call *call, const vh_shape *shape, const vh_tensor *padding,
                               vh_tensor **out)
{
    VH_CHECK(!padding || vh_rank(padding) == 0, "padding_value must be a scalar");
    return vh_filled_output(call, 0, shape, padding ? vh_tensor_data(padding) : NULL, out);
}

static vh_status matrix_diag_part(vh_call *call, void *state)
{
    const vh_tensor *input = vh_call_input(call, 0);
    band span;
    vh_shape shape;
    vh_tensor *output;
    VH_TRY(read_band(vh_call_input(call, 1), state, &span));
    VH_TRY(packed_shape(vh_tensor_shape(input), &span, &shape));
    VH_TRY(padded_output(call, &shape, vh_call_input(call, 2), &output));
    copy_band(input, output, &span, false);
    return VH_OK;
}

static vh_status matrix_set_diag(vh_call *call, void *state)
{
    const vh_tensor *packed = vh_call_input(call, 1);
    band span;
    vh_shape shape;
    vh_tensor *output;
    VH_TRY(read_band(vh_call_input(call, 2), state, &span));
    VH_TRY(packed_shape(vh_tensor_shape(vh_call_input(call, 0)), &span, &shape));
    VH_CHECK(vh_shape_equal(vh_tensor_shape(packed), &shape), "diagonal has the shape %s, not %s",
             VH_SHAPE_TEXT(packed), vh_shape_format(&shape).text);
    VH_TRY(vh_copied_output(call, &output));
    copy_band(output, packed, &span, true);
    return VH_OK;
}

/* Reads num_rows and num_cols, where -1 is as few as the diagonals need. */
static vh_status read_matrix_size(const vh_call *call, const band *span, int64_t longest,
                                  vh_shape *out)
{
    int64_t rows = -1, columns = -1;
    int64_t least_rows = longest - MIN(span->high, 0), least_columns = longest + MAX(span->low, 0);
    if (vh_call_input_count(call) > 1) {
        VH_TRY(vh_read_int(vh_call_input(call, 2), "num_rows", &rows));
        VH_TRY(vh_read_int(vh_call_input(call, 3), "num_cols", &columns));
    }
    if (rows == -1 && columns == -1)
        rows = columns = MAX(least_rows, least_columns);
    *out = *VH_SHAPE(rows == -1 ? least_rows : rows, columns == -1 ? least_columns : columns);
    VH_CHECK(longest_diagonal(span, out->dims[0], out->dims[1]) == longest,
             "diagonals of length %" PRId64 " do not fit matrices of %s", longest,
             vh_shape_format(out).text);
    return VH_OK;
}

static vh_status matrix_diag(vh_call *call, void *state)
{
    const vh_tensor *packed = vh_call_input(call, 0);
    band span;
    VH_TRY(read_band(vh_call_input(call, 1), state, &span));
    int rank = vh_rank(packed), axes = span.low < span.high ? 2 : 1;
    VH_TRY(vh_expect_min_rank(packed, "diagonal", axes));
    VH_CHECK(axes == 1 || vh_dim(packed, rank - 2) == span.high - span.low + 1,
             "diagonal %s does not have a row for each of k", VH_SHAPE_TEXT(packed));
    vh_shape matrix, shape;
    vh_tensor *output;
    VH_TRY(read_matrix_size(call, &span, vh_dim(packed, rank - 1), &matrix));
    VH_TRY(vh_shape_splice(vh_tensor_shape(packed), rank - axes, rank, &matrix, &shape));
    VH_TRY(padded_output(call, &shape, vh_call_input(call, 4), &output));
    copy_band(output, packed, &span, true);
    return VH_OK;
}

#define DIAG "diagonal:T, k:int32, num_rows:int32, num_cols:int32, padding_value:T -> output:T"
#define DIAG_PART "input:T, k:int32, padding_value:T -> diagonal:T"
#define SET_DIAG "input:T, diagonal:T, k:int32 -> output:T"
#define ALIGNED "T:type, align:string=\"RIGHT_LEFT\""

static const vh_op ops[] = {
    {"MatrixBandPart", "input:T, num_lower:Tindex, num_upper:Tindex -> band:T",
     "T:type, Tindex:type=\"int64\"", band_part},
    {"Diag", "diagonal:T -> output:T", "T:type", diag},
    {"DiagPart", "input:T -> diagonal:T", "T:type", diag_part},
    {"MatrixDiag", "diagonal:T -> output:T", "T:type", matrix_diag},
    {"MatrixDiagV2", DIAG, "T:type", matrix_diag},
    {"MatrixDiagV3", DIAG, ALIGNED, matrix_diag, create_align, g_free},
    {"MatrixDiagPart", "input:T -> diagonal:T", "T:type", matrix_diag_part},
    {"MatrixDiagPartV2", DIAG_PART, "T:type", matrix_diag_part},
    {"MatrixDiagPartV3", DIAG_PART, ALIGNED, matrix_diag_part, create_align, g_free},
    {"MatrixSetDiag", "input:T, diagonal:T -> output:T", "T:type", matrix_set_diag},
    {"MatrixSetDiagV2", SET_DIAG, "T:type", matrix_set_diag},
    {"MatrixSetDiagV3", SET_DIAG, ALIGNED, matrix_set_diag, create_align, g_free},
};
VH_OPS("Diagonals", ops);
