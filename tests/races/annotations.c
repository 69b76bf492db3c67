/*
 * GLib and ZeroMQ order threads in ways that ThreadSanitizer cannot see, since they are not built
 * with it. This library comes before them, passes each call on, and says what it has ordered.
 */
#include <dlfcn.h>
#include <glib.h>
#include <zmq.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void __tsan_acquire(void *address);
void __tsan_release(void *address);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void AnnotateIgnoreWritesBegin(const char *file, int line);
void AnnotateIgnoreWritesEnd(const char *file, int line);

#define REAL(name)                           \
    __extension__({                          \
        static typeof(name) *_Atomic found;  \
        if (!found)                          \
            found = dlsym(RTLD_NEXT, #name); \
        (typeof(name) *)found;               \
    })

/* What the library allocates and frees inside a call is under its own lock. */
static void *begin(void *object)
{
    __tsan_release(object);
    AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
    return object;
}

static void end(void **object)
{
    AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
    __tsan_acquire(*object);
}

/* Until the end of the block: what came before is handed over, and what was handed over is seen. */
#define MEETING_AT(object) __attribute__((cleanup(end), unused)) void *meeting = begin(object)

void g_mutex_lock(GMutex *mutex)
{
    REAL(g_mutex_lock)(mutex);
    __tsan_acquire(mutex);
}

void g_mutex_unlock(GMutex *mutex)
{
    __tsan_release(mutex);
    REAL(g_mutex_unlock)(mutex);
}

void g_cond_wait(GCond *cond, GMutex *mutex)
{
    MEETING_AT(mutex);
    REAL(g_cond_wait)(cond, mutex);
}

gboolean g_cond_wait_until(GCond *cond, GMutex *mutex, gint64 end_time)
{
    MEETING_AT(mutex);
    return REAL(g_cond_wait_until)(cond, mutex, end_time);
}

void g_async_queue_push(GAsyncQueue *queue, gpointer data)
{
    MEETING_AT(queue);
    REAL(g_async_queue_push)(queue, data);
}

void g_async_queue_push_front(GAsyncQueue *queue, gpointer item)
{
    MEETING_AT(queue);
    REAL(g_async_queue_push_front)(queue, item);
}

gpointer g_async_queue_pop(GAsyncQueue *queue)
{
    MEETING_AT(queue);
    return REAL(g_async_queue_pop)(queue);
}

gpointer g_async_queue_try_pop(GAsyncQueue *queue)
{
    MEETING_AT(queue);
    return REAL(g_async_queue_try_pop)(queue);
}

void g_atomic_rc_box_release(gpointer mem_block)
{
    MEETING_AT(mem_block);
    REAL(g_atomic_rc_box_release)(mem_block);
}

void g_atomic_rc_box_release_full(gpointer mem_block, GDestroyNotify clear_func)
{
    MEETING_AT(mem_block);
    REAL(g_atomic_rc_box_release_full)(mem_block, clear_func);
}

typedef struct {
    GFunc run;
    gpointer user_data;
} pooled_job;

static void run_pooled_job(gpointer data, gpointer job)
{
    __tsan_acquire(data);
    ((pooled_job *)job)->run(data, ((pooled_job *)job)->user_data);
    __tsan_release(job);
}

GThreadPool *g_thread_pool_new(GFunc func, gpointer user_data, gint max_threads, gboolean exclusive,
                               GError **error)
{
    pooled_job *job = REAL(g_memdup2)(&(pooled_job){func, user_data}, sizeof *job);
    MEETING_AT(job);
    return REAL(g_thread_pool_new)(run_pooled_job, job, max_threads, exclusive, error);
}

gboolean g_thread_pool_push(GThreadPool *pool, gpointer data, GError **error)
{
    MEETING_AT(data);
    return REAL(g_thread_pool_push)(pool, data, error);
}

void g_thread_pool_free(GThreadPool *pool, gboolean immediate, gboolean wait_)
{
    MEETING_AT(pool->user_data);
    REAL(g_thread_pool_free)(pool, immediate, wait_);
}

/* One meeting for all sockets, so a race that some message happens to order goes unseen. */
static char sockets;

int zmq_msg_send(zmq_msg_t *msg_, void *s_, int flags_)
{
    __tsan_release(&sockets);
    return REAL(zmq_msg_send)(msg_, s_, flags_);
}

int zmq_msg_recv(zmq_msg_t *msg_, void *s_, int flags_)
{
    int size = REAL(zmq_msg_recv)(msg_, s_, flags_);
    if (size >= 0)
        __tsan_acquire(&sockets);
    return size;
}

static zmq_free_fn *_Atomic release_frame; /* The transport has only one. */

static void release_after_sending(void *data, void *hint)
{
    __tsan_acquire(&sockets);
    release_frame(data, hint);
}

int zmq_msg_init_data(zmq_msg_t *msg_, void *data_, size_t size_, zmq_free_fn *ffn_, void *hint_)
{
    if (ffn_)
        release_frame = ffn_;
    return REAL(zmq_msg_init_data)(msg_, data_, size_, ffn_ ? release_after_sending : NULL, hint_);
}
