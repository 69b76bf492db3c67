#include "paramserver/storage/gatherer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/uio.h>
#include <unistd.h>

#define MOST_THREADS 4
#define READS_FOR_A_THREAD 96 /* Fewer are not worth waking it. */
#define READS_AT_ONCE 16
#define TRUNCATED (-1)

struct vh_gatherer {
    int fd;
    size_t thread_count;
    GThreadPool *helpers; /* NULL until they are needed. */
    GAsyncQueue *returned;

    const vh_disk_read *reads;
    size_t count;
    atomic_size_t taken;
    atomic_int error; /* An errno, or TRUNCATED. */
};

static int read_waiting(int fd, const vh_disk_read *wanted)
{
    for (size_t done = 0; done < wanted->size;) {
        ssize_t got = TEMP_FAILURE_RETRY(
            pread(fd, wanted->out + done, wanted->size - done, (off_t)(wanted->address + done)));
        if (got <= 0)
            return got == 0 ? TRUNCATED : errno;
        done += got;
    }
    return 0;
}

static bool read_or_ask_for(int fd, const vh_disk_read *wanted)
{
    if (preadv2(fd, &(struct iovec){wanted->out, wanted->size}, 1, (off_t)wanted->address,
                RWF_NOWAIT) == (ssize_t)wanted->size)
        return true;
    posix_fadvise(fd, (off_t)wanted->address, (off_t)wanted->size, POSIX_FADV_WILLNEED);
    return false;
}

/* What the page cache lacks is all asked for before any of it is awaited. */
static void take_part(vh_gatherer *g)
{
    g_autoptr(GPtrArray) late = g_ptr_array_new();
    for (size_t first; (first = atomic_fetch_add(&g->taken, READS_AT_ONCE)) < g->count;) {
        for (size_t i = first; i < MIN(first + READS_AT_ONCE, g->count); i++) {
            if (!read_or_ask_for(g->fd, &g->reads[i]))
                g_ptr_array_add(late, (void *)&g->reads[i]);
        }
    }
    for (guint i = 0; i < late->len && !g->error; i++) {
        int error = read_waiting(g->fd, late->pdata[i]);
        if (error)
            g->error = error;
    }
}

static void help(void *gatherer, void *returned)
{
    take_part(gatherer);
    g_async_queue_push(returned, gatherer);
}

/* Gives how many it called. Helpers that cannot start only cost speed. */
static size_t call_helpers(vh_gatherer *g)
{
    size_t wanted = CLAMP(g->count / READS_FOR_A_THREAD, 1, g->thread_count) - 1;
    if (wanted > 0 && !g->helpers)
        g->helpers = g_thread_pool_new(help, g->returned, (int)g->thread_count - 1, TRUE, NULL);
    size_t called = g->helpers ? MIN(wanted, g_thread_pool_get_num_threads(g->helpers)) : 0;
    for (size_t i = 0; i < called; i++)
        g_thread_pool_push(g->helpers, g, NULL);
    return called;
}

vh_status vh_gatherer_read(vh_gatherer *gatherer, const vh_disk_read *reads, size_t count)
{
    gatherer->reads = reads;
    gatherer->count = count;
    gatherer->taken = 0;
    gatherer->error = 0;
    size_t called = call_helpers(gatherer);
    take_part(gatherer);
    for (size_t i = 0; i < called; i++)
        g_async_queue_pop(gatherer->returned);
    if (gatherer->error == TRUNCATED)
        return vh_fail(VH_CORRUPT, "the data file is truncated");
    if (gatherer->error)
        return vh_fail(VH_IO, "cannot read the data file: %s", g_strerror(gatherer->error));
    return VH_OK;
}

vh_gatherer *vh_gatherer_new(int fd)
{
    posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
    vh_gatherer *gatherer = g_new(vh_gatherer, 1);
    *gatherer = (vh_gatherer){fd, MIN(g_get_num_processors(), MOST_THREADS),
                              .returned = g_async_queue_new()};
    return gatherer;
}

void vh_gatherer_free(vh_gatherer *gatherer)
{
    if (!gatherer)
        return;
    if (gatherer->helpers)
        g_thread_pool_free(gatherer->helpers, FALSE, TRUE);
    g_async_queue_unref(gatherer->returned);
    close(gatherer->fd);
    g_free(gatherer);
}
