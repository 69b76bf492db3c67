/* The client's side of a cut. paramserver/engine/cut.h tells how it works. */
#pragma once

#include "worker/client/link/query.h"

typedef struct vh_cut vh_cut;

/**
 * Will send `queries`, READs with at most one for each shard, so that they all see one cut. Entries
 * may be NULL. They and the array must outlive the cut.
 */
vh_cut *vh_cut_new(vh_client *client, vh_query *const *queries);

/**
 * Gives VH_NOT_YET until the queries have their answers. After that, only free it.
 *
 * @retval VH_ABORTED Something got in the way; make the queries anew and try again.
 */
VH_NODISCARD vh_status vh_cut_advance(vh_cut *cut);

/** Lets go of any server that it still holds. Accepts NULL. */
void vh_cut_free(vh_cut *cut);

/** All three, with a wait. */
VH_NODISCARD vh_status vh_cut_ask(vh_client *client, vh_query *const *queries);

/** Lets every server free the snapshot. */
void vh_snapshot_release(vh_client *client, uint64_t snapshot);
void vh_snapshot_release_on(vh_channel *channel, uint64_t snapshot);
