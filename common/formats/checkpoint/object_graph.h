/* The graph through which tf.train.Checkpoint finds the keys of an object-based bundle. */
#pragma once

#include <glib.h>

#include "varhold/checkpoint.h"

/** Gives entries the names that their variables had, if the checkpoint has a graph. */
VH_NODISCARD vh_status vh_object_graph_name_aliases(vh_checkpoint *checkpoint);

/**
 * Builds a graph from those of `keys` that are paths to objects' attributes. `*out` stays NULL if
 * there are none, or if the graph `stored`, which may be NULL, already leads to them all.
 */
VH_NODISCARD vh_status vh_object_graph_build(const GPtrArray *keys, const vh_tensor *stored,
                                             vh_tensor **out);
