/* Which variables must lie beside each other, so that one update can take them together. */
#pragma once

#include "worker/runtime/cell.h"
#include "worker/runtime/runtime.h"

/**
 * Sets each cell's leader, from the whole model and not from one step, so that no variable has to
 * move while others use it. Partitioned variables lead where they can, and then earlier ones.
 */
void vh_choose_leaders(vh_runtime *runtime);

/** The boxes of a variable's parts, or NULL if it has one. The caller g_free()s them. */
vh_box *vh_part_boxes(const vh_model_variable *variable);

/** The model's variables, each after the one that it follows. The caller g_free()s the array. */
const vh_model_variable **vh_leaders_first(const vh_model *model);

/** A layout, and what it points to. */
typedef struct vh_placement {
    vh_layout layout;
    vh_box *boxes;
    vh_variable *neighbour;
} vh_placement;

void vh_placement_clear(vh_placement *placement);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_placement, vh_placement_clear)

/** Where `variable` belongs if it has `shape`. `stored` has a handle, or NULL, for each id. */
VH_NODISCARD vh_status vh_place(const vh_cells *cells, const vh_model_variable *variable,
                                const vh_shape *shape, vh_variable *const *stored,
                                vh_placement *out);

/** Moves the variable to where it belongs, if a restore put it elsewhere, and updates `stored`. */
VH_NODISCARD vh_status vh_settle(const vh_cells *cells, const vh_model_variable *variable,
                                 vh_variable **stored);
