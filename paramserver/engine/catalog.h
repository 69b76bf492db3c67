/* The parts and entries that a shard holds. */
#pragma once

#include "paramserver/engine/state.h"

/** Takes over `value`. The caller puts the part in a table, live or staged. */
vh_part *vh_part_new(vh_engine *engine, uint64_t id, const char *name, vh_value *value,
                     uint64_t record_number);

/** Frees the memory only. */
void vh_part_free(vh_part *part);

/** Frees a part that is in no table, and deletes its records. */
void vh_part_erase(vh_engine *engine, vh_part *part);

/** Makes the part's value its own, to be changed, and notes the change. */
vh_value *vh_part_change(vh_engine *engine, vh_part *part);

/** After vh_part_change(): `size` writable bytes from `offset`, all in one chunk. */
VH_NODISCARD vh_status vh_part_open(vh_part *part, size_t offset, size_t size, bool overwrites,
                                    char **out);

/** After vh_part_change(): writes `bytes` from `offset`, sharing them where they are a chunk. */
VH_NODISCARD vh_status vh_part_write(vh_part *part, size_t offset, const vh_span *bytes);

/** Finds a live part. A failure makes it the subject of the job's reply. */
VH_NODISCARD vh_status vh_job_find_part(vh_job *job, uint64_t id, vh_part **out);
vh_status vh_job_lacks_part(vh_job *job, uint64_t id);

vh_entry *vh_entry_find(const vh_engine *engine, const char *name);

/** Adds an entry that has only a name. */
vh_entry *vh_entry_new(vh_engine *engine, const char *name, uint64_t record_number);
void vh_entry_free(vh_entry *entry);

/** Finds or adds the entry, and notes that it changes. */
vh_wire_entry *vh_entry_change(vh_engine *engine, const char *name);
void vh_entry_set_value(vh_wire_entry *entry, ProtobufCBinaryData value);
void vh_entry_erase(vh_engine *engine, const char *name);
