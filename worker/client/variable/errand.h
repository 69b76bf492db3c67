/* Replacements that take several rounds, for callers that do not wait. */
#pragma once

#include "varhold/pending.h"

typedef struct vh_errand vh_errand;

struct vh_errand {
    /** The waiting form of the call. It may set `*made`, which becomes the result. */
    vh_status (*run)(const vh_errand *errand, unsigned flags, vh_variable **made);

    /* Its arguments. All but the first may be NULL. */
    const vh_variable *variable;
    const vh_tensor *value, *ids;
    const vh_variable_spec *spec; /**< From which `variable` was planned. */
    uint64_t version;
};

/**
 * Runs the errand now or, with VH_NO_WAIT or an `out`, in the background, on a copy of the
 * arguments. Takes VH_SHARE. Not in the client's turn.
 */
VH_NODISCARD vh_status vh_errand_do(const vh_errand *errand, unsigned flags, vh_pending **out);

/** For a loop around a replacement, after an attempt with `flags` has given `status`. */
bool vh_should_replace_again(vh_status status, unsigned flags, int *attempts);
