/* Lookup tables from scalar keys to values of one shape. Safe from any thread. */
#pragma once

#include "worker/kernels/op.h"

typedef struct vh_lookup vh_lookup;

typedef struct vh_lookup_type {
    vh_dtype key, value;
    vh_shape value_shape;
    bool is_mutable; /**< Otherwise it is filled once, and of no use before. */
} vh_lookup_type;

/** A resource that owns a new empty table. */
vh_tensor *vh_lookup_new(const vh_lookup_type *type);
extern const vh_object_type vh_lookup_object;

const vh_lookup_type *vh_lookup_type_of(const vh_lookup *table);

int64_t vh_lookup_size(vh_lookup *table);

/** Replaces the contents. A table that is not mutable takes nothing but the same again. */
VH_NODISCARD vh_status vh_lookup_fill(vh_lookup *table, const vh_tensor *keys,
                                      const vh_tensor *values);

/** Sets the keys to the values or, if `values` is NULL, removes them. */
VH_NODISCARD vh_status vh_lookup_update(vh_lookup *table, const vh_tensor *keys,
                                        const vh_tensor *values);

/** `fallback` is one value for every missing key, or one for each key. The caller owns `*out`. */
VH_NODISCARD vh_status vh_lookup_find(vh_lookup *table, const vh_tensor *keys,
                                      const vh_tensor *fallback, vh_tensor **out);

/** Every entry, in no order. The caller owns both, even after a failure. */
VH_NODISCARD vh_status vh_lookup_export(vh_lookup *table, vh_tensor **keys, vh_tensor **values);
