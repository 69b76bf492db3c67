/* The client option `bfloat16`: what travels rounded, and how. */
#pragma once

#include "worker/client/link/window.h"
#include "worker/client/variable/selection.h"

/** Whether the variable's values, and its gradients, travel as bfloat16. */
bool vh_variable_travels_rounded(const vh_variable *variable);

/**
 * Adds one piece of float32 to the draft, rounded. A small one would gain nothing by a frame of its
 * own, so it keeps its size. Either way the server sees `size` bytes.
 */
VH_NODISCARD vh_status vh_draft_add_rounded(vh_draft *draft, const vh_selection *selection,
                                            size_t offset, size_t size, const char *array);

/** vh_selection_unpack() for an answer in bfloat16. `offset` and `size` count as for float32. */
void vh_selection_unpack_rounded(const vh_selection *selection, size_t offset, size_t size,
                                 const char *packed, char *array);
