/* What the fuzzers feed. docs/hardening.md tells how to run them. */
#pragma once

#include "tests/fuzz/pieces.h"
#include "tests/support/files.h"

/** Both functions may write in the working directory. */
typedef struct fuzz_target {
    const char *name;

    /** Gives VH_OK only if nothing in the input was refused, which holds for every seed. */
    vh_status (*run)(piece_reader *input);

    /** Adds inputs with seed_new(). */
    void (*make_seeds)(GPtrArray *seeds);
} fuzz_target;

#define FUZZ_TARGETS(X) \
    X(requests) X(replies) X(records) X(parcels) X(graphs) X(checkpoints) X(files)

#define FUZZ_DECLARE(name) extern const fuzz_target fuzz_##name;
FUZZ_TARGETS(FUZZ_DECLARE)
#undef FUZZ_DECLARE

#define FUZZ_ADDRESS(name) &fuzz_##name,
