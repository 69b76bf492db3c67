/* Looking up entries, and the state of parts. These run in the client's turn. */
#pragma once

#include "worker/client/link/query.h"
#include "worker/client/variable/handle.h"

/** A query of `kind`, READ or WATCH, for one entry at its home. Not yet sent. */
vh_query *vh_entry_query(vh_client *client, Vh__Wire__Request__Kind kind, const char *entry_kind,
                         const char *name);

/** Sorts the handles by name and makes them a list, which takes over the array. */
vh_variable_list vh_variable_list_from(GPtrArray *variables);
GPtrArray *vh_variables_new(void);
vh_variable_list vh_variable_list_of(const vh_variable *variable);

/**
 * Lists the variables under `prefix` at one cut. With a `snapshot`, it pins them there too, and
 * sets `*progress` to a new array of vh_progress.
 */
VH_NODISCARD vh_status vh_catalog_list(vh_client *client, const char *prefix, unsigned flags,
                                       uint64_t snapshot, vh_variable_list *out, GArray **progress);

/**
 * The version that the variable has when no part was ever written. It has that plus the versions
 * of its slices' parts.
 */
VH_NODISCARD vh_status vh_variable_first_version(const vh_variable *variable, uint64_t *out);

/** Fills `state`, and `part_versions` with one for each slice. */
VH_NODISCARD vh_status vh_variable_stat_parts(const vh_variable *variable, vh_variable_state *state,
                                              uint64_t *part_versions);
