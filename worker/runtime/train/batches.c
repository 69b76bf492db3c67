#include "worker/runtime/train/batches.h"

#include "common/crc.h"
#include "varhold/file.h"
#include "worker/kernels/op.h"
#include "worker/runtime/traffic.h"

#define SHUFFLE_ROUNDS 6

void vh_loop_state_clear(vh_loop_state *state)
{
    if (!state)
        return;
    for (size_t i = 0; i < state->fetch_count; i++) {
        g_free(state->names[i]);
        vh_tensor_free(state->values[i]);
    }
    g_free(state->names);
    g_free(state->values);
    *state = (vh_loop_state){0};
}

void vh_loop_notice(const vh_loop_options *options, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (options->notice)
        options->notice(options->context, text);
}

bool vh_loop_report(const vh_loop_options *options, const vh_loop_state *state)
{
    return !options->progress || options->progress(options->context, state) == VH_GO_ON;
}

void vh_batches_clear(vh_batches *batches)
{
    for (size_t i = 0; i < batches->count; i++) {
        vh_dataset_free(batches->sources[i].dataset);
        vh_tensor_free(batches->sources[i].value);
        vh_tensor_free(batches->sources[i].batch);
    }
    g_free(batches->sources);
    vh_step_query_clear(&batches->query);
}

static const vh_shape *shape_of(const vh_source *source)
{
    return source->dataset ? vh_dataset_shape(source->dataset) : vh_tensor_shape(source->value);
}

static vh_status open_source(const vh_data_feed *feed, vh_port port, vh_source *source)
{
    VH_REQUIRE(!feed->path != !feed->value);
    source->name = feed->name;
    if (feed->value)
        return vh_tensor_keep(feed->value, &source->value);
    if (port.shape.rank == 0)
        return vh_file_load_as(feed->path, port.dtype, &port.shape, &source->value);
    port.shape.dims[0] = -1;
    vh_dataset_options options = {sizeof options, feed->name, port.dtype,
                                  port.shape.rank > 0 ? &port.shape : NULL};
    vh_status status = vh_dataset_open(feed->path, &options, &source->dataset);
    /* Older graphs leave the shape of a scalar, such as a learning rate, unsaid. */
    if (status == VH_INVALID_ARGUMENT && port.shape.rank < 0) {
        VH_TRY(vh_file_load(feed->path, port.dtype, &source->value));
        return VH_OK;
    }
    return status;
}

static vh_status add_source(vh_batches *batches, const vh_data_feed *feed, size_t index)
{
    vh_step_query *query = &batches->query;
    vh_source *source = &batches->sources[index];
    vh_port port;
    VH_TRY(vh_step_query_feed(query, feed->name, NULL));
    VH_TRY(vh_runtime_describe(query->session->runtime,
                               g_array_index(query->feeds, vh_ir_output, index), &port));
    VH_TRY(vh_context(open_source(feed, port, source), "the feed for '%s'", feed->name));
    if (shape_of(source)->rank == 0) {
        query->values->pdata[index] = source->value;
        return VH_OK;
    }
    int64_t rows = shape_of(source)->dims[0];
    VH_CHECK(rows > 0, "the feed for '%s' has no examples", feed->name);
    VH_CHECK(batches->rows == 0 || batches->rows == rows,
             "the feed for '%s' has %" PRId64 " examples, but those before it have %" PRId64,
             feed->name, rows, batches->rows);
    batches->rows = rows;
    if (port.shape.rank > 0 && port.shape.dims[0] > 0)
        batches->fixed_size = port.shape.dims[0];
    return VH_OK;
}

static vh_status add_fetch(vh_step_query *query, const char *name, vh_loop_state *state)
{
    VH_TRY(vh_step_query_fetch(query, name));
    state->names[state->fetch_count++] = g_strdup(name);
    return VH_OK;
}

static vh_status add_fetches(vh_step_query *query, const vh_loop_options *options,
                             vh_loop_state *state)
{
    const vh_model_signature *signature = options->fetch_count ? NULL : query->signature;
    size_t most = signature ? (size_t)signature->output_count : options->fetch_count;
    state->names = g_new0(char *, most + 1);
    state->values = g_new0(vh_tensor *, most + 1);
    for (size_t i = 0; i < most; i++) {
        if (!signature)
            VH_TRY(add_fetch(query, options->fetches[i], state));
        else if (signature->outputs[i].dtype)
            VH_TRY(add_fetch(query, signature->outputs[i].key, state));
    }
    return VH_OK;
}

vh_status vh_batches_open(vh_batches *batches, vh_session *session, const vh_loop_options *options,
                          vh_loop_state *state)
{
    VH_REQUIRE((options->feeds || !options->feed_count) &&
               (options->fetches || !options->fetch_count) && options->batch >= 0);
    *batches = (vh_batches){.count = options->feed_count,
                            .sources = g_new0(vh_source, options->feed_count)};
    VH_TRY(vh_step_query_init(&batches->query, session, options->signature));
    VH_TRY(add_fetches(&batches->query, options, state));
    for (size_t i = 0; i < options->feed_count; i++)
        VH_TRY(add_source(batches, &options->feeds[i], i));
    return VH_OK;
}

/* Each batch is a new tensor, since an update that is still on its way may hold the last one. */
vh_status vh_batches_load(vh_batches *batches, const vh_tensor *rows)
{
    for (size_t i = 0; i < batches->count; i++) {
        vh_source *source = &batches->sources[i];
        if (shape_of(source)->rank == 0)
            continue;
        g_clear_pointer(&source->batch, vh_tensor_free);
        if (source->dataset)
            VH_TRY(vh_dataset_gather(source->dataset, vh_tensor_data(rows), vh_tensor_count(rows),
                                     &source->batch));
        else
            VH_TRY(vh_take_rows(source->value, rows, &source->batch));
        batches->query.values->pdata[i] = source->batch;
    }
    return VH_OK;
}

uint64_t vh_source_fingerprint(const vh_source *source)
{
    if (source->dataset)
        return vh_dataset_fingerprint(source->dataset);
    const vh_tensor *value = source->value;
    uint64_t print = vh_mix_text(vh_tensor_dtype(value), VH_SHAPE_TEXT(value));
    if (vh_tensor_dtype(value) != VH_STRING)
        return vh_mix(print, vh_crc32c(0, vh_tensor_data(value), vh_tensor_bytes(value)));
    const vh_string *strings = vh_tensor_data(value);
    for (int64_t i = 0; i < vh_tensor_count(value); i++)
        print = vh_mix(print, vh_crc32c(0, strings[i].data, strings[i].size));
    return print;
}

/* A Feistel network permutes the next power of four; repeating it until it lands permutes `rows`.
 */
int64_t vh_shuffled_row(uint64_t seed, int64_t rows, uint64_t position)
{
    uint64_t key = vh_mix(seed, position / rows), row = position % rows;
    unsigned half = (g_bit_storage(rows - 1) + 1) / 2;
    uint64_t mask = ((uint64_t)1 << half) - 1;
    do {
        uint64_t left = row >> half, right = row & mask;
        for (uint64_t round = 0; round < SHUFFLE_ROUNDS; round++) {
            uint64_t mixed = left ^ (vh_mix(key + round, right) & mask);
            left = right;
            right = mixed;
        }
        row = left << half | right;
    } while (row >= (uint64_t)rows);
    return (int64_t)row;
}
