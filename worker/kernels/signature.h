/* The parsed form of an op's `arguments` and `attributes` strings. */
#pragma once

#include <jansson.h>

#include "common/proto.h"
#include "proto/tf_graph.pb-c.h"
#include "varhold/kernel.h"

typedef struct vh_argument {
    const char *name;
    const char *count; /**< The int attribute that repeats it, or NULL. */
    const char *type;  /**< A dtype's name or an attribute. */
    bool is_output;
} vh_argument;

typedef struct vh_attribute {
    const char *name;
    Vh__Tf__AttrValue__ValueCase kind; /**< Of the elements, if it is a list. */
    bool is_list;
    const Vh__Tf__AttrValue *fallback; /**< NULL if it has no default. */
} vh_attribute;

typedef struct vh_signature {
    size_t argument_count, attribute_count;
    vh_argument *arguments;
    vh_attribute *attributes;
} vh_signature;

/** Everything in `out` lives in `arena`. */
VH_NODISCARD vh_status vh_signature_parse(vh_arena *arena, const vh_op *op, vh_signature *out);

/** NULL if the op declares no such attribute. */
const vh_attribute *vh_signature_attribute(const vh_signature *signature, const char *name);

/** A value for `attribute`. Types go by name, an unknown rank is null, and tensors have no form. */
VH_NODISCARD vh_status vh_attribute_from_json(vh_arena *arena, const vh_attribute *attribute,
                                              const json_t *json, Vh__Tf__AttrValue **out);

/** How one kind of attribute is spelled, and where a list of that kind lies in an AttrList. */
typedef struct vh_attribute_kind {
    const char *name;
    size_t element_size, count_offset, elements_offset;
} vh_attribute_kind;

enum {
    VH_FIRST_ATTRIBUTE_KIND = VH__TF__ATTR_VALUE__VALUE_S,
    VH_ATTRIBUTE_KIND_END = VH__TF__ATTR_VALUE__VALUE_FUNC + 1,
};

/** By the cases of an AttrValue. `name` is NULL for those that are no kind. */
extern const vh_attribute_kind vh_attribute_kinds[VH_ATTRIBUTE_KIND_END];
