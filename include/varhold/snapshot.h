/*
 * Snapshots: variables as they were at one cut, readable while training goes on.
 *
 * The servers keep a snapshot's values in memory, sharing what has not changed, until it is freed
 * or its client is gone. If a server restarts, reading fails with VH_ABORTED; a published version
 * fails so only if a newer one has replaced it by then.
 */
#pragma once

#include "varhold/variable.h"

VH_BEGIN_DECLS

typedef struct vh_snapshot vh_snapshot;

/**
 * Takes one cut of the variables whose names start with `prefix`, and of all progress. Takes
 * VH_WITH_HIDDEN. The caller ends `*out` with vh_snapshot_free().
 */
VH_API VH_NODISCARD vh_status vh_client_snapshot(vh_client *client, const char *prefix,
                                                 unsigned flags, vh_snapshot **out);

/**
 * Stores the present values of `variables`, at one cut, as the next version of `topic`, in place of
 * the last. Topics are names apart from variables'. Versions count from 1; `version` may be NULL.
 * Publishing no variables frees a topic's storage.
 */
VH_API VH_NODISCARD vh_status vh_client_publish(vh_client *client, const char *topic,
                                                const vh_variable *const *variables, size_t count,
                                                uint64_t *version);

/**
 * Waits until `topic` has a version above `after`, and holds the newest. Other threads can use the
 * client meanwhile. The caller ends `*out` with vh_snapshot_free().
 *
 * @retval VH_TIMED_OUT None came within `seconds`, which may be INFINITY.
 */
VH_API VH_NODISCARD vh_status vh_client_watch(vh_client *client, const char *topic, uint64_t after,
                                              double seconds, vh_snapshot **out);

/** The published version, or 0 for a plain snapshot. */
VH_API uint64_t vh_snapshot_version(const vh_snapshot *snapshot);

/**
 * Handles that read, gather and stat like any others, as do their slots, but refuse writes. The
 * list belongs to the snapshot. Published versions hold no slots.
 */
VH_API const vh_variable_list *vh_snapshot_variables(const vh_snapshot *snapshot);

/** The progress of every job at the cut, sorted by key. The array belongs to the snapshot. */
VH_API const vh_progress *vh_snapshot_progress(const vh_snapshot *snapshot, size_t *count);

/** Lets the servers free the values. Handles that outlive it may fail to read. Accepts NULL. */
VH_API void vh_snapshot_free(vh_snapshot *snapshot);

VH_END_DECLS
