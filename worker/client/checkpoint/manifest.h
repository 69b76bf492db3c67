/*
 * The manifest: what a store holds besides plain tensors, as JSON where other tools do not look.
 *
 *     {"version": 1,
 *      "variables": {KEY: {"optimizer": {...}, "steps": N, "definition": {...},
 *                          "slices": [[START, SIZE], ...], "table": {...}, "columns": [NAME,
 * ...]}}, "progress": {KEY: STEP}, "records": {KEY: {"dtype": NAME, "shape": [...], "base64":
 * BYTES}}}
 *
 * Records are small values that are no tensors to other tools: hidden variables, and an object
 * graph outside a bundle. Counts are the bits of unsigned numbers.
 */
#pragma once

#include "common/formats/json.h"
#include "common/proto.h"
#include "varhold/checkpoint.h"

/** The key, after VH_HIDDEN_PREFIX, of the header that a .safetensors file came with. */
#define VH_FOREIGN_HEADER_KEY ".safetensors-header"

json_t *vh_manifest_new(void);

/** An empty manifest for NULL. @retval VH_UNSUPPORTED It is of a later version. */
VH_NODISCARD vh_status vh_manifest_parse(const char *text, json_t **out);

/** What there is to say of a variable beyond its value; NULL if nothing. */
json_t *vh_manifest_describe(const vh_variable *variable, const vh_variable_state *state,
                             const vh_box *slices, size_t slice_count);

/** Sets those fields of `spec` that `described`, which may be NULL, gives. */
VH_NODISCARD vh_status vh_manifest_apply(vh_arena *arena, json_t *described,
                                         vh_variable_spec *spec);

bool vh_manifest_can_hold(const vh_variable *variable);
json_t *vh_manifest_from_record(const vh_tensor *value);
VH_NODISCARD vh_status vh_manifest_to_record(json_t *record, vh_tensor **out);
