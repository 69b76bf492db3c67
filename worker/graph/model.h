/* A loaded model: its graph, and what its files say about using it. It never changes. */
#pragma once

#include "common/proto.h"
#include "proto/tf_model.pb-c.h"
#include "proto/tf_variable.pb-c.h"
#include "worker/graph/ir.h"
#include "worker/kernels/instance.h"

/** One variable of TensorFlow's: the whole of ours, or one slice of it. */
typedef struct vh_model_part {
    const char *name;       /**< Such as "embedding/part_1". */
    const vh_ir_node *node; /**< The first of the nodes that stand for it. */
    vh_box box;
    const Vh__Tf__VariableDef *definition; /**< May be NULL. */

    /**
     * The Assign or AssignVariableOp that initializes it, and the value that it assigns, which
     * may read other variables. Both nodes are NULL if there is none.
     */
    const vh_ir_node *initializer;
    vh_ir_output initial_value;
} vh_model_part;

/** One variable of the store. The parts of a partitioned variable make one, under its full name. */
struct vh_model_variable {
    int id;           /**< Its place in the model's `variables`. */
    const char *name; /**< Unique in the model, and without any scope. */
    vh_dtype dtype;
    vh_shape shape; /**< The rank or a dimension is -1 if only its value will tell. */

    /** Its key, as a whole, in the model's checkpoint; NULL if the model's saver leaves it out. */
    const char *checkpoint_key;

    bool is_partitioned; /**< If so, the parts cover it exactly once. If not, there is one part. */
    int part_count;
    vh_model_part *parts;

    /**
     * Keras saves some weights twice. This is then the copy that no signature uses, `original` is
     * the one that trains, and an export must give the two one value. Else NULL.
     */
    const vh_model_variable *original;

    const char **aliases; /**< Its other names that are unambiguous, ended by NULL. */
};

/** An input or output of a signature. A sparse one is three: "KEY/indices", and so on. */
typedef struct vh_model_port {
    const char *key;
    const char *tensor; /**< As the file names it. */
    vh_ir_output output;
    vh_dtype dtype; /**< VH_NO_DTYPE if `output.node` is only to be run. */
    vh_shape shape; /**< With -1 where unknown. */

    const Vh__Tf__Tensor *default_value; /**< For an input that may be left out. Else NULL. */
} vh_model_port;

typedef struct vh_model_signature {
    const char *key, *method;
    int input_count, output_count;
    vh_model_port *inputs, *outputs; /**< Sorted by key. */
} vh_model_signature;

/** A string scalar that must be fed the path of one of the model's files. */
typedef struct vh_model_asset {
    vh_ir_output output;
    const char *path;
} vh_model_asset;

/** A lookup table that the checkpoint holds: run `import` with its inputs 1 and 2 fed from it. */
typedef struct vh_model_table {
    const vh_ir_node *import;
    const char *keys_key, *values_key;
} vh_model_table;

typedef enum vh_model_format {
    VH_MODEL_GRAPH_DEF,
    VH_MODEL_META_GRAPH,
    VH_MODEL_SAVED_MODEL,
} vh_model_format;

typedef struct vh_model {
    vh_model_format format;
    const char *file;       /**< The file that holds the graph; NULL if it came from memory. */
    const char *checkpoint; /**< The prefix of the bundle with its values; NULL if it has none. */
    const Vh__Tf__MetaGraphDef *meta; /**< As read. A bare GraphDef is wrapped in one. */

    const vh_ir_graph *graph;
    GPtrArray *graphs; /**< That one first, then every body. */

    int variable_count, signature_count, asset_count, table_count, init_count;
    vh_model_variable *variables;   /**< In the order of their nodes. */
    vh_model_signature *signatures; /**< Sorted by key. */
    vh_model_asset *assets;
    vh_model_table *tables;

    /** Targets to run once in each session, with the assets fed, after the variables exist. */
    const vh_ir_node **inits;

    vh_arena *arena;
    GHashTable *variable_names; /**< Names and aliases. */
} vh_model;

/**
 * Loads a SavedModel (its folder or its saved_model.pb), a `.meta` file (or its checkpoint's prefix
 * or folder) or a GraphDef, binary or text. `tags` picks a SavedModel's graph, as "serve,gpu"; NULL
 * takes the only one, else "serve". `ops` is borrowed for the call. The caller owns `*out`.
 */
VH_NODISCARD vh_status vh_model_load(const char *path, const char *tags, const vh_op_table *ops,
                                     vh_model **out);

/** Likewise from a packed GraphDef, which is borrowed for the call. It opens no file. */
VH_NODISCARD vh_status vh_model_parse(const void *graph_def, size_t size, const vh_op_table *ops,
                                      vh_model **out);

void vh_model_free(vh_model *model);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_model, vh_model_free)

/** Finds a variable by its name or an alias, with or without ":0". NULL if there is none. */
const vh_model_variable *vh_model_find_variable(const vh_model *model, const char *name);

/** @retval VH_NOT_FOUND The message lists the keys that there are. */
VH_NODISCARD vh_status vh_model_find_signature(const vh_model *model, const char *key,
                                               const vh_model_signature **out);
