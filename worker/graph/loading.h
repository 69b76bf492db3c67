/* The stages of loading a model, in their order. Each fills in more of `model`. */
#pragma once

#include "worker/graph/model.h"
#include "worker/graph/node_def.h"

/** An empty model, with its arena. */
vh_model *vh_model_new(void);

/** Finds and parses the file: sets `format`, `file` and `meta`. */
VH_NODISCARD vh_status vh_model_read_file(vh_model *model, const char *path, const char *tags);

/** Sets `meta` to a MetaGraphDef that holds only `graph`. */
void vh_model_wrap_graph(vh_model *model, Vh__Tf__GraphDef *graph);

/** Runs all the stages below. */
VH_NODISCARD vh_status vh_model_prepare(vh_model *model, const vh_op_table *ops);

/** Sets `graph` and `graphs`. */
VH_NODISCARD vh_status vh_model_flatten(vh_model *model, const vh_op_table *ops);

/** Sets `variables` and `tables`. */
VH_NODISCARD vh_status vh_model_find_variables(vh_model *model);

/** Sets `signatures`, `assets` and `inits`. */
VH_NODISCARD vh_status vh_model_read_interface(vh_model *model);

/** Sets `checkpoint`. */
VH_NODISCARD vh_status vh_model_find_checkpoint(vh_model *model);

/** The graph's tags, sorted, with commas between them. The caller g_free()s them. */
char *vh_meta_graph_tags(const Vh__Tf__MetaGraphDef *meta);

/** One of the model's collections, or NULL if it has none of this key and kind. */
const Vh__Tf__Collection *vh_model_collection(const vh_model *model, const char *key,
                                              Vh__Tf__Collection__KindCase kind);

/** The elements of a GArray or a GPtrArray, copied into the model. Sets `*count`. */
#define VH_MODEL_KEEP(model, array, data, size, count) \
    (*(count) = (int)(array)->len,                     \
     vh_arena_copy((model)->arena, (array)->data, (array)->len * (size)))
#define VH_KEEP_ARRAY(model, array, count) \
    VH_MODEL_KEEP(model, array, data, (size_t)g_array_get_element_size(array), count)
#define VH_KEEP_POINTERS(model, array, count) \
    VH_MODEL_KEEP(model, array, pdata, sizeof(void *), count)
