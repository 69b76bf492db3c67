/* The writes of one call or transaction, gathered by server and then sent. */
#pragma once

#include "worker/client/link/pending.h"
#include "worker/client/link/window.h"
#include "worker/client/variable/selection.h"

typedef struct vh_batch_shard {
    vh_draft staging, changes;
    bool begun; /**< The server has been sent part of the transaction. */
} vh_batch_shard;

typedef struct vh_batch {
    vh_client *client;
    bool shares;          /**< VH_SHARE. */
    bool rounds;          /**< What is packed for now is a gradient that travels as bfloat16. */
    uint64_t transaction; /**< Its serial. */
    uint64_t snapshot;    /**< Where staged copies come from. */
    vh_receipt *receipt;
    bool urgent;   /**< Someone waits for the outcome. */
    bool averaged; /**< The servers combine its updates with other workers'. */
    size_t inline_bytes;
    size_t step_bytes; /**< Of its gradients for whole variables. */
    uint64_t operands_staged;
    vh_batch_shard shards[];
} vh_batch;

vh_batch *vh_batch_new(vh_client *client, unsigned flags);

/** Abandons what was staged and not finished. In the client's turn, unless the client is closed. */
void vh_batch_free(vh_batch *batch);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_batch, vh_batch_free)

/** Adds a change of one slice's part, `plane` 0 being its value and the rest its slots. */
vh_wire_op *vh_batch_change(vh_batch *batch, Vh__Wire__Op__Kind kind, const vh_variable *variable,
                            int slice, int plane);

/** Adds a change of the entry `name` of one kind, such as VH_ENTRY_TOPIC. `variable` may be NULL.
 */
vh_wire_op *vh_batch_change_entry(vh_batch *batch, int shard, Vh__Wire__Op__Kind kind,
                                  const char *entry_kind, const char *name,
                                  const vh_variable *variable);

/** The arena of the shard's last change, for its fields. */
vh_arena *vh_batch_arena(const vh_batch *batch, int shard);

/** Adds a STAGE of a part of zeros. The op lasts until the next vh_batch_fill(). */
vh_wire_op *vh_batch_stage(vh_batch *batch, const vh_variable *variable, int shard, uint64_t part,
                           vh_dtype dtype, const vh_shape *shape);

/** Sends the shard's staging if there is enough of it. */
VH_NODISCARD vh_status vh_batch_pass_on_staging(vh_batch *batch, int shard);

/** Streams a selection of `value` into `box` of a staged part, or with NULL into all of it. */
VH_NODISCARD vh_status vh_batch_fill(vh_batch *batch, const vh_variable *variable, int shard,
                                     uint64_t part, const vh_box *box, const vh_tensor *value,
                                     const vh_selection *selection);

/** Stages one slice of a string variable from the whole `value`, or with NULL as empty strings. */
VH_NODISCARD vh_status vh_batch_stage_strings(vh_batch *batch, const vh_variable *variable,
                                              int slice, const vh_tensor *value);

/** Adds bytes of a selection to the draft. A scalar `value` stands for every element. */
VH_NODISCARD vh_status vh_batch_pack(const vh_batch *batch, const vh_tensor *value,
                                     const vh_selection *selection, size_t offset, size_t size,
                                     vh_draft *draft);

/* These send the changes once the client's earlier operations allow it. They take VH_NO_WAIT. */

/** To be atomic on each server. */
VH_NODISCARD vh_status vh_batch_apply(vh_batch *batch, unsigned flags);

/** To be atomic across the servers. */
VH_NODISCARD vh_status vh_batch_commit(vh_batch *batch, unsigned flags);

/** Gives `pending`, which has room for one tensor, its results from writes that succeeded. */
typedef vh_status vh_conclusion(vh_pending *pending, const vh_receipt *receipt,
                                const vh_variable *variable);

/** vh_batch_apply() with a handle to the outcome. `conclude`, which may be NULL, gets `variable`.
 */
VH_NODISCARD vh_status vh_batch_start(vh_batch *batch, vh_conclusion *conclude,
                                      const vh_variable *variable, vh_pending **out);
