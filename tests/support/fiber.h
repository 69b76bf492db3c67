/* Functions that take turns on one thread, each on a stack of its own. */
#pragma once

typedef struct fiber fiber;

fiber *fiber_new(void (*run)(void *argument), void *argument);
void fiber_free(fiber *ended);

/** Runs it until it yields, which gives true, or returns. */
bool fiber_resume(fiber *self);

/** From inside it. Its vh_last_error() is the same afterwards. */
void fiber_yield(fiber *self);
