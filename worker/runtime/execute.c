/*
 * Runs one step. Tasks run in the order in which they become ready, so a step's updates always come
 * in the same order. When nothing is ready, it reads variables, or starts or advances a loop.
 */
#include "common/clock.h"
#include "worker/kernels/math/convert.h"
#include "worker/kernels/op.h"
#include "worker/kernels/pool.h"
#include "worker/runtime/state.h"
#include "worker/runtime/traffic.h"

/* Kernels of this length run side by side. Shorter ones are not worth it; longer ones use all
 * cores. */
#define SHARED_FROM 20e-6
#define SHARED_UP_TO 200e-6
#define MAX_SIDE_BY_SIDE 64
#define RUNS_BETWEEN_TIMINGS 64
#define SECONDS_BETWEEN_QUESTIONS 0.1

typedef struct {
    vh_plan *plan;
    const vh_step *step;
    vh_traffic traffic;
    vh_queue ready, reads;
    vh_graph_loop *loop; /* The innermost that is running. */
    bool is_timed, is_complete;
    double next_question; /* When to ask whether the step is cancelled. */
    vh_tensor **fetched;
} executor;

/* `outputs` is NULL if the task is dead. */
static void emit(executor *e, const vh_task *task, vh_tensor *const *outputs)
{
    for (const vh_edge *edge = task->edges; edge < task->edges + task->edge_count; edge++) {
        vh_task *to = edge->to;
        if (edge->index >= 0) {
            to->values[edge->input] = outputs ? vh_tensor_ref(outputs[edge->index]) : NULL;
            to->is_dead |= !to->values[edge->input];
        } else if (edge->index == VH_CONTROL) {
            to->is_dead |= !outputs;
        }
        if (--to->pending == 0)
            vh_queue_push(&e->ready, to);
    }
}

static void reset(vh_task *task)
{
    for (int i = 0; i < task->input_count + task->output_count; i++)
        g_clear_pointer(&task->values[i], vh_tensor_free);
    task->pending = task->link_count;
    task->is_dead = task->is_computed = false;
}

static void finish(executor *e, vh_task *task)
{
    emit(e, task, task->is_dead ? NULL : task->outputs);
    reset(task);
}

static vh_status compute(const executor *e, vh_task *task)
{
    uint64_t seed = 0;
    if (task->seed) {
        task->firings = task->run == e->plan->runs ? task->firings + 1 : 0;
        task->run = e->plan->runs;
        seed = vh_mix(vh_mix(task->seed, e->step->number), task->firings);
    }
    double start = e->is_timed ? vh_now() : 0;
    vh_timeline *timeline = e->traffic.timeline;
    int64_t began = vh_timeline_now(timeline);
    VH_TRY(vh_kernel_run(task->kernel, seed, task->values, task->outputs));
    if (timeline)
        vh_timeline_add(timeline, began, &(vh_activity){"op", task->op->name, task->node->name});
    if (e->is_timed)
        task->seconds = vh_now() - start;
    return VH_OK;
}

static bool is_worth_sharing(const vh_task *task)
{
    return task->seconds >= SHARED_FROM && task->seconds <= SHARED_UP_TO && !task->seed &&
           !task->is_dead && !task->is_computed;
}

typedef struct {
    const executor *executor;
    int count;
    vh_task *tasks[MAX_SIDE_BY_SIDE];
    vh_status statuses[MAX_SIDE_BY_SIDE];
    char *errors[MAX_SIDE_BY_SIDE];
} side_by_side;

static void compute_some(void *context, int64_t first, int64_t end)
{
    side_by_side *group = context;
    for (int64_t i = first; i < end; i++) {
        vh_task *task = group->tasks[i];
        group->statuses[i] = vh_task_blame(task, compute(group->executor, task));
        group->errors[i] = group->statuses[i] == VH_OK ? NULL : g_strdup(vh_last_error());
        task->is_computed = true;
    }
}

/* Computes `task` with others that are ready. Those keep their places in the queue. */
static vh_status compute_side_by_side(executor *e, vh_task *task)
{
    side_by_side group = {e, 1, {task}};
    for (vh_task *other = e->ready.first; other && group.count < MAX_SIDE_BY_SIDE;
         other = other->next)
        if (is_worth_sharing(other))
            group.tasks[group.count++] = other;
    if (group.count == 1)
        return VH_OK;
    vh_pool_job job;
    vh_pool_start(&job, group.count, 1, compute_some, &group);
    vh_pool_finish(&job);
    vh_status status = VH_OK;
    for (int i = 0; i < group.count; i++) {
        if (status == VH_OK && group.errors[i])
            status = vh_fail(group.statuses[i], "%s", group.errors[i]);
        g_free(group.errors[i]);
    }
    return status;
}

/* As TensorFlow's If: a scalar is true unless it is zero or empty, and an array unless it is empty.
 */
static vh_status truth_of(const vh_tensor *tensor, bool *out)
{
    if (vh_rank(tensor) > 0) {
        *out = vh_tensor_count(tensor) > 0;
    } else if (vh_tensor_dtype(tensor) == VH_BOOL) {
        *out = *(const uint8_t *)vh_tensor_data(tensor) != 0;
    } else if (vh_tensor_dtype(tensor) == VH_STRING) {
        *out = ((const vh_string *)vh_tensor_data(tensor))->size > 0;
    } else {
        g_autoptr(vh_tensor) truth = NULL;
        VH_TRY(vh_tensor_cast(tensor, VH_BOOL, &truth));
        *out = *(const bool *)vh_tensor_data(truth);
    }
    return VH_OK;
}

static vh_status choose_output(vh_task *task)
{
    int64_t way;
    if (task->role == VH_ROLE_PICK) {
        VH_TRY(vh_read_int(task->values[1], "branch_index", &way));
        way = way < 0 || way >= task->output_count ? task->output_count - 1 : way;
    } else {
        bool truth;
        if (task->op)
            VH_TRY(vh_expect_rank(task->values[1], "pred", 0));
        VH_TRY(truth_of(task->values[1], &truth));
        way = truth;
    }
    task->outputs[way] = g_steal_pointer(&task->values[0]);
    return VH_OK;
}

static vh_status merge(vh_task *task)
{
    int32_t live = 0;
    while (live < task->input_count && !task->values[live])
        live++;
    task->is_dead = live == task->input_count;
    if (task->is_dead)
        return VH_OK;
    task->outputs[0] = g_steal_pointer(&task->values[live]);
    for (int i = 0; i < task->edge_count; i++)
        if (task->edges[i].index == 1)
            return vh_tensor_from(VH_INT32, VH_SCALAR, &live, &task->outputs[1]);
    return VH_OK;
}

static vh_status take_fetches(executor *e, const vh_task *sink)
{
    for (int i = 0; i < sink->input_count; i++) {
        VH_CHECK(sink->values[i], "cannot fetch '%s': it is on a branch that was not taken",
                 sink->inputs[i].task->node->name);
        VH_TRY(vh_tensor_keep(sink->values[i], &e->fetched[i]));
    }
    e->is_complete = true;
    return VH_OK;
}

/* Enter, NextIteration and Exit pass nothing on until their loop says so. */
static void hold(vh_task *task)
{
    if (!task->is_dead) {
        vh_tensor_free(task->held);
        task->held = g_steal_pointer(&task->values[0]);
    }
    reset(task);
    vh_graph_loop *loop = task->enters;
    if (loop && ++loop->entered == loop->enters->len) {
        loop->next_startable = loop->parent->startable;
        loop->parent->startable = loop;
    }
}

static vh_status set_outputs(executor *e, vh_task *task)
{
    switch (task->role) {
    case VH_ROLE_KERNEL:
        return task->is_computed ? VH_OK : compute(e, task);
    case VH_ROLE_FORWARD:
        task->outputs[0] = g_steal_pointer(&task->values[0]);
        return VH_OK;
    case VH_ROLE_SWITCH:
    case VH_ROLE_PICK:
        return choose_output(task);
    case VH_ROLE_READ:
    case VH_ROLE_GATHER:
        return vh_read_at_once(&e->traffic, task);
    case VH_ROLE_SHAPE:
    case VH_ROLE_EXISTS:
        return vh_describe_variable(&e->traffic, task);
    case VH_ROLE_WRITE:
        if (task->output_count > 0)
            task->outputs[0] = vh_tensor_ref(task->values[0]);
        return vh_write(&e->traffic, task);
    default:
        return VH_OK;
    }
}

static vh_status run_task(executor *e, vh_task *task)
{
    vh_role role = task->role;
    if (role == VH_ROLE_ENTER || role == VH_ROLE_NEXT || role == VH_ROLE_EXIT) {
        hold(task);
        return VH_OK;
    }
    if (role == VH_ROLE_CONSTANT && task->constants && !task->is_dead) {
        emit(e, task, task->constants);
        reset(task);
        return VH_OK;
    }
    if (is_worth_sharing(task) && vh_pool_size() > 1)
        VH_TRY(compute_side_by_side(e, task));
    if (role == VH_ROLE_MERGE)
        VH_TRY(merge(task));
    else if (role == VH_ROLE_SINK)
        VH_TRY(take_fetches(e, task));
    else if (role == VH_ROLE_TRIGGER)
        task->is_dead = false;
    else if (!task->is_dead)
        VH_TRY(vh_task_blame(task, set_outputs(e, task)));

    bool reads = role == VH_ROLE_READ || role == VH_ROLE_GATHER;
    if (reads && !task->is_dead && !task->outputs[0])
        vh_queue_push(&e->reads, task);
    else
        finish(e, task);
    return VH_OK;
}

static vh_status serve_reads(executor *e)
{
    VH_TRY(vh_read_together(&e->traffic, &e->reads));
    vh_queue asked = e->reads;
    e->reads = (vh_queue){0};
    for (vh_task *task; (task = vh_queue_pop(&asked));) {
        if (task->outputs[0])
            finish(e, task);
        else
            vh_queue_push(&e->reads, task);
    }
    return VH_OK;
}

static void release(executor *e, const GPtrArray *holders)
{
    VH_EACH_TASK (task, holders) {
        emit(e, task, task->held ? &task->held : NULL);
        if (!task->is_constant)
            g_clear_pointer(&task->held, vh_tensor_free);
    }
}

static void start_iteration(executor *e, vh_graph_loop *loop)
{
    e->loop = loop;
    release(e, loop->enters);
    release(e, loop->nexts);
}

static bool is_cancelled(executor *e)
{
    if (!e->step->cancelled)
        return false;
    double now = vh_now();
    bool is_due = e->next_question > 0 && now >= e->next_question;
    if (is_due || e->next_question == 0)
        e->next_question = now + SECONDS_BETWEEN_QUESTIONS;
    return is_due && e->step->cancelled(e->step->context);
}

static vh_status end_iteration(executor *e)
{
    vh_graph_loop *loop = e->loop;
    if (is_cancelled(e))
        return vh_fail(VH_CANCELLED, "interrupted inside a loop of the graph");
    VH_EACH_TASK (next, loop->nexts) {
        if (next->held) {
            start_iteration(e, loop);
            return VH_OK;
        }
    }
    VH_EACH_TASK (enter, loop->enters)
        g_clear_pointer(&enter->held, vh_tensor_free);
    loop->entered = 0;
    release(e, loop->exits);
    e->loop = loop->parent;
    return VH_OK;
}

/* Only a loop that needs its own result in order to start can stall a step. */
static vh_status fail_stalled(const vh_plan *plan)
{
    const char *name = "";
    VH_EACH_TASK (task, plan->tasks) {
        if (task->role == VH_ROLE_ENTER && task->pending > 0 && !task->held)
            name = task->node->name;
    }
    return vh_fail(VH_INVALID_ARGUMENT, "the graph has a cycle: node '%s' waits for its own loop",
                   name);
}

static vh_status run_tasks(executor *e)
{
    for (;;) {
        vh_task *task = vh_queue_pop(&e->ready);
        vh_graph_loop *inner = e->loop->startable;
        if (task) {
            VH_TRY(run_task(e, task));
        } else if (e->reads.first) {
            VH_TRY(serve_reads(e));
        } else if (inner) {
            e->loop->startable = inner->next_startable;
            start_iteration(e, inner);
        } else if (e->loop->parent) {
            VH_TRY(end_iteration(e));
        } else {
            return e->is_complete ? vh_traffic_finish(&e->traffic) : fail_stalled(e->plan);
        }
    }
}

static void abandon(executor *e)
{
    VH_EACH_TASK (task, e->plan->tasks) {
        reset(task);
        g_clear_pointer(&task->held, vh_tensor_free);
    }
    for (guint i = 0; i < e->plan->loops->len; i++) {
        vh_graph_loop *loop = e->plan->loops->pdata[i];
        loop->entered = 0;
        loop->startable = NULL;
    }
    for (int i = 0; i < e->plan->sink->input_count; i++)
        g_clear_pointer(&e->fetched[i], vh_tensor_free);
}

vh_status vh_plan_run(vh_plan *plan, const vh_step *step, const vh_tensor *const *feeds,
                      vh_tensor **values)
{
    for (int i = 0; i < plan->sink->input_count; i++)
        values[i] = NULL;
    VH_TRY(vh_plan_check_feeds(plan, feeds));
    /* The first run is slowed by cold caches, so the second is timed. */
    executor e = {plan, step, .loop = plan->top, .fetched = values,
                  .is_timed = plan->runs++ % RUNS_BETWEEN_TIMINGS == 1};
    vh_traffic_init(&e.traffic, &plan->runtime->cells, step);
    vh_timeline *timeline = e.traffic.timeline = plan->runtime->timeline;
    int64_t began = vh_timeline_now(timeline);
    for (size_t i = 0; i < plan->feed_count; i++)
        emit(&e, plan->feeds[i], (vh_tensor *const *)&feeds[i]);
    VH_EACH_TASK (task, plan->sources)
        vh_queue_push(&e.ready, task);
    vh_status status = run_tasks(&e);
    if (status != VH_OK)
        abandon(&e);
    vh_traffic_clear(&e.traffic);
    if (timeline)
        vh_timeline_add(
            timeline, began,
            &(vh_activity){"step", "step", .step = step->member ? step->assigned : step->number});
    /* Someone may have replaced or moved a variable. */
    if (status == VH_NOT_FOUND)
        vh_cells_forget(&plan->runtime->cells);
    return status;
}
