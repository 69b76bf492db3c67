/*
 * Pictures of a session's work, for other programs to show: curves for TensorBoard, timelines for
 * Perfetto and graphs for Graphviz. docs/monitoring.md describes them. In libvarhold-graph.
 */
#pragma once

#include "varhold/train.h"

VH_BEGIN_DECLS

/** A TensorBoard event file. Use it from one thread at a time. */
typedef struct vh_curves vh_curves;

/** Starts a new file in `dir`, which it makes if need be. The caller owns `*out`. */
VH_API VH_NODISCARD vh_status vh_curves_open(const char *dir, vh_curves **out);

/**
 * Call it from a loop's `progress` hook. It draws each fetch that is one number, and the examples
 * per second. A failure to write is kept for vh_curves_close(), so that training goes on.
 */
VH_API void vh_curves_follow(vh_curves *curves, const vh_loop_state *state);

/** Writes the rest, and frees it either way. Accepts NULL. */
VH_API VH_NODISCARD vh_status vh_curves_close(vh_curves *curves);

/**
 * Starts to record the ops and transfers of the session's steps, up to 200,000 events. Nothing is
 * at `path` until vh_session_end_trace().
 *
 * @retval VH_BUSY The session is being traced already, or another is writing `path`.
 */
VH_API VH_NODISCARD vh_status vh_session_start_trace(vh_session *session, const char *path);

/** Writes the timeline, if one was started. Freeing the session drops it instead. */
VH_API VH_NODISCARD vh_status vh_session_end_trace(vh_session *session);

/**
 * Draws what `run` would do, in Graphviz's DOT language, with one box for the servers, the session
 * and each of `workers` remote workers that has a part. Every placeholder counts as fed, so the
 * feeds need no values. With no fetch, target or signature it takes the model's first signature,
 * else all that its placeholders lead to. The store is not touched. The caller free()s `*dot`.
 */
VH_API VH_NODISCARD vh_status vh_session_draw(vh_session *session, const vh_run *run, int workers,
                                              char **dot);

VH_END_DECLS
