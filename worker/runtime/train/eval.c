/* Runs fetches over a whole dataset, and combines the batches' results. */
#include "common/clock.h"
#include "common/options.h"
#include "worker/kernels/math/convert.h"
#include "worker/kernels/op.h"
#include "worker/runtime/train/batches.h"

#define DEFAULT_BATCH 1024

/* One batch: `size` examples from number `first` on, of `total`. */
typedef struct {
    int64_t first, size, total;
} stretch;

static vh_status add_to_mean(const vh_tensor *value, stretch part, vh_tensor **mean)
{
    VH_CHECK(vh_dtype_is(vh_tensor_dtype(value), VH_KINDS_REAL | VH_KIND_BOOL),
             "%s values have no mean", vh_dtype_name(vh_tensor_dtype(value)));
    if (!*mean)
        VH_TRY(vh_tensor_zeros(VH_FLOAT64, VH_SCALAR, mean));
    VH_CHECK(vh_rank(*mean) == 0, "its rank changes from batch to batch");
    double number, *sum = vh_tensor_data(*mean);
    vh_convert(1, vh_tensor_dtype(value), vh_tensor_data(value), VH_FLOAT64, &number);
    *sum += number * (double)part.size;
    if (part.first + part.size == part.total)
        *sum /= (double)part.total;
    return VH_OK;
}

static vh_status add_rows(const vh_tensor *value, stretch part, vh_tensor **all)
{
    VH_CHECK(vh_dim(value, 0) == part.size,
             "it has shape %s, which is neither a scalar nor a row for each of %" PRId64
             " examples",
             VH_SHAPE_TEXT(value), part.size);
    vh_shape shape = *vh_tensor_shape(value);
    shape.dims[0] = part.total;
    if (!*all)
        VH_TRY(vh_tensor_new(vh_tensor_dtype(value), &shape, all));
    VH_CHECK(vh_shape_equal(&shape, vh_tensor_shape(*all)),
             "its rows change shape between batches");
    return vh_tensor_paste(*all, (int64_t[VH_MAX_RANK]){part.first}, value);
}

static vh_status combine(const vh_tensor *value, bool is_variable, stretch part, vh_tensor **result)
{
    if (!is_variable)
        return vh_rank(value) == 0 ? add_to_mean(value, part, result)
                                   : add_rows(value, part, result);
    vh_tensor_free(*result);
    *result = vh_tensor_ref(value);
    return VH_OK;
}

static vh_status load(vh_batches *batches, stretch part)
{
    g_autoptr(vh_tensor) rows = NULL;
    VH_TRY(vh_tensor_new(VH_INT64, VH_SHAPE(part.size), &rows));
    for (int64_t i = 0; i < part.size; i++)
        ((int64_t *)vh_tensor_data(rows))[i] = part.first + i;
    return vh_batches_load(batches, rows);
}

static vh_status evaluate_batch(vh_batches *batches, stretch part, vh_loop_state *state,
                                GPtrArray *results)
{
    const vh_step_query *query = &batches->query;
    vh_session *session = query->session;
    g_autoptr(GPtrArray) values = g_ptr_array_new_with_free_func((GDestroyNotify)vh_tensor_free);
    g_ptr_array_set_size(values, (int)state->fetch_count);
    VH_TRY(load(batches, part));
    vh_step step = {++state->step, .cancelled = session->cancelled, .context = session->context};
    VH_TRY(vh_step_query_run(query, &step, (vh_tensor **)values->pdata));
    for (size_t i = 0; i < state->fetch_count; i++)
        VH_TRY(vh_context(combine(values->pdata[i], query->variables->pdata[i], part,
                                  (vh_tensor **)&results->pdata[i]),
                          "cannot evaluate '%s'", state->names[i]));
    state->examples += part.size;
    return VH_OK;
}

static vh_status get_ready(vh_batches *batches, const vh_loop_options *options, int64_t batch)
{
    vh_step_query *query = &batches->query;
    vh_session *session = query->session;
    VH_TRY(vh_step_query_plan(query));
    VH_CHECK(batches->rows > 0, "there is no feed with examples to evaluate");
    VH_CHECK(!batches->fixed_size || batches->rows % batches->fixed_size == 0,
             "the graph takes only batches of %" PRId64 ", which do not divide %" PRId64
             " examples",
             batches->fixed_size, batches->rows);
    const vh_cell *written;
    VH_CHECK(!vh_plan_writes(query->plan, &written),
             "evaluation writes nothing, but these fetches would change variable '%s'",
             written ? written->name : "?");
    VH_TRY(load(batches, (stretch){0, MIN(batch, batches->rows)}));
    if (session->binding == VH_BOUND_READ_ONLY)
        session->binding = VH_UNBOUND; /* The store may have gained the variables since. */
    VH_TRY(vh_session_ready(session, query, true));

    const vh_cells *cells = &session->runtime->cells;
    bool uses_store = cells->count == 0;
    for (int i = 0; i < cells->count; i++)
        uses_store |= !cells->items[i].is_local;
    if (!uses_store)
        vh_loop_notice(options, "evaluating the model's own values, not the store's");
    return VH_OK;
}

static vh_status evaluate(vh_session *session, const vh_loop_options *options, vh_loop_state *state)
{
    g_auto(vh_batches) batches = {0};
    VH_TRY(vh_batches_open(&batches, session, options, state));
    VH_CHECK(state->fetch_count > 0, "there is nothing to evaluate: name a fetch or a signature");
    int64_t batch = options->batch ? options->batch : batches.fixed_size;
    batch = batch ? batch : DEFAULT_BATCH;
    VH_TRY(get_ready(&batches, options, batch));

    g_autoptr(GPtrArray) results = g_ptr_array_new_with_free_func((GDestroyNotify)vh_tensor_free);
    g_ptr_array_set_size(results, (int)state->fetch_count);
    state->last_step = (batches.rows - 1) / batch + 1;
    double start = vh_now();
    for (int64_t first = 0, size; first < batches.rows; first += size) {
        if (!vh_loop_report(options, state))
            return vh_fail(VH_CANCELLED, "evaluation was stopped");
        size = MIN(batch, batches.rows - first);
        VH_TRY(evaluate_batch(&batches, (stretch){first, size, batches.rows}, state, results));
        state->seconds = vh_now() - start;
    }
    for (size_t i = 0; i < state->fetch_count; i++)
        state->values[i] = vh_tensor_ref(results->pdata[i]);
    vh_loop_report(options, state);
    return VH_OK;
}

vh_status vh_session_eval(vh_session *session, const vh_eval_options *given, vh_loop_state *out)
{
    g_auto(vh_loop_state) unwanted = {0};
    out = out ? out : &unwanted;
    *out = (vh_loop_state){0};
    VH_REQUIRE(session && given);
    vh_eval_options options;
    VH_TRY(vh_options_read(given, &options, sizeof options));
    VH_HOLD(session);
    return evaluate(session, &options.loop, out);
}
