/*
 * Variants: lists and optionals. They are values, so an op that changes one makes another, unless
 * no one else can see it.
 */
#pragma once

#include "worker/kernels/op.h"

typedef struct vh_list {
    vh_dtype dtype;      /**< VH_NO_DTYPE for an optional, whose elements are its components. */
    vh_shape pattern;    /**< Of every element. */
    int64_t max_size;    /**< -1 for none. */
    int depth;           /**< Of the variants inside it. */
    GPtrArray *elements; /**< See elements.h. */
} vh_list;

/** A variant that owns a new empty list. */
vh_tensor *vh_list_new(vh_dtype dtype, const vh_shape *pattern, vh_list **out);

/** Likewise, with the same elements as `list`. */
vh_tensor *vh_list_copy(const vh_list *list, vh_list **out);

/** The list in a variant. */
VH_NODISCARD vh_status vh_read_list(const vh_tensor *variant, vh_list **out);

/** Sets an element that exists, if `value` fits the list. */
VH_NODISCARD vh_status vh_list_set(vh_list *list, int64_t index, const vh_tensor *value);

/** Element by element, where an unset one counts as zero. The caller owns `*out`. */
VH_NODISCARD vh_status vh_variant_zeros(const vh_tensor *variant, vh_tensor **out);
VH_NODISCARD vh_status vh_variant_add(const vh_tensor *a, const vh_tensor *b, vh_tensor **out);

/** AddN for variants. */
VH_NODISCARD vh_status vh_add_variant_inputs(vh_call *call);
