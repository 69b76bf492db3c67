/* Finding the repeats among row ids. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "varhold/status.h"

/**
 * Moves the first appearance of each id to the front of `ids`, in order, and sets `*distinct` to
 * their number. `places[i]` gets the new index of what was `ids[i]`. `count` is at most INT32_MAX.
 */
VH_NODISCARD vh_status vh_ids_make_distinct(int64_t *ids, size_t count, uint32_t *places,
                                            size_t *distinct);
