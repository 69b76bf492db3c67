/* Convolution and its gradients as panel products, straight from the image. */
#include "worker/kernels/array/move.h"
#include "worker/kernels/nn/convolution.h"
#include "worker/kernels/nn/panel.h"

/* Panels that one task takes together, so that it reads the other operand once for them all. */
#define PANELS_AT_ONCE 4

#define NANOSECONDS_PER_PRODUCT 0.03

typedef struct {
    const vh_convolution *c;
    vh_panel_kernel kernel;
    size_t size;
    int64_t panels, bundles; /* In each group. */
    int64_t patch;           /* Elements under the filter, in one group. */
    const int64_t *patch_offsets;
    const int64_t *ladder; /* Multiples of one step; which, depends on the task. */
    char *packed;          /* The filter, as panels of [depth, width]. */
    int64_t depth;
} dense_job;

/* `columns` is how many channels of each group the panels cover. */
static vh_status start(const vh_convolution *c, int64_t columns, dense_job *job)
{
    *job = (dense_job){c, vh_panel_kernel_for(c->m->type), c->m->size};
    job->panels = vh_parts(columns, job->kernel.width);
    job->bundles = vh_parts(job->panels, PANELS_AT_ONCE);
    job->patch = c->taps * c->group_in;
    void *offsets;
    VH_TRY(vh_math_scratch(c->m, VH_INT64, VH_SHAPE(job->patch), &offsets));
    int64_t *next = offsets;
    for (int64_t tap = 0; tap < c->taps; tap++) {
        for (int64_t channel = 0; channel < c->group_in; channel++)
            *next++ = c->tap_offsets[tap] + channel;
    }
    job->patch_offsets = offsets;
    return VH_OK;
}

static int64_t panel_columns(const dense_job *job, int64_t panel, int64_t columns)
{
    return MIN(job->kernel.width, columns - panel * job->kernel.width);
}

static char *packed_panel(const dense_job *job, int64_t index)
{
    return job->packed + index * job->depth * job->kernel.width * job->size;
}

static vh_status pack_filter(dense_job *job, int64_t count, int64_t depth, vh_pool_work *pack)
{
    void *packed;
    vh_math *m = job->c->m;
    VH_TRY(vh_math_scratch(m, m->type, VH_SHAPE(count, depth, job->kernel.width), &packed));
    job->packed = packed;
    job->depth = depth;
    vh_pool_run(count, 0.5 * (double)(depth * job->kernel.width), pack, job);
    return VH_OK;
}

/* Copies rows that are `out_channels` apart into a panel, with zeros past `columns`. */
static void pack_rows(const dense_job *job, const char *from, int64_t rows, int64_t columns,
                      void *to)
{
    size_t line = job->kernel.width * job->size;
    if (columns < job->kernel.width)
        memset(to, 0, rows * line);
    vh_copy_blocks(to, line, from, job->c->out_channels * job->size, columns * job->size, rows);
}

static void pack_by_result(void *context, int64_t first, int64_t end)
{
    const dense_job *job = context;
    const vh_convolution *c = job->c;
    for (int64_t i = first; i < end; i++) {
        int64_t panel = i % job->panels;
        int64_t column = i / job->panels * c->group_out + panel * job->kernel.width;
        pack_rows(job, c->filter + column * job->size, job->patch,
                  panel_columns(job, panel, c->group_out), packed_panel(job, i));
    }
}

/* A task is a block of pixels for one bundle of panels. */
static void forward_tasks(void *context, int64_t first, int64_t end)
{
    const dense_job *job = context;
    const vh_convolution *c = job->c;
    int64_t blocks = vh_parts(c->pixels, VH_PIXEL_BLOCK), rows[VH_PIXEL_BLOCK];
    for (int64_t task = first; task < end; task++) {
        int64_t pixel = task % blocks * VH_PIXEL_BLOCK,
                count = MIN(VH_PIXEL_BLOCK, c->pixels - pixel);
        int64_t bundle = task / blocks % job->bundles, group = task / blocks / job->bundles;
        vh_pixel_offsets(c, pixel, count, rows);
        int64_t panel = bundle * PANELS_AT_ONCE, last = MIN(panel + PANELS_AT_ONCE, job->panels);
        for (; panel < last; panel++) {
            int64_t at = pixel * c->out_channels + group * c->group_out + panel * job->kernel.width;
            job->kernel.multiply(&(vh_panel_product){
                c->image + group * c->group_in * job->size, rows, job->patch_offsets, count,
                job->patch, packed_panel(job, group * job->panels + panel), job->kernel.width,
                c->result + at * job->size, job->ladder, panel_columns(job, panel, c->group_out)});
        }
    }
}

static double cost_of(const dense_job *job, int64_t pixels, int64_t depth, int64_t panels)
{
    return NANOSECONDS_PER_PRODUCT * (double)pixels * (double)(depth + 8) *
           (double)(panels * job->kernel.width);
}

static vh_status forward(const vh_convolution *c)
{
    dense_job job;
    VH_TRY(start(c, c->group_out, &job));
    VH_TRY(vh_make_ladder(c->m, VH_PIXEL_BLOCK, c->out_channels, &job.ladder));
    VH_TRY(pack_filter(&job, c->groups * job.panels, job.patch, pack_by_result));
    vh_pool_run(c->groups * job.bundles * vh_parts(c->pixels, VH_PIXEL_BLOCK),
                cost_of(&job, VH_PIXEL_BLOCK, job.patch, MIN(job.panels, PANELS_AT_ONCE)),
                forward_tasks, &job);
    return VH_OK;
}

/* Panels by group, input channels and tap: each is the transpose of that part of the filter. */
static void pack_by_tap(void *context, int64_t first, int64_t end)
{
    const dense_job *job = context;
    const vh_convolution *c = job->c;
    int64_t width = job->kernel.width, size = (int64_t)job->size;
    for (int64_t i = first; i < end; i++) {
        int64_t tap = i % c->taps, panel = i / c->taps % job->panels;
        int64_t group = i / c->taps / job->panels, row = tap * c->group_in + panel * width;
        const char *from = c->filter + (row * c->out_channels + group * c->group_out) * size;
        char *to = memset(packed_panel(job, i), 0, job->depth * width * size);
        for (int64_t j = 0; j < panel_columns(job, panel, c->group_in); j++)
            vh_copy_blocks(to + j * size, width * size, from + j * c->out_channels * size, size,
                           size, job->depth);
    }
}

/* Windows overlap, so a task is a whole image, for one panel of its channels. */
static void image_tasks(void *context, int64_t first, int64_t end)
{
    const dense_job *job = context;
    const vh_convolution *c = job->c;
    int64_t per_image = vh_volume(c->window.out), rows[VH_PIXEL_BLOCK], places[VH_PIXEL_BLOCK];
    for (int64_t i = 0; i < VH_PIXEL_BLOCK; i++)
        rows[i] = i * c->out_channels;
    for (int64_t task = first; task < end; task++) {
        int64_t slice = task % (c->groups * job->panels), item = task / (c->groups * job->panels);
        int64_t panel = slice % job->panels, group = slice / job->panels;
        int64_t channel = group * c->group_in + panel * job->kernel.width;
        for (int64_t done = 0; done < per_image; done += VH_PIXEL_BLOCK) {
            int64_t pixel = item * per_image + done, count = MIN(VH_PIXEL_BLOCK, per_image - done);
            vh_pixel_offsets(c, pixel, count, places);
            const char *result =
                c->result + (pixel * c->out_channels + group * c->group_out) * job->size;
            for (int64_t tap = 0; tap < c->taps; tap++)
                job->kernel.multiply(
                    &(vh_panel_product){result, rows, job->ladder, count, c->group_out,
                                        packed_panel(job, slice * c->taps + tap), job->kernel.width,
                                        c->image + (c->tap_offsets[tap] + channel) * job->size,
                                        places, panel_columns(job, panel, c->group_in), true});
        }
    }
}

static vh_status image_gradient(const vh_convolution *c)
{
    dense_job job;
    VH_TRY(start(c, c->group_in, &job));
    VH_TRY(vh_make_ladder(c->m, c->group_out, 1, &job.ladder));
    VH_TRY(pack_filter(&job, c->groups * job.panels * c->taps, c->group_out, pack_by_tap));
    vh_pool_run(c->window.batch * c->groups * job.panels,
                cost_of(&job, vh_volume(c->window.out), c->group_out, c->taps), image_tasks, &job);
    return VH_OK;
}

/* Here the patch gives the rows, and the pixels are the depth. */
static void add_block_to_filter(const dense_job *job, int64_t part, int64_t group, int64_t bundle,
                                int64_t pixel, int64_t count)
{
    const vh_convolution *c = job->c;
    alignas(64) char packed[VH_PIXEL_BLOCK * VH_PANEL_MAX_BYTES];
    int64_t steps[VH_PIXEL_BLOCK];
    vh_pixel_offsets(c, pixel, count, steps);
    int64_t panel = bundle * PANELS_AT_ONCE, last = MIN(panel + PANELS_AT_ONCE, job->panels);
    for (; panel < last; panel++) {
        int64_t column = group * c->group_out + panel * job->kernel.width;
        vh_panel_product product = {c->image + group * c->group_in * job->size,
                                    job->patch_offsets,
                                    steps,
                                    job->patch,
                                    count,
                                    c->result + (pixel * c->out_channels + column) * job->size,
                                    c->out_channels,
                                    c->filter +
                                        (part * job->patch * c->out_channels + column) * job->size,
                                    job->ladder,
                                    panel_columns(job, panel, c->group_out),
                                    pixel > part * c->part_pixels};
        bool read_often = job->patch > 8 * VH_PANEL_ROWS;
        if (read_often || product.columns < job->kernel.width) {
            pack_rows(job, product.b, count, product.columns, packed);
            product.b = packed;
            product.b_step = job->kernel.width;
        }
        job->kernel.multiply(&product);
    }
}

static void filter_tasks(void *context, int64_t first, int64_t end)
{
    const dense_job *job = context;
    const vh_convolution *c = job->c;
    for (int64_t task = first; task < end; task++) {
        int64_t bundle = task % job->bundles, group = task / job->bundles % c->groups;
        int64_t part = task / job->bundles / c->groups;
        int64_t last = MIN((part + 1) * c->part_pixels, c->pixels);
        for (int64_t pixel = part * c->part_pixels; pixel < last; pixel += VH_PIXEL_BLOCK)
            add_block_to_filter(job, part, group, bundle, pixel, MIN(VH_PIXEL_BLOCK, last - pixel));
    }
}

static vh_status filter_gradient(const vh_convolution *c)
{
    dense_job job;
    VH_TRY(start(c, c->group_out, &job));
    VH_TRY(vh_make_ladder(c->m, job.patch, c->out_channels, &job.ladder));
    vh_pool_run(c->parts * c->groups * job.bundles,
                cost_of(&job, c->part_pixels, job.patch, MIN(job.panels, PANELS_AT_ONCE)),
                filter_tasks, &job);
    return VH_OK;
}

const vh_convolver vh_dense_convolver = {forward, image_gradient, filter_gradient};
