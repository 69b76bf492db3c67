/* Reading a checkpoint's tensors by rows, as the columns of a table are read side by side. */
#pragma once

#include "common/formats/checkpoint/reader.h"
#include "common/formats/json.h"

typedef struct vh_row_reader vh_row_reader;

/** For a tensor of numbers with at least one dimension. One in slices is held whole. */
VH_NODISCARD vh_status vh_row_reader_open(vh_checkpoint *checkpoint, const char *name,
                                          vh_row_reader **out);

/** The next `count` rows, which must exist. Damage may show only with the last. */
VH_NODISCARD vh_status vh_row_reader_next(vh_row_reader *reader, int64_t count, vh_tensor **out);

/** Accepts NULL. */
void vh_row_reader_free(vh_row_reader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_row_reader, vh_row_reader_free)

/** If the tensor is a column of a table that varhold saved, its rows' ids. Otherwise NULL. */
VH_NODISCARD vh_status vh_checkpoint_read_ids(vh_checkpoint *checkpoint, const char *name,
                                              vh_tensor **out);

/* A table KEY is the tensors "KEY/COLUMN". The manifest lists the columns. */
#define VH_IDS_COLUMN "ids"
#define VH_VALUES_COLUMN "values"
#define VH_CANDIDATE_PREFIX "candidate_"

/** The key of the table that has the tensor `name` as a column, or NULL. g_free() it. */
char *vh_manifest_table_of(const json_t *manifest, const char *name);
