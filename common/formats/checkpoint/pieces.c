#include "common/formats/checkpoint/pieces.h"

#include <glib.h>

void vh_pieces_start(vh_pieces *pieces, const vh_box *box, vh_dtype dtype)
{
    *pieces = (vh_pieces){*box, .ended = vh_shape_count(&box->size) == 0};
    int64_t room =
        dtype == VH_STRING ? INT64_MAX : (int64_t)(VH_PIECE_BYTES / vh_dtype_size(dtype));
    for (int axis = box->size.rank - 1; axis >= 0 && !pieces->ended; axis--) {
        pieces->step[axis] = MIN(room, box->size.dims[axis]);
        room /= pieces->step[axis];
    }
}

bool vh_pieces_next(vh_pieces *pieces, vh_box *out)
{
    if (pieces->ended)
        return false;
    const vh_shape *size = &pieces->box.size;
    out->size.rank = size->rank;
    for (int axis = 0; axis < size->rank; axis++) {
        out->start[axis] = pieces->box.start[axis] + pieces->next[axis];
        out->size.dims[axis] = MIN(pieces->step[axis], size->dims[axis] - pieces->next[axis]);
    }
    int axis = size->rank - 1;
    for (; axis >= 0 && (pieces->next[axis] += pieces->step[axis]) >= size->dims[axis]; axis--)
        pieces->next[axis] = 0;
    pieces->ended = axis < 0;
    return true;
}
