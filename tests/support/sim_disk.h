/* A shard's records in memory, in place of LMDB. */
#pragma once

#include "paramserver/engine/engine.h"

GTree *sim_disk_new(void);

/** Gives the bytes written. */
size_t sim_disk_store(GTree *disk, const vh_commit *commit);

/** As if the commit were cut short: stores the bulk records that `luck` picks, and nothing else. */
void sim_disk_store_some(GTree *disk, const vh_commit *commit, uint64_t luck);

void sim_disk_load(GTree *disk, vh_engine *engine);
size_t sim_disk_size(GTree *disk);

/** For an engine's config. */
vh_disk sim_disk_reader(GTree *disk);
