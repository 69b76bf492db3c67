/* Cuts a box into pieces that follow each other in row-major order. */
#pragma once

#include "varhold/tensor.h"

#define VH_PIECE_BYTES ((size_t)4 << 20)

typedef struct vh_pieces {
    vh_box box;
    int64_t step[VH_MAX_RANK], next[VH_MAX_RANK];
    bool ended;
} vh_pieces;

/** Strings make one piece, and an empty box none. */
void vh_pieces_start(vh_pieces *pieces, const vh_box *box, vh_dtype dtype);
bool vh_pieces_next(vh_pieces *pieces, vh_box *out);
