/*
 * Pages of a table, as scans send them and transactions load them: the ids, then each plane that
 * is asked for, whole, and then the ages. A candidate's one plane is its sights.
 */
#pragma once

#include "common/payload.h"
#include "paramserver/table/table.h"
#include "proto/table.pb-c.h"

/** Adds a copy's page from `*cursor`, 0 at first, on. Sets that to the next, or 0 after the last.
 */
VH_NODISCARD vh_status vh_page_scan(const vh_shard_table *table, const Vh__Stored__PageForm *form,
                                    uint64_t *cursor, size_t *count, vh_payload *out);

/** Puts the page's rows in place of any with their ids. */
VH_NODISCARD vh_status vh_page_load(vh_shard_table *table, const Vh__Stored__PageForm *form,
                                    size_t count, vh_payload_reader *input);
