/* Ops that move blocks of an image into its batch or its channels, and back. */
#include <stdckdint.h>

#include "worker/kernels/array/pad.h"

typedef struct block_state {
    int64_t size;
    int channels_first;
} block_state;

static vh_status create_blocks(const vh_node *node, void **state)
{
    block_state *blocks = *state = g_new0(block_state, 1);
    VH_TRY(vh_attr_int64(node, "block_size", &blocks->size));
    VH_CHECK(blocks->size >= 2 && blocks->size <= INT32_MAX,
             "block_size is %" PRId64 ", but must be 2 or more", blocks->size);
    if (!vh_attr_is_declared(node, "data_format"))
        return VH_OK;
    return vh_attr_choice(node, "data_format", (const char *const[]){"NHWC", "NCHW", NULL},
                          &blocks->channels_first);
}

/* Both forms of an image as [batch, rows, columns, row in block, column in block, channel]. */
static void copy_depth_blocks(const vh_tensor *space, const vh_tensor *depth,
                              const block_state *blocks, bool to_depth)
{
    int h = blocks->channels_first ? 2 : 1, w = h + 1, c = blocks->channels_first ? 1 : 3;
    int64_t size = blocks->size, channels = vh_dim(space, c);
    vh_strides s = vh_strides_of(space, vh_tensor_shape(space)),
               d = vh_strides_of(depth, vh_tensor_shape(depth));
    vh_strides spread = {
        s.data,
        {s.steps[0], s.steps[h] * size, s.steps[w] * size, s.steps[h], s.steps[w], s.steps[c]}};
    vh_strides stacked = {d.data,
                          {d.steps[0], d.steps[h], d.steps[w], d.steps[c] * channels * size,
                           d.steps[c] * channels, d.steps[c]}};
    vh_copy_strided(
        to_depth ? &stacked : &spread, to_depth ? &spread : &stacked,
        VH_SHAPE(vh_dim(depth, 0), vh_dim(depth, h), vh_dim(depth, w), size, size, channels),
        vh_element_size(space));
}

static vh_status move_depth(vh_call *call, const block_state *blocks, bool to_depth)
{
    const vh_tensor *input = vh_call_input(call, 0);
    VH_TRY(vh_expect_rank(input, "input", 4));
    vh_shape shape = *vh_tensor_shape(input);
    for (int i = 1; i < 4; i++) {
        bool is_depth = i == (blocks->channels_first ? 1 : 3);
        int64_t factor = is_depth ? blocks->size * blocks->size : blocks->size;
        if (is_depth == to_depth) {
            VH_CHECK(!ckd_mul(&shape.dims[i], shape.dims[i], factor), "block_size is too large");
        } else {
            VH_CHECK(shape.dims[i] % factor == 0, "axis %d of %s is not a multiple of %" PRId64, i,
                     VH_SHAPE_TEXT(input), factor);
            shape.dims[i] /= factor;
        }
    }
    vh_tensor *output;
    VH_TRY(vh_call_new_output(call, 0, &shape, &output));
    copy_depth_blocks(to_depth ? input : output, to_depth ? output : input, blocks, to_depth);
    return VH_OK;
}

static vh_status space_to_depth(vh_call *call, void *state)
{
    return move_depth(call, state, true);
}

static vh_status depth_to_space(vh_call *call, void *state)
{
    return move_depth(call, state, false);
}

/* The block, from the attribute if the op has one, else from input 1; and the margins after it. */
static vh_status read_block(const vh_call *call, const block_state *fixed, vh_shape *block,
                            vh_margins *margins)
{
    const vh_tensor *input = vh_call_input(call, 0);
    if (fixed) {
        VH_TRY(vh_expect_rank(input, "input", 4));
        VH_TRY(vh_shape_set(block, 2, (int64_t[]){fixed->size, fixed->size}));
    } else {
        VH_TRY(vh_read_shape(vh_call_input(call, 1), "block_shape", block));
    }
    VH_CHECK(vh_shape_count(block) > 0, "block_shape must be positive");
    VH_TRY(vh_expect_min_rank(input, "input", block->rank + 1));
    return vh_read_margins(vh_call_input(call, fixed ? 1 : 2), 1, block->rank, margins);
}

/* Where the elements of the batched form, of the shape `batched`, lie in the padded `space`. */
static vh_status walk_batches(const vh_tensor *space, const vh_shape *block,
                              const vh_shape *batched, vh_shape *walk, vh_strides *out)
{
    vh_strides packed = vh_strides_of(space, vh_tensor_shape(space));
    *out = (vh_strides){packed.data};
    walk->rank = 0;
    for (int i = 0; i < block->rank; i++)
        VH_TRY(vh_walk_add(walk, out, block->dims[i], packed.steps[i + 1]));
    VH_TRY(vh_walk_add(walk, out, vh_dim(space, 0), packed.steps[0]));
    for (int i = 1; i < batched->rank; i++)
        VH_TRY(vh_walk_add(walk, out, batched->dims[i],
                           packed.steps[i] * (i <= block->rank ? block->dims[i - 1] : 1)));
    return VH_OK;
}

static vh_status space_to_batch(vh_call *call, void *state)
{
    const vh_tensor *input = vh_call_input(call, 0);
    vh_shape block, shape, walk;
    vh_margins margins;
    VH_TRY(read_block(call, state, &block, &margins));
    VH_TRY(vh_shape_with_margins(vh_tensor_shape(input), &margins, 1, &shape));
    g_autoptr(vh_tensor) padded = NULL;
    VH_TRY(vh_tensor_zeros(vh_tensor_dtype(input), &shape, &padded));
    vh_copy_inside(padded, input, &margins);
    vh_tensor_own_strings(padded);
    for (int i = 0; i < block.rank; i++) {
        VH_CHECK(shape.dims[i + 1] % block.dims[i] == 0,
                 "the padded shape %s is not a multiple of the block %s", VH_SHAPE_TEXT(padded),
                 vh_shape_format(&block).text);
        shape.dims[i + 1] /= block.dims[i];
        shape.dims[0] *= block.dims[i];
    }
    vh_strides from;
    VH_TRY(walk_batches(padded, &block, &shape, &walk, &from));
    return vh_strided_output(call, padded, &from, &walk, &shape);
}

static vh_status batch_to_space(vh_call *call, void *state)
{
    const vh_tensor *input = vh_call_input(call, 0);
    vh_shape block, whole = *vh_tensor_shape(input), shape, walk;
    vh_margins crops;
    VH_TRY(read_block(call, state, &block, &crops));
    VH_CHECK(whole.dims[0] % vh_shape_count(&block) == 0,
             "the batch of %s is not a multiple of the block %s", VH_SHAPE_TEXT(input),
             vh_shape_format(&block).text);
    for (int i = 0; i < block.rank; i++) {
        whole.dims[0] /= block.dims[i];
        whole.dims[i + 1] *= block.dims[i];
    }
    g_autoptr(vh_tensor) space = NULL;
    vh_strides to;
    VH_TRY(vh_tensor_new(vh_tensor_dtype(input), &whole, &space));
    VH_TRY(vh_shape_with_margins(&whole, &crops, -1, &shape));
    VH_TRY(walk_batches(space, &block, vh_tensor_shape(input), &walk, &to));
    vh_strides from = vh_strides_of(input, &walk),
               inside = vh_strides_inside(space, &whole, &crops);
    vh_copy_strided(&to, &from, &walk, vh_element_size(input));
    vh_tensor_own_strings(space);
    return vh_strided_output(call, space, &inside, &shape, &shape);
}

#define DEPTH "T:type, block_size:int, data_format:string=\"NHWC\""

static const vh_op ops[] = {
    {"SpaceToDepth", "input:T -> output:T", DEPTH, space_to_depth, create_blocks, g_free},
    {"DepthToSpace", "input:T -> output:T", DEPTH, depth_to_space, create_blocks, g_free},
    {"SpaceToBatch", "input:T, paddings:Tpaddings -> output:T",
     "T:type, Tpaddings:type=\"int32\", block_size:int", space_to_batch, create_blocks, g_free},
    {"BatchToSpace", "input:T, crops:Tidx -> output:T",
     "T:type, block_size:int, Tidx:type=\"int32\"", batch_to_space, create_blocks, g_free},
    {"SpaceToBatchND", "input:T, block_shape:Tblock_shape, paddings:Tpaddings -> output:T",
     "T:type, Tblock_shape:type=\"int32\", Tpaddings:type=\"int32\"", space_to_batch},
    {"BatchToSpaceND", "input:T, block_shape:Tblock_shape, crops:Tcrops -> output:T",
     "T:type, Tblock_shape:type=\"int32\", Tcrops:type=\"int32\"", batch_to_space},
};
VH_OPS("Rearranging", ops);
