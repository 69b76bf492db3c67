/*
 * Fetching bytes of parts into tensors.
 *
 * What one server has takes one request if it is small, or rows. Otherwise the first request pins
 * it, and it streams in pieces, with only a few asked for at a time.
 */
#pragma once

#include "worker/client/variable/selection.h"

typedef struct vh_source {
    const vh_variable *variable;
    int slice;
    const vh_box *box;      /**< In the slice; NULL for all of it, or for rows. */
    vh_selection selection; /**< Where the bytes go in `target`. */

    /** If NULL, the whole part is fetched, whatever its size, into a new uint8 vector here. */
    vh_tensor *target;

    /** If set, and all of `target` arrives in one frame, this gets that frame instead of a copy. */
    vh_tensor **shared;

    bool rounded; /**< It travels as bfloat16. */
} vh_source;

typedef struct vh_fetch vh_fetch;

/** `snapshot` is 0 for live values; then `at_one_cut` says whether the servers must agree. */
vh_fetch *vh_fetch_new(vh_client *client, vh_source *sources, size_t count, uint64_t snapshot,
                       bool at_one_cut);

/** Whether it takes more than one request for each server, and the most that it has on its way. */
bool vh_fetch_has_rounds(const vh_fetch *fetch);
size_t vh_fetch_cost(const vh_fetch *fetch);

/**
 * Asks for more, and delivers what has come. Gives VH_NOT_YET until the targets are filled.
 *
 * @retval VH_ABORTED A connection or the snapshot was lost, or the cut failed.
 */
VH_NODISCARD vh_status vh_fetch_advance(vh_fetch *fetch);

/** Lets the servers free what it has pinned. Accepts NULL. */
void vh_fetch_free(vh_fetch *fetch);
