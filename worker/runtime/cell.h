/* A model's variables as a running graph sees them. */
#pragma once

#include "common/tensor.h"
#include "worker/client/variable/transaction.h"
#include "worker/graph/model.h"

/** One variable of TensorFlow's: a stored variable, or one slice of it. */
typedef struct vh_cell vh_cell;
struct vh_cell {
    const vh_model_variable *variable;
    int part;
    const char *name; /**< Of the stored variable, with the scope. */
    vh_tensor *token; /**< What travels along resource and reference edges. */

    /** Cells that one update may take together share a leader. See placement.h. */
    vh_cell *leader;

    vh_variable *handle; /**< NULL until it has been found. */
    char *absence;       /**< Why the model could not give it a first value, if known. */

    bool is_local;    /**< Its value is not the store's, but the supplier's. */
    vh_tensor *local; /**< That value, once someone has asked. */

    /* Within one step. */
    vh_tensor *seen;  /**< What the servers said, if no update has been sent since. */
    bool was_rounded; /**< A read has given it, or rows of it, as bfloat16. */
    int last_update;  /**< 1 + the place of the last unsent update that names it, else 0. */
    int last_read;    /**< 1 + its place in the read being prepared, else 0. */
};

/** Gives the model's own value for one part of a variable. */
typedef vh_status (*vh_supplier)(void *context, const vh_model_variable *variable, int part,
                                 vh_tensor **out);

typedef struct vh_cells {
    vh_client *client;
    bool read_only; /**< Assignments make a cell local, and other writes fail. */
    vh_supplier supply;
    void *context;

    int count;
    vh_cell *items; /**< By variable, then by part. */
    int *first;     /**< By a variable's id: the place of its first cell. */
} vh_cells;

void vh_cells_init(vh_cells *cells, const vh_model *model, vh_client *client, const char *scope);
void vh_cells_clear(vh_cells *cells);

/** Drops the handles, so that each is found again at its next use. */
void vh_cells_forget(vh_cells *cells);

static inline vh_cell *vh_cell_at(const vh_cells *cells, const vh_model_variable *variable,
                                  int part)
{
    return &cells->items[cells->first[variable->id] + part];
}

/** "SCOPE/NAME", or "NAME" without a scope. The caller g_free()s it. */
char *vh_scoped_name(const char *scope, const char *name);

/** The cell that a resource or reference stands for. */
VH_NODISCARD vh_status vh_cell_of(const vh_tensor *token, vh_cell **out);

/** Its name in the model, for messages. */
const char *vh_cell_label(const vh_cell *cell);

/** Its shape in the model, with -1 where that is unknown. */
const vh_shape *vh_cell_declared_shape(const vh_cell *cell);

/** Whether a shape has no -1 in it. */
bool vh_shape_is_known(const vh_shape *shape);

/** Makes `handle` or `local` usable. @retval VH_NOT_FOUND It has no value yet. */
VH_NODISCARD vh_status vh_cell_open(vh_cells *cells, vh_cell *cell);

/** The shape of an open cell. */
const vh_shape *vh_cell_shape(const vh_cell *cell);

/** The failure for using a cell that has no value. */
VH_NODISCARD vh_status vh_cell_fail_absent(const vh_cell *cell);

/** Gives a variable that is missing, or has another shape, this value. It waits. */
VH_NODISCARD vh_status vh_cell_replace(vh_cells *cells, vh_cell *cell, const vh_tensor *value);

/** The slice of `stored` that has exactly this box, or -1. */
int vh_find_slice(const vh_variable *stored, const vh_box *box);

/** A new handle to the cell's part of `stored`. @retval VH_MISMATCH It is sliced otherwise. */
VH_NODISCARD vh_status vh_cell_part_of(const vh_cell *cell, const vh_variable *stored,
                                       vh_variable **out);

/** @retval VH_MISMATCH `stored` has another type or shape than the model's variable. */
VH_NODISCARD vh_status vh_check_stored(const vh_model_variable *variable,
                                       const vh_variable *stored);

/** Whether to go again after losing a race. It pauses at random, so that rivals draw apart. */
bool vh_should_retry(vh_status status, int *attempts);
