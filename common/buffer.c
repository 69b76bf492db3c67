#include "common/buffer.h"

#include <glib.h>
#include <pthread.h>
#include <sanitizer/asan_interface.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

/*
 * Each training step frees and allocates the same large blocks. malloc hands those back to the
 * kernel, and faulting them in again costs more than the arithmetic on them, so keep some.
 */
#define ALIGNMENT ((size_t)64)
#define POOLED_FROM ((size_t)32 << 10)
#define POOLED_UP_TO ((size_t)64 << 20)
#define POOL_BYTES ((size_t)192 << 20)
#define HUGE_PAGE ((size_t)2 << 20)
#define CLASSES_PER_DOUBLING 8

/*
 * Stored values are made of blocks of this size. They are cut from slabs of huge pages, which makes
 * filling them several times quicker, and random rows cheaper to reach.
 */
#define SLAB_BLOCK ((size_t)256 << 10)
#define SLAB_BYTES ((size_t)32 << 20)

struct vh_buffer {
    atomic_size_t owners;
    void *data;
    size_t block_size; /* With this header. 0 if the memory is someone else's. */
    void (*release)(void *);
    void *context;
    vh_buffer *next_idle;
};
static_assert(sizeof(vh_buffer) <= ALIGNMENT, "the header fits before the data");

static struct {
    pthread_mutex_t lock;
    vh_buffer *idle[64 * CLASSES_PER_DOUBLING];
    size_t bytes;
    size_t next_victim;
    GPtrArray *slab_blocks; /* Free, and given back to the kernel or not yet touched. */
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void lock_pool(void)
{
    pthread_mutex_lock(&pool.lock);
}

static void unlock_pool(void)
{
    pthread_mutex_unlock(&pool.lock);
}

__attribute__((constructor)) static void prepare_allocation(void)
{
    pthread_atfork(lock_pool, unlock_pool, unlock_pool);
    /*
     * ZeroMQ and LMDB take their large blocks from malloc, which keeps freed memory only up to
     * twice the largest block that it has seen freed. Show it one. Unlike mallopt(), this overrides
     * no setting of the program's.
     */
    void *volatile large = malloc((size_t)31 << 20);
    free(large);
}

static bool is_pooled(size_t block_size)
{
    return block_size >= POOLED_FROM && block_size <= POOLED_UP_TO;
}

/* Rounds `*block_size` up to its class, and gives the class. */
static size_t size_class(size_t *block_size)
{
    size_t doubling = g_bit_storage(*block_size - 1) - 1;
    size_t step = ((size_t)1 << doubling) / CLASSES_PER_DOUBLING;
    size_t steps = (*block_size + step - 1) / step;
    *block_size = steps * step;
    return doubling * CLASSES_PER_DOUBLING + steps - CLASSES_PER_DOUBLING - 1;
}

static vh_buffer *pop_idle(size_t class)
{
    vh_buffer *buffer = pool.idle[class];
    if (buffer) {
        pool.idle[class] = buffer->next_idle;
        pool.bytes -= buffer->block_size;
        ASAN_UNPOISON_MEMORY_REGION(buffer->data, buffer->block_size - ALIGNMENT);
    }
    return buffer;
}

static void release_block(vh_buffer *buffer)
{
    if (buffer && buffer->block_size == SLAB_BLOCK) {
        madvise(buffer, SLAB_BLOCK, MADV_DONTNEED);
        g_ptr_array_add(pool.slab_blocks, buffer);
    } else {
        free(buffer);
    }
}

/* Classes give way in turn, so that sizes no longer in use do not keep the pool. */
static vh_buffer *pop_victim(void)
{
    return pop_idle(pool.next_victim++ % G_N_ELEMENTS(pool.idle));
}

void vh_buffers_give_back(size_t kept_bytes)
{
    lock_pool();
    while (pool.bytes > kept_bytes) {
        vh_buffer *buffer = pop_victim();
        /* Else the kernel would in time fill the hole, to make a huge page again. */
        if (buffer && buffer->block_size == SLAB_BLOCK)
            madvise((char *)buffer - (uintptr_t)buffer % HUGE_PAGE, HUGE_PAGE, MADV_NOHUGEPAGE);
        release_block(buffer);
    }
    unlock_pool();
}

static void keep_idle(vh_buffer *buffer)
{
    size_t class = size_class(&buffer->block_size);
    ASAN_POISON_MEMORY_REGION(buffer->data, buffer->block_size - ALIGNMENT);
    lock_pool();
    buffer->next_idle = pool.idle[class];
    pool.idle[class] = buffer;
    pool.bytes += buffer->block_size;
    while (pool.bytes > POOL_BYTES)
        release_block(pop_victim());
    unlock_pool();
}

static void *allocate_block(size_t block_size)
{
    void *block = NULL;
    bool huge = block_size >= 2 * HUGE_PAGE;
    if (posix_memalign(&block, huge ? HUGE_PAGE : ALIGNMENT, block_size) != 0)
        return NULL;
    if (huge)
        madvise(block, block_size, MADV_HUGEPAGE);
    return block;
}

static vh_buffer *take_slab_block(void)
{
    if (!pool.slab_blocks)
        pool.slab_blocks = g_ptr_array_new();
    char *slab = pool.slab_blocks->len == 0 ? allocate_block(SLAB_BYTES) : NULL;
    for (size_t end = SLAB_BYTES; slab && end > 0; end -= SLAB_BLOCK)
        g_ptr_array_add(pool.slab_blocks, slab + end - SLAB_BLOCK);
    guint count = pool.slab_blocks->len;
    return count ? g_ptr_array_steal_index(pool.slab_blocks, count - 1) : NULL;
}

vh_status vh_buffer_new(size_t size, vh_buffer **out)
{
    size_t block_size = size + ALIGNMENT;
    vh_buffer *buffer = NULL;
    if (is_pooled(block_size)) {
        size_t class = size_class(&block_size);
        lock_pool();
        buffer = pop_idle(class);
        if (!buffer && block_size == SLAB_BLOCK)
            buffer = take_slab_block();
        unlock_pool();
    }
    if (!buffer && size < (size_t)1 << 40)
        buffer = allocate_block(block_size);
    *out = buffer;
    if (!buffer)
        return vh_fail(VH_NO_MEMORY, "out of memory for %zu bytes", size);
    *buffer =
        (vh_buffer){.owners = 1, .data = (char *)buffer + ALIGNMENT, .block_size = block_size};
    ASAN_POISON_MEMORY_REGION((char *)buffer->data + size, block_size - ALIGNMENT - size);
    return VH_OK;
}

vh_buffer *vh_buffer_wrap(void *data, void (*release)(void *), void *context)
{
    vh_buffer *buffer = g_new(vh_buffer, 1);
    *buffer = (vh_buffer){.owners = 1, .data = data, .release = release, .context = context};
    return buffer;
}

vh_buffer *vh_buffer_ref(vh_buffer *buffer)
{
    if (buffer)
        atomic_fetch_add_explicit(&buffer->owners, 1, memory_order_relaxed);
    return buffer;
}

void vh_buffer_free(vh_buffer *buffer)
{
    if (!buffer || atomic_fetch_sub_explicit(&buffer->owners, 1, memory_order_acq_rel) > 1)
        return;
    if (buffer->block_size == 0) {
        buffer->release(buffer->context);
        g_free(buffer);
    } else if (is_pooled(buffer->block_size)) {
        keep_idle(buffer);
    } else {
        free(buffer);
    }
}

void *vh_buffer_data(const vh_buffer *buffer)
{
    return buffer->data;
}

bool vh_buffer_is_exclusive(const vh_buffer *buffer, size_t counts)
{
    return buffer->block_size &&
           atomic_load_explicit(&buffer->owners, memory_order_acquire) == counts;
}

vh_status vh_span_new(size_t size, vh_span *out)
{
    *out = (vh_span){0};
    VH_TRY(vh_buffer_new(size, &out->owner));
    out->data = out->owner->data;
    out->size = size;
    return VH_OK;
}

vh_span vh_span_share(const vh_span *span, size_t offset, size_t size)
{
    return (vh_span){vh_buffer_ref(span->owner), span->data + offset, size};
}

void vh_span_clear(vh_span *span)
{
    vh_buffer_free(span->owner);
    *span = (vh_span){0};
}
