/*
 * The gathers from tables in one read. Each server gets a write with the ids that are seen, and
 * right behind it a query, so the answer does not wait for the disk.
 */
#pragma once

#include "worker/client/table/handle.h"

typedef struct vh_gathers vh_gathers;

/**
 * Checks and copies `read`, whose variable must outlive the gathers. It makes `*gathers` if that is
 * NULL. `*value` gets a count on the tensor that will be filled.
 */
VH_NODISCARD vh_status vh_gathers_add(vh_gathers **gathers, const vh_read *read, bool rounded,
                                      vh_tensor **value);

/* The rest accept NULL, which stands for none. */

void vh_gathers_free(vh_gathers *gathers);

/** Sends the sights. Call it once, just before the read starts. */
VH_NODISCARD vh_status vh_gathers_announce(vh_gathers *gathers);

/** As for a vh_fetch. */
bool vh_gathers_have_rounds(const vh_gathers *gathers);
size_t vh_gathers_cost(const vh_gathers *gathers);

/**
 * Asks for more, and takes what has come. Gives VH_NOT_YET until the values are filled.
 *
 * @retval VH_ABORTED A connection or the snapshot was lost.
 */
VH_NODISCARD vh_status vh_gathers_advance(vh_gathers *gathers, uint64_t snapshot);

/** Forgets what was asked, so that the next advance starts over. */
void vh_gathers_rewind(vh_gathers *gathers);
