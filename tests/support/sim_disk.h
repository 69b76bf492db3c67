/* A shard's records in memory, in place of LMDB. */
#pragma once

#include "paramserver/engine/engine.h"

GTree *sim_disk_new(void);

/** Stores the first `bulk_count` bulk records and, if `whole`, the rest. Gives the bytes written.
 */
size_t sim_disk_store(GTree *disk, const vh_commit *commit, guint bulk_count, bool whole);
void sim_disk_load(GTree *disk, vh_engine *engine);
size_t sim_disk_size(GTree *disk);

/** For an engine's config. */
vh_disk sim_disk_reader(GTree *disk);
