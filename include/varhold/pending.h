/*
 * Pipelined calls that have a result: start one, compute, and wait for it later.
 *
 * A start checks its arguments, keeps what it needs of them, and returns. The operation goes on
 * in the background, across reconnections and restarts. Writes with no result need no handle: they
 * take VH_NO_WAIT.
 *
 * Order: a client's operations take effect in the order of their calls. A read sees the client's
 * earlier writes and none of its later ones, whatever fails meanwhile. For that, the client keeps
 * a write back until the reads before it have ended.
 *
 * Up to 1,024 operations, holding up to 256 MiB, are under way at once; a further start waits.
 * The caller owns `*out` (NULL on failure), and ends it with vh_pending_free(). Any thread may wait
 * for a handle, and several at once. Common failures are as in varhold/client.h.
 */
#pragma once

#include "varhold/variable.h"

VH_BEGIN_DECLS

typedef struct vh_pending vh_pending;

/**
 * Waits up to `seconds`, which may be 0 or INFINITY, and gives the operation's status, the same
 * each time. If it is the wait that fails, by VH_UNAVAILABLE or VH_CANCELLED for example, the
 * operation goes on, and can be waited for again.
 *
 * @retval VH_TIMED_OUT It has not ended yet.
 */
VH_API VH_NODISCARD vh_status vh_pending_wait(vh_pending *pending, double seconds);

/** Handles what has arrived, and sets `*ended`. It fails as a wait does, not as the operation. */
VH_API VH_NODISCARD vh_status vh_pending_poll(vh_pending *pending, bool *ended);

/** Whether the operation is known to have ended, well or not. It only looks. */
VH_API bool vh_pending_has_ended(const vh_pending *pending);

/* The results of an operation that succeeded; else NULL. They belong to the handle. */

VH_API vh_tensor *vh_pending_tensor(const vh_pending *pending, size_t index);
VH_API const vh_variable_list *vh_pending_variables(const vh_pending *pending);

/**
 * Abandons a read, whose buffers are then left alone. A write goes on, and if no wait has reported
 * its refusal, that is reported as with VH_NO_WAIT. Accepts NULL, and may follow the client's end.
 */
VH_API void vh_pending_free(vh_pending *pending);

/**
 * Starts vh_client_read(): whole values, boxes and, with VH_PER_SERVER, gathers. Tensor `i` is the
 * value of `reads[i]`. Leave the memory of a `value` that is given in place, and alone, until the
 * read has ended or is freed.
 */
VH_API VH_NODISCARD vh_status vh_client_start_read(vh_client *client, const vh_read *reads,
                                                   size_t count, unsigned flags, vh_pending **out);

/** Starts vh_client_list(). The result is vh_pending_variables(). */
VH_API VH_NODISCARD vh_status vh_client_start_list(vh_client *client, const char *prefix,
                                                   unsigned flags, vh_pending **out);

/** Starts vh_client_create(). The result is vh_pending_variables(), with one. Takes VH_SHARE. */
VH_API VH_NODISCARD vh_status vh_client_start_create(vh_client *client,
                                                     const vh_variable_spec *spec,
                                                     const vh_tensor *value, unsigned flags,
                                                     vh_pending **out);

/** Starts vh_variable_increment(). Tensor 0 is the new value. */
VH_API VH_NODISCARD vh_status vh_variable_start_increment(const vh_variable *variable,
                                                          const vh_tensor *amount,
                                                          vh_pending **out);

/**
 * Starts vh_variable_compare_and_assign(). It ends with VH_OK if it assigned, and with VH_ABORTED
 * if the variable had another version. Takes VH_SHARE.
 */
VH_API VH_NODISCARD vh_status vh_variable_start_compare_and_assign(const vh_variable *variable,
                                                                   uint64_t version,
                                                                   const vh_tensor *value,
                                                                   unsigned flags,
                                                                   vh_pending **out);

VH_END_DECLS
