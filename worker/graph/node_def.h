/* Reading and making NodeDefs. Whatever is made lives in the given arena. */
#pragma once

#include "common/proto.h"
#include "common/tensorflow_types.h"
#include "proto/tf_graph.pb-c.h"
#include "varhold/tensor.h"

/** The kind of an attribute's value: VH_ATTR(TYPE). */
#define VH_ATTR(kind) VH__TF__ATTR_VALUE__VALUE_##kind

/** An array in an arena, of zeros. */
#define VH_ARENA_ARRAY(arena, T, count) ((T *)vh_arena_alloc((arena), (count) * sizeof(T)))

/** The attributes of a node or of a reference to a function. */
typedef struct vh_attrs {
    size_t count;
    Vh__Tf__Attr *const *items;
} vh_attrs;

#define VH_ATTRS(message) ((vh_attrs){(message)->n_attr, (message)->attr})

/** NULL if there is none. */
const Vh__Tf__AttrValue *vh_attrs_find(vh_attrs attrs, const char *name);

/** A node with no inputs and no attributes. It borrows `name` and `op`. */
Vh__Tf__NodeDef *vh_node_def_new(vh_arena *arena, const char *name, const char *op);

/** A copy that shares all that `def` points to. */
Vh__Tf__NodeDef *vh_node_def_copy(vh_arena *arena, const Vh__Tf__NodeDef *def);

/** Adds or replaces an attribute, borrowing both arguments. Copies of `def` are not affected. */
void vh_node_def_set(vh_arena *arena, Vh__Tf__NodeDef *def, const char *name,
                     const Vh__Tf__AttrValue *value);

/** A value of this kind, for the caller to fill in. A list starts empty. */
Vh__Tf__AttrValue *vh_attr_value_new(vh_arena *arena, Vh__Tf__AttrValue__ValueCase kind);
Vh__Tf__AttrValue *vh_attr_value_of_type(vh_arena *arena, int32_t type);
Vh__Tf__AttrValue *vh_attr_value_of_int(vh_arena *arena, int64_t value);

/** In these shapes, -1 is an unknown rank or dimension. A NULL shape has an unknown rank. */
VH_NODISCARD vh_status vh_partial_shape_from_proto(const Vh__Tf__Shape *proto, vh_shape *out);
Vh__Tf__Shape *vh_partial_shape_to_proto(vh_arena *arena, const vh_shape *shape);

/** Copies the elements. `tensor` must be of a type that can be stored. */
Vh__Tf__Tensor *vh_tensor_to_proto(vh_arena *arena, const vh_tensor *tensor);

/** Splits "NODE:INDEX"; a bare "NODE" has the index 0. The caller g_free()s the node's name. */
char *vh_split_output_name(const char *name, int *index);

char *vh_arena_printf(vh_arena *arena, const char *format, ...) VH_PRINTF(2, 3);
