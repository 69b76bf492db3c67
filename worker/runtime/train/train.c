/* The training loop. */
#include <math.h>

#include "common/clock.h"
#include "common/options.h"
#include "worker/kernels/op.h"
#include "worker/runtime/train/series.h"

#define MAX_BATCH ((int64_t)1 << 30)

static vh_status complete_options(vh_train_options *options)
{
    vh_member_options member = {sizeof member, NULL, options->rank, options->workers,
                                options->consistency};
    VH_TRY(vh_member_options_complete(&member));
    options->rank = member.rank;
    options->workers = member.workers;
    VH_CHECK(options->loop.batch > 0 && options->loop.batch <= MAX_BATCH,
             "the batch must be from 1 to %" PRId64, MAX_BATCH);
    VH_CHECK((options->steps > 0) != (options->epochs > 0), "give either steps or epochs");
    VH_CHECK(options->target_count > 0 || options->loop.signature, "give a target or a signature");
    VH_REQUIRE((options->targets || !options->target_count) && options->checkpoint_seconds >= 0);
    return VH_OK;
}

static vh_status find_last_step(const vh_train_options *options, int64_t rows, uint64_t *out)
{
    VH_CHECK(options->steps > 0 || rows > 0, "epochs need a feed with examples");
    double steps = options->steps > 0 ? (double)options->steps
                                      : ceil(options->epochs * (double)rows /
                                             (double)(options->workers * options->loop.batch));
    VH_CHECK(steps <= (double)VH_MAX_STEPS, "a job can have at most %" PRIu64 " steps",
             VH_MAX_STEPS);
    *out = (uint64_t)steps;
    return VH_OK;
}

/* Share r is the r-th part of the step's stretch of the shuffled stream. */
static vh_status load_step(vh_batches *batches, const vh_train_options *options, vh_assignment next)
{
    if (batches->rows == 0)
        return VH_OK;
    int64_t batch = options->loop.batch;
    g_autoptr(vh_tensor) rows = NULL;
    VH_TRY(vh_tensor_new(VH_INT64, VH_SHAPE(batch), &rows));
    uint64_t first = ((next.step - 1) * options->workers + next.share) * batch;
    uint64_t seed = batches->query.session->runtime->seed;
    int64_t *numbers = vh_tensor_data(rows);
    for (int64_t i = 0; i < batch; i++)
        numbers[i] = vh_shuffled_row(seed, batches->rows, first + i);
    return vh_batches_load(batches, rows);
}

static vh_status make_step(vh_batches *batches, const vh_job *job, const vh_train_options *options,
                           vh_assignment next, vh_loop_state *state)
{
    VH_TRY(load_step(batches, options, next));
    for (size_t i = 0; i < state->fetch_count; i++)
        g_clear_pointer(&state->values[i], vh_tensor_free);
    vh_step step = {
        .number = (next.step - 1) * job->workers + next.share + 1,
        .flags = VH_NO_WAIT | VH_SHARE,
        .member = job->member,
        .assigned = next.step,
        .cancelled = job->session->cancelled,
        .context = job->session->context,
    };
    VH_TRY(vh_context(vh_step_query_run(&batches->query, &step, state->values), "step %" PRIu64,
                      next.step));
    state->step = next.step;
    state->examples += options->loop.batch;
    return VH_OK;
}

/* Confirms the steps before a failure of the graph's own, and keeps that failure's message. */
static vh_status give_up(vh_job *job, const vh_loop_state *state, vh_status status)
{
    if (status == VH_UNAVAILABLE || status == VH_CANCELLED || status == VH_FENCED)
        return status;
    g_autofree char *cause = g_strdup(vh_last_error());
    VH_TRY(vh_context(vh_client_flush(job->session->client), "%s; then", cause));
    if (state->step == 0 && job->workers == 1)
        VH_TRY(vh_context(vh_job_forget(job), "%s; then", cause));
    return vh_fail(status, "%s", cause);
}

/* The time spent standing by for the other workers at the end is no part of this one's. */
typedef struct {
    double start;
    bool is_flushed, has_ended;
} course;

static vh_status go_on(vh_batches *batches, vh_series *series, course *c, vh_loop_state *state)
{
    vh_job *job = series->job;
    vh_assignment next;
    vh_status status = vh_member_next(job->member, VH_NO_WAIT, &next);
    if (status != VH_BUSY)
        VH_TRY(status);
    c->has_ended = status == VH_OK && next.step == 0;
    if (next.step > 0) {
        status = make_step(batches, job, series->options, next, state);
        VH_TRY(status == VH_OK ? vh_series_follow(series) : give_up(job, state, status));
    } else if (c->is_flushed) {
        return VH_OK;
    } else {
        VH_TRY(vh_client_flush(job->session->client));
    }
    c->is_flushed = next.step == 0;
    state->seconds = vh_now() - c->start;
    return VH_OK;
}

static vh_status leave(vh_series *series, const course *c, vh_loop_state *state)
{
    vh_job *job = series->job;
    state->examples -= vh_member_dropped(job->member) * series->options->loop.batch;
    VH_TRY(vh_member_leave(g_steal_pointer(&job->member), &state->step));
    if (!c->is_flushed)
        state->seconds = vh_now() - c->start;
    if (c->has_ended)
        state->step = MAX(state->step, state->last_step);
    return VH_OK;
}

static vh_status make_steps(vh_batches *batches, vh_series *series, vh_loop_state *state)
{
    course c = {series->saved_at = vh_now()};
    while (!c.has_ended && vh_loop_report(&series->options->loop, state))
        VH_TRY(go_on(batches, series, &c, state));
    VH_TRY(leave(series, &c, state));
    bool is_complete =
        c.has_ended || (series->job->workers == 1 && state->step >= state->last_step);
    VH_TRY(vh_series_end(series, is_complete));
    return is_complete ? VH_OK
                       : vh_fail(VH_CANCELLED,
                                 "stopped after step %" PRIu64 "; the same command resumes there",
                                 state->step);
}

static vh_status check_job(vh_batches *batches, const vh_train_options *options,
                           uint64_t *last_step)
{
    vh_step_query *query = &batches->query;
    for (size_t i = 0; i < options->target_count; i++)
        VH_TRY(vh_step_query_target(query, options->targets[i]));
    if (query->signature)
        vh_step_query_run_signature(query);
    VH_CHECK(query->targets->len > 0, "the signature has no outputs to run");
    VH_TRY(vh_step_query_plan(query));
    VH_TRY(find_last_step(options, batches->rows, last_step));
    VH_TRY(load_step(batches, options, (vh_assignment){options->rank, 1}));
    return vh_plan_check_feeds(query->plan, (const vh_tensor *const *)query->values->pdata);
}

static vh_status train(vh_session *session, const vh_train_options *options, vh_loop_state *state)
{
    g_auto(vh_batches) batches = {0};
    g_auto(vh_job) job = {0};
    vh_series series = {&job, options, state};
    VH_CHECK(!session->read_only, "a session that only reads cannot train");
    VH_TRY(vh_batches_open(&batches, session, &options->loop, state));
    VH_TRY(check_job(&batches, options, &state->last_step));
    VH_TRY(vh_job_init(&job, &batches, options));

    VH_TRY(vh_series_restore(&series));
    VH_TRY(vh_session_ready(session, &batches.query, false));
    VH_TRY(vh_job_join(&job, &options->consistency, state->last_step));
    state->step = series.saved_step = state->first_step = vh_member_first_step(job.member);
    if (state->step >= state->last_step)
        vh_loop_notice(&options->loop, "already at step %" PRIu64 ", so there is nothing to resume",
                       state->step);
    else if (state->step > 0)
        vh_loop_notice(&options->loop, "resuming after step %" PRIu64 " of %" PRIu64, state->step,
                       state->last_step);
    return make_steps(&batches, &series, state);
}

vh_status vh_session_train(vh_session *session, const vh_train_options *given, vh_loop_state *out)
{
    g_auto(vh_loop_state) unwanted = {0};
    out = out ? out : &unwanted;
    *out = (vh_loop_state){0};
    VH_REQUIRE(session && given);
    vh_train_options options;
    VH_TRY(vh_options_read(given, &options, sizeof options));
    VH_TRY(complete_options(&options));
    VH_HOLD(session);
    return train(session, &options, out);
}
