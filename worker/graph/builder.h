/* What sessions need of a graph that was built through varhold/graph.h. */
#pragma once

#include "varhold/graph.h"
#include "worker/graph/model.h"

/** Like vh_model_load(). The model does not depend on `graph` afterwards. */
VH_NODISCARD vh_status vh_model_from_graph(const vh_graph *graph, const vh_op_table *ops,
                                           vh_model **out);
