/* The client's side of a cut. paramserver/engine/cut.h tells how it works. */
#pragma once

#include "worker/client/link/query.h"

/**
 * Sends `queries`, READs with at most one for each shard, so that they all see one cut, and waits
 * for their answers. Entries may be NULL.
 *
 * @retval VH_ABORTED Something got in the way; make the queries anew and try again.
 */
VH_NODISCARD vh_status vh_cut_ask(vh_client *client, vh_query *const *queries);

/** Lets every server free the snapshot. */
void vh_snapshot_release(vh_client *client, uint64_t snapshot);
void vh_snapshot_release_on(vh_channel *channel, uint64_t snapshot);
