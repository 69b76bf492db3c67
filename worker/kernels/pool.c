#include "worker/kernels/pool.h"

#include <glib.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>

#include "common/clock.h"
#include "common/subnormals.h"
#include "varhold/kernel.h"

/* Long enough to bridge the serial parts of a step, short enough to cost nothing when idle. */
#define POLL_SECONDS 50e-6

/* A range must be worth its hand-off. */
#define LEAST_NANOSECONDS 8000.0

/* More ranges than threads, so that a thread which comes late or is preempted costs little. */
#define RANGES_PER_THREAD 4

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    vh_pool_job *jobs; /* Those with ranges left to take, newest first. */
    bool started;
    atomic_uint events; /* Counts starts and ends of jobs, for polling without the lock. */
    atomic_int sleepers;
} pool_state;

#define EMPTY_POOL {PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP, PTHREAD_COND_INITIALIZER}

static pool_state pool = EMPTY_POOL;
static int pool_size;

/* How many jobs this thread is inside. */
static thread_local int depth;

static vh_status read_size(int *out)
{
    const char *text = g_getenv("VARHOLD_THREADS");
    cpu_set_t cores;
    *out = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores)
                                                           : (int)g_get_num_processors();
    gint64 size = 0;
    if (!text || !*text)
        return VH_OK;
    if (!g_ascii_string_to_signed(text, 10, 1, VH_POOL_MAX_THREADS, &size, NULL))
        return vh_fail(VH_INVALID_ARGUMENT, "VARHOLD_THREADS is '%s', not a number from 1 to %d",
                       text, VH_POOL_MAX_THREADS);
    *out = (int)size;
    return VH_OK;
}

vh_status vh_pool_check(void)
{
    int size;
    return read_size(&size);
}

/* The child has none of the helpers, and none of the threads whose jobs are listed. */
static void forget_after_fork(void)
{
    pool = (pool_state)EMPTY_POOL;
}

static void set_up(void)
{
    (void)read_size(&pool_size); /* vh_pool_check() reports a bad setting. */
    pthread_atfork(NULL, NULL, forget_after_fork);
}

int vh_pool_size(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up);
    return pool_size;
}

static void announce(void)
{
    atomic_fetch_add(&pool.events, 1);
    if (atomic_load(&pool.sleepers) == 0)
        return;
    pthread_mutex_lock(&pool.lock);
    pthread_cond_broadcast(&pool.changed);
    pthread_mutex_unlock(&pool.lock);
}

static void await_event(unsigned seen)
{
    for (double end = vh_now() + POLL_SECONDS; vh_now() < end; sched_yield()) {
        if (atomic_load(&pool.events) != seen)
            return;
    }
    pthread_mutex_lock(&pool.lock);
    atomic_fetch_add(&pool.sleepers, 1);
    while (atomic_load(&pool.events) == seen)
        pthread_cond_wait(&pool.changed, &pool.lock);
    atomic_fetch_sub(&pool.sleepers, 1);
    pthread_mutex_unlock(&pool.lock);
}

/* A waiter takes its own job first, and then only deeper ones, which bounds its stack. */
static vh_pool_job **choose(const vh_pool_job *own)
{
    vh_pool_job **chosen = NULL;
    for (vh_pool_job **link = &pool.jobs; *link; link = &(*link)->next) {
        if (*link == own)
            return link;
        if (!own || (*link)->depth > own->depth)
            chosen = link; /* The oldest is the coarsest, and so needs the fewest hand-offs. */
    }
    return chosen;
}

static bool run_one_range(const vh_pool_job *own)
{
    pthread_mutex_lock(&pool.lock);
    vh_pool_job **link = choose(own);
    if (!link) {
        pthread_mutex_unlock(&pool.lock);
        return false;
    }
    vh_pool_job *job = *link;
    int64_t first = job->taken, end = MIN(first + job->grain, job->count);
    job->taken = end;
    if (end == job->count)
        *link = job->next;
    pthread_mutex_unlock(&pool.lock);

    int outer = depth;
    depth = job->depth + 1;
    unsigned mode = vh_subnormals_mode();
    vh_subnormals_restore(job->float_mode);
    job->work(job->context, first, end);
    vh_subnormals_restore(mode);
    depth = outer;
    bool is_own = job == own;
    if (atomic_fetch_sub(&job->unfinished, end - first) == end - first && !is_own)
        announce();
    return true;
}

static void *help(void *unused)
{
    for (;;) {
        unsigned seen = atomic_load(&pool.events);
        if (!run_one_range(NULL))
            await_event(seen);
    }
    return unused;
}

/* A helper that cannot start only costs speed. Signals go to the program's own threads. */
static void start_helpers(int count)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    for (int i = 0; i < count && pthread_create(&thread, NULL, help, NULL) == 0; i++) {
        pthread_setname_np(thread, "varhold-compute");
        pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void vh_pool_start(vh_pool_job *job, int64_t count, int64_t grain, vh_pool_work *work,
                   void *context)
{
    *job = (vh_pool_job){work, context,       count, MAX(grain, 1),
                         0,    MAX(count, 0), depth, vh_subnormals_mode()};
    if (count <= 0)
        return;
    int helpers = vh_pool_size() - 1;
    pthread_mutex_lock(&pool.lock);
    if (!pool.started)
        start_helpers(helpers);
    pool.started = true;
    job->next = pool.jobs;
    pool.jobs = job;
    pthread_mutex_unlock(&pool.lock);
    announce();
}

void vh_pool_finish(vh_pool_job *job)
{
    for (;;) {
        unsigned seen = atomic_load(&pool.events);
        if (vh_pool_is_done(job))
            return;
        if (!run_one_range(job))
            await_event(seen);
    }
}

void vh_pool_run(int64_t count, double cost, vh_pool_work *work, void *context)
{
    if (count <= 0)
        return;
    int threads = vh_pool_size();
    double worthwhile = (double)count * cost / LEAST_NANOSECONDS;
    int64_t ranges = (int64_t)MIN(worthwhile, (double)MIN(count, threads * RANGES_PER_THREAD));
    if (threads == 1 || ranges < 2) {
        work(context, 0, count);
        return;
    }
    if (ranges > threads)
        ranges -= ranges % threads;
    vh_pool_job job;
    vh_pool_start(&job, count, (count + ranges - 1) / ranges, work, context);
    vh_pool_finish(&job);
}

void vh_call_parallel(vh_call *, int64_t count, double cost, vh_pool_work *work, void *context)
{
    vh_pool_run(count, cost, work, context);
}
