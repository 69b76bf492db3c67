/* Its checks refuse a jump to another stack. */
#undef _FORTIFY_SOURCE

#include "tests/support/fiber.h"

#include <glib.h>
#include <sanitizer/common_interface_defs.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "varhold/status.h"

#define STACK_BYTES ((size_t)512 << 10)
#define GUARD_BYTES ((size_t)64 << 10)

/* These exist only under their sanitizers. */
#pragma weak __sanitizer_start_switch_fiber
#pragma weak __sanitizer_finish_switch_fiber

struct fiber {
    void (*run)(void *argument);
    void *argument;
    bool started, ended;
    char *stack;
    ucontext_t entry;
    sigjmp_buf inside, outside; /* Unlike contexts, these take no system call. */
    const void *outer_stack;
    size_t outer_bytes;
};

static fiber *starting;
static GQueue idle_stacks;

static void leave_for(void **frames, const void *stack, size_t bytes)
{
    if (__sanitizer_start_switch_fiber)
        __sanitizer_start_switch_fiber(frames, stack, bytes);
}

static void arrive(void *frames, const void **stack, size_t *bytes)
{
    if (__sanitizer_finish_switch_fiber)
        __sanitizer_finish_switch_fiber(frames, stack, bytes);
}

static void start(void)
{
    fiber *self = starting;
    self->started = true;
    arrive(NULL, &self->outer_stack, &self->outer_bytes);
    self->run(self->argument);
    self->ended = true;
    leave_for(NULL, self->outer_stack, self->outer_bytes);
    siglongjmp(self->outside, 1);
}

static char *take_stack(void)
{
    if (idle_stacks.length > 0)
        return g_queue_pop_head(&idle_stacks);
    char *memory = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (memory == MAP_FAILED || mprotect(memory, GUARD_BYTES, PROT_NONE) != 0)
        g_error("no memory for a stack");
    return memory + GUARD_BYTES;
}

fiber *fiber_new(void (*run)(void *argument), void *argument)
{
    fiber *self = g_new(fiber, 1);
    *self = (fiber){run, argument, .stack = take_stack()};
    getcontext(&self->entry);
    self->entry.uc_stack = (stack_t){.ss_sp = self->stack, .ss_size = STACK_BYTES};
    makecontext(&self->entry, start, 0);
    return self;
}

void fiber_free(fiber *ended)
{
    g_queue_push_head(&idle_stacks, ended->stack);
    g_free(ended);
}

bool fiber_resume(fiber *self)
{
    void *frames = NULL;
    starting = self;
    leave_for(&frames, self->stack, STACK_BYTES);
    if (sigsetjmp(self->outside, 0) == 0) {
        if (self->started)
            siglongjmp(self->inside, 1);
        setcontext(&self->entry);
    }
    arrive(frames, NULL, NULL);
    return !self->ended;
}

void fiber_yield(fiber *self)
{
    g_autofree char *message = g_strdup(vh_last_error());
    void *frames = NULL;
    leave_for(&frames, self->outer_stack, self->outer_bytes);
    if (sigsetjmp(self->inside, 0) == 0)
        siglongjmp(self->outside, 1);
    arrive(frames, &self->outer_stack, &self->outer_bytes);
    if (!g_str_equal(message, vh_last_error()))
        vh_set_error("%s", message);
}
