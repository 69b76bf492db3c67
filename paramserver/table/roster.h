/*
 * The stored account of which rows of a set are live: a sequence of 64-bit words. A word either
 * names a row that has died, or names a segment and is followed by its bits. Each commit adds to
 * it, and writes it anew once that would be several times shorter.
 */
#pragma once

#include "paramserver/table/row_set.h"

/** Makes the set a stored one. With `is_new`, the next commit describes all of it. */
void vh_roster_start(vh_row_set *set, uint64_t record_number, uint64_t which, bool is_new);

void vh_roster_note_death(vh_row_set *set, const vh_segment *segment, uint32_t row);
void vh_roster_note_growth(vh_row_set *set, uint32_t holding);

/** Adds the news of every set that has changed to `commit`. */
VH_NODISCARD vh_status vh_rosters_collect(vh_depot *depot, vh_commit *commit);

/** Takes the set's next stored record. */
VH_NODISCARD vh_status vh_roster_load(vh_row_set *set, const vh_record_key *key, const char *data,
                                      size_t size);

/** Once all records are loaded, claims the segments that have live rows. */
VH_NODISCARD vh_status vh_roster_replay(vh_row_set *set);
