/* The process's one ZeroMQ context, and the thread that checks credentials for its listeners. */
#pragma once

#include <stdint.h>

#include "varhold/status.h"

/** Made on first use, and again in a forked child, which must never touch its parent's. */
VH_NODISCARD vh_status vh_context_get(void **out);

/** Differs in a forked child. Cheaper than getpid(). */
unsigned vh_context_generation(void);

/** Makes `socket` admit only peers that show this PLAIN password or CURVE public key. */
void vh_context_guard(void *socket, const uint8_t *credential);

/** Starts a detached thread that takes no signals. */
bool vh_start_background(void *(*run)(void *), void *argument);
