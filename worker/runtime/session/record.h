/*
 * What a scope remembers of the models that filled it and the jobs that train it: one JSON object,
 * in a hidden variable. It holds no scope or path, so a checkpoint can carry it anywhere.
 *
 *     origins:  by variable, a digest of the checkpoint that it came from, or "initializer"
 *     launches: by variable, the VARHOLD_JOB that last replaced or set it
 *     jobs:     by name, the settings of a training job, and one variable that it trains
 */
#pragma once

#include <jansson.h>

#include "worker/runtime/cell.h"

typedef struct vh_record {
    char *name;
    vh_variable *stored; /**< NULL if the scope has no record yet. */
    uint64_t version;
    json_t *root, *origins, *launches, *jobs;
} vh_record;

/** `record` needs clearing even after a failure. @retval VH_ABORTED It was being replaced. */
VH_NODISCARD vh_status vh_record_read(vh_client *client, const char *scope, vh_record *record);
void vh_record_clear(vh_record *record);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_record, vh_record_clear)

/** Stores the record with `transaction`, which is aborted if anyone has changed it since. */
VH_NODISCARD vh_status vh_record_commit(const vh_record *record, vh_transaction *transaction);

/** The text under `key`, or "" if there is none. */
const char *vh_record_text(const json_t *object, const char *key);

#define VH_WAYS_OUT \
    "use another scope (--scope), go on with what is stored (--keep), or start again (--replace)"
