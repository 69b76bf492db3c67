/*
 * Convolution with a 3x3 filter in tiles of 2x2 results, which takes 16 multiplications where the
 * definition takes 36. A block of tiles is transformed, each plane is one matrix product over the
 * channels, and the products are transformed back while they are still in the cache.
 */
#include "common/isa.h"
#include "common/prefetch.h"
#include "worker/kernels/array/move.h"
#include "worker/kernels/nn/convolution.h"
#include "worker/kernels/nn/panel.h"
#include "worker/kernels/nn/winograd.h"

#define PLANES VH_WINOGRAD_PLANES
#define TAPS 9
#define BLOCK (8 * VH_PANEL_ROWS) /* Tiles. */
#define BUNDLE 64                 /* Columns of the filter's gradient in one task. */

#define CACHE_LINE 16 /* Floats. */

/* Keeps planes in different cache sets, and lets a panel read past a plane's last row. */
#define GAP (VH_PANEL_MAX_BYTES / sizeof(float) + CACHE_LINE)

/* With less than this, the transforms cost more than they save. */
#define LEAST_CHANNELS 16
#define LEAST_SIDE 4
#define LEAST_PIXELS 384

/* A matrix for each plane. */
typedef struct {
    float *data;
    int64_t rows, width;
    const int64_t *row_offsets;
} planes;

/* One thread's memory. */
typedef struct {
    planes image, result, filter;
    float *zeros, *sink; /* Stand for the pixels that a tile has beyond the edge. */
} desk;

typedef struct tile_job tile_job;
struct tile_job {
    const vh_convolution *c;
    vh_panel_kernel kernel;
    int64_t down, across, tiles;
    const float *filter; /* [TAPS, depth, columns], to be packed. */
    float *packed;       /* For each plane, [panels, depth, the kernel's width] and a gap. */
    int64_t depth, columns, panels;
    const int64_t *counting; /* 0, 1, 2 and so on, for every channel. */

    void (*run_task)(const tile_job *job, const desk *d, int64_t task);
    int64_t tasks, task_tiles;
    _Atomic int64_t next_task;
    desk shape; /* The planes of every desk, without their data. */
    const vh_tensor *desks;
};

bool vh_tiles_suit(const vh_convolution *c)
{
    const vh_window *w = &c->window;
    return c->m->type == VH_FLOAT32 && vh_isa_best() == VH_ISA_AVX2 && w->rank == 4 &&
           w->size[1] == 3 && w->size[2] == 3 && w->stride[1] * w->stride[2] == 1 &&
           vh_volume(w->dilation) == 1 && c->groups == 1 &&
           c->in_channels % VH_WINOGRAD_LANES == 0 && c->out_channels % VH_WINOGRAD_LANES == 0 &&
           MIN(c->in_channels, c->out_channels) >= LEAST_CHANNELS &&
           MIN(w->out[1], w->out[2]) >= LEAST_SIDE && c->pixels >= LEAST_PIXELS;
}

static int64_t plane_size(const planes *p)
{
    return p->rows * p->width + (int64_t)GAP;
}

static float *plane(const planes *p, int index)
{
    return p->data + index * plane_size(p);
}

static void find_row(const planes *p, int64_t row, float *out[PLANES])
{
    for (int i = 0; i < PLANES; i++)
        out[i] = plane(p, i) + row * p->width;
}

/* An array of [batch, height, width, channels] in which a tile covers `side` by `side` pixels. */
typedef struct {
    float *data;
    int64_t height, width, channels;
    int side;
} picture;

static picture image_of(const vh_convolution *c)
{
    return (picture){(float *)c->image, c->padded[1], c->padded[2], c->in_channels, 4};
}

static picture result_of(const vh_convolution *c, int64_t first_channel)
{
    return (picture){(float *)c->result + first_channel, c->window.out[1], c->window.out[2],
                     c->out_channels, 2};
}

static void find_tile(const tile_job *job, const picture *p, int64_t tile, float *beyond,
                      float **out)
{
    int64_t line = tile / job->across, left = tile % job->across * 2, top = line % job->down * 2;
    float *corner =
        p->data + ((line / job->down * p->height + top) * p->width + left) * p->channels;
    for (int y = 0; y < p->side; y++) {
        for (int x = 0; x < p->side; x++) {
            bool inside = top + y < p->height && left + x < p->width;
            *out++ = inside ? corner + (y * p->width + x) * p->channels : beyond;
        }
    }
}

/* The four pixels that the tile below this one will add. */
static void prefetch_below(const picture *p, float *const *pixels, int64_t channels)
{
    for (int y = p->side - 2; y < p->side; y++) {
        for (int x = p->side - 2; x < p->side; x++)
            vh_prefetch_range((char *)(pixels[y * p->side + x] + 2 * p->width * p->channels),
                              channels * sizeof(float));
    }
}

/* `count` tiles from `first` on, in a stretch of `task_tiles` that stops at `end`. */
typedef struct {
    const tile_job *job;
    const desk *desk;
    int64_t first, count, end;
} block;

static void transform_in(block b, picture from, vh_winograd_transform *transform, const planes *to,
                         int64_t channels)
{
    float *pixels[PLANES], *rows[PLANES];
    for (int64_t i = 0; i < b.count; i++) {
        find_tile(b.job, &from, b.first + i, b.desk->zeros, pixels);
        prefetch_below(&from, pixels, channels);
        find_row(to, i, rows);
        transform(pixels, rows, channels);
    }
}

static void transform_out(block b, const planes *from, vh_winograd_transform *transform, picture to)
{
    float *pixels[PLANES], *rows[PLANES];
    for (int64_t i = 0; i < b.count; i++) {
        find_row(from, i, rows);
        find_tile(b.job, &to, b.first + i, b.desk->sink, pixels);
        prefetch_below(&to, pixels, to.channels);
        transform(rows, pixels, to.channels);
    }
}

static float *packed_panel(const tile_job *job, int index, int64_t panel)
{
    return job->packed + ((index * job->panels + panel) * job->depth + index) * job->kernel.width;
}

static void pack_rows(void *context, int64_t first, int64_t end)
{
    const tile_job *job = context;
    int64_t width = job->kernel.width;
    float *taps[TAPS], *rows[PLANES];
    for (int64_t at = first * job->depth; at < end * job->depth; at++) {
        int64_t row = at % job->depth, panel = at / job->depth;
        int64_t count = MIN(width, job->columns - panel * width);
        for (int i = 0; i < TAPS; i++)
            taps[i] = (float *)job->filter + (i * job->depth + row) * job->columns + panel * width;
        for (int i = 0; i < PLANES; i++) {
            rows[i] = packed_panel(job, i, panel) + row * width;
            if (count < width)
                memset(rows[i], 0, width * sizeof(float));
        }
        vh_winograd_from_filter(taps, rows, count);
    }
}

static vh_status pack_filter(tile_job *job, const void *filter, int64_t depth, int64_t columns)
{
    void *packed;
    job->panels = vh_parts(columns, job->kernel.width);
    VH_TRY(vh_math_scratch(job->c->m, VH_FLOAT32,
                           VH_SHAPE(PLANES, job->panels * depth + 1, job->kernel.width), &packed));
    job->filter = filter;
    job->packed = packed;
    job->depth = depth;
    job->columns = columns;
    vh_pool_run(job->panels, 5 * (double)(depth * job->kernel.width), pack_rows, job);
    return VH_OK;
}

static void multiply_by_filter(block b, const planes *in, const planes *out)
{
    const tile_job *job = b.job;
    int64_t width = job->kernel.width;
    for (int i = 0; i < PLANES; i++) {
        for (int64_t panel = 0; panel < job->panels; panel++)
            job->kernel.multiply(&(vh_panel_product){
                plane(in, i), in->row_offsets, job->counting, b.count, job->depth,
                packed_panel(job, i, panel), width, plane(out, i) + panel * width, out->row_offsets,
                MIN(width, job->columns - panel * width)});
    }
}

static void use_desks(void *context, int64_t first, int64_t)
{
    tile_job *job = context;
    int64_t spare = MAX(job->c->in_channels, job->c->out_channels);
    desk d = job->shape;
    d.image.data = (float *)vh_tensor_data(job->desks) + first * vh_dim(job->desks, 1);
    d.result.data = plane(&d.image, PLANES);
    d.filter.data = plane(&d.result, PLANES);
    d.zeros = memset(plane(&d.filter, PLANES), 0, 2 * spare * sizeof(float));
    d.sink = d.zeros + spare;
    for (int64_t task; (task = atomic_fetch_add(&job->next_task, 1)) < job->tasks;)
        job->run_task(job, &d, task);
}

static vh_status describe_planes(vh_math *m, int64_t rows, int64_t width, planes *out)
{
    width += width % (4 * CACHE_LINE) ? 0 : CACHE_LINE; /* Else a column falls in few cache sets. */
    *out = (planes){NULL, rows, width};
    return vh_make_ladder(m, rows, width, &out->row_offsets);
}

static vh_status run_tasks(tile_job *job, int64_t result_width, int64_t filter_rows)
{
    const vh_convolution *c = job->c;
    desk *d = &job->shape;
    int64_t spare = MAX(c->in_channels, c->out_channels), desks = MIN(vh_pool_size(), job->tasks);
    VH_TRY(vh_make_ladder(c->m, spare, 1, &job->counting));
    VH_TRY(describe_planes(c->m, BLOCK, c->in_channels, &d->image));
    VH_TRY(describe_planes(c->m, BLOCK, result_width, &d->result));
    VH_TRY(describe_planes(c->m, filter_rows, result_width, &d->filter));
    int64_t size =
        PLANES * (plane_size(&d->image) + plane_size(&d->result) + plane_size(&d->filter));
    VH_TRY(vh_math_temporary(c->m, VH_FLOAT32, VH_SHAPE(desks, size + 2 * spare), &job->desks));
    vh_pool_run(desks, 1e6, use_desks, job);
    return VH_OK;
}

static void start(const vh_convolution *c, tile_job *job)
{
    *job = (tile_job){c, vh_panel_kernel_for(VH_FLOAT32), vh_parts(c->window.out[1], 2),
                      vh_parts(c->window.out[2], 2)};
    job->tiles = c->window.batch * job->down * job->across;
}

/* Blocks are about equal, since a short last one would cost nearly as much as a whole one. */
static block next_block(block b)
{
    b.first += b.count;
    int64_t left = b.end - b.first;
    b.count = left > 0 ? vh_parts(left, vh_parts(left, BLOCK)) : 0;
    b.count = MIN(left, vh_parts(b.count, VH_PANEL_ROWS) * VH_PANEL_ROWS);
    return b;
}

static block first_block(const tile_job *job, const desk *d, int64_t stretch)
{
    int64_t first = stretch * job->task_tiles;
    return next_block((block){job, d, first, 0, MIN(first + job->task_tiles, job->tiles)});
}

static void forward_task(const tile_job *job, const desk *d, int64_t task)
{
    block b = first_block(job, d, task);
    transform_in(b, image_of(job->c), vh_winograd_from_image, &d->image, job->depth);
    multiply_by_filter(b, &d->image, &d->result);
    transform_out(b, &d->result, vh_winograd_to_result, result_of(job->c, 0));
}

static vh_status forward(const vh_convolution *c)
{
    tile_job job;
    start(c, &job);
    VH_TRY(pack_filter(&job, c->filter, c->in_channels, c->out_channels));
    job.run_task = forward_task;
    job.task_tiles = BLOCK;
    job.tasks = vh_parts(job.tiles, BLOCK);
    return run_tasks(&job, c->out_channels, 0);
}

static void image_task(const tile_job *job, const desk *d, int64_t task)
{
    for (block b = first_block(job, d, task); b.count > 0; b = next_block(b)) {
        transform_in(b, result_of(job->c, 0), vh_winograd_from_result, &d->result, job->depth);
        multiply_by_filter(b, &d->result, &d->image);
        transform_out(b, &d->image, vh_winograd_to_image, image_of(job->c));
    }
}

/* Tiles overlap in the image, so a task is whole images: enough to fill its blocks, if it can be.
 */
static vh_status image_gradient(const vh_convolution *c)
{
    tile_job job;
    start(c, &job);
    vh_shape shape = {3, {TAPS, c->out_channels, c->in_channels}};
    const vh_tensor *transposed;
    VH_TRY(vh_math_temporary(c->m, VH_FLOAT32, &shape, &transposed));
    vh_strides to = vh_strides_of(transposed, &shape);
    vh_strides from = {c->filter, {to.steps[0], sizeof(float), c->out_channels * sizeof(float)}};
    vh_copy_strided(&to, &from, &shape, sizeof(float));
    VH_TRY(pack_filter(&job, to.data, c->out_channels, c->in_channels));
    int64_t per_image = job.down * job.across;
    job.run_task = image_task;
    job.task_tiles = per_image * MIN(vh_parts(2 * BLOCK, per_image), vh_parts(c->window.batch, 4));
    job.tasks = vh_parts(job.tiles, job.task_tiles);
    return run_tasks(&job, c->out_channels, 0);
}

/* A task is one part's bundle of columns. Channels are the rows, and tiles the depth. */
static void filter_task(const tile_job *job, const desk *d, int64_t task)
{
    const vh_convolution *c = job->c;
    int64_t part = task % c->parts, first = task / c->parts * BUNDLE, width = job->kernel.width;
    int64_t columns = MIN(BUNDLE, c->out_channels - first);
    memset(d->filter.data, 0, PLANES * plane_size(&d->filter) * sizeof(float));
    for (block b = first_block(job, d, part); b.count > 0; b = next_block(b)) {
        transform_in(b, image_of(c), vh_winograd_from_image, &d->image, c->in_channels);
        transform_in(b, result_of(c, first), vh_winograd_from_result, &d->result, columns);
        for (int i = 0; i < PLANES; i++) {
            for (int64_t at = 0; at < columns; at += width)
                job->kernel.multiply(&(vh_panel_product){
                    plane(&d->image, i), job->counting, d->image.row_offsets, c->in_channels,
                    b.count, plane(&d->result, i) + at, d->result.width, plane(&d->filter, i) + at,
                    d->filter.row_offsets, MIN(width, columns - at), true});
        }
    }
    float *rows[PLANES], *taps[TAPS];
    for (int64_t channel = 0; channel < c->in_channels; channel++) {
        find_row(&d->filter, channel, rows);
        for (int i = 0; i < TAPS; i++)
            taps[i] = (float *)c->filter +
                      ((part * TAPS + i) * c->in_channels + channel) * c->out_channels + first;
        vh_winograd_to_filter(rows, taps, columns);
    }
}

static vh_status filter_gradient(const vh_convolution *c)
{
    tile_job job;
    start(c, &job);
    job.run_task = filter_task;
    job.task_tiles = vh_parts(job.tiles, c->parts);
    job.tasks = c->parts * vh_parts(c->out_channels, BUNDLE);
    return run_tasks(&job, MIN(BUNDLE, c->out_channels), c->in_channels);
}

const vh_convolver vh_tile_convolver = {forward, image_gradient, filter_gradient};
