/*
 * One tensor as a file or as text. docs/files.md describes the formats.
 *
 * Any thread may call these. Arguments are borrowed. The caller owns `*out`, which is NULL on
 * failure, and ends text with free().
 */
#pragma once

#include "varhold/tensor.h"

VH_BEGIN_DECLS

/**
 * Reads a .npy, IDX, CSV, JSON or TFRecord file, gzipped or not, or part of a file: "data.npz:x",
 * "table.csv:age,height". The ending of the name gives the format, else the first bytes do.
 *
 * Text that does not state its element type is read as `dtype`, or with VH_NO_DTYPE as the first of
 * bool, int64, float64, complex128 and string that holds it. A file that states its type keeps it,
 * so check the result.
 *
 * @retval VH_NOT_FOUND        There is no such file, member or column.
 * @retval VH_CORRUPT          It is truncated or damaged.
 * @retval VH_INVALID_ARGUMENT A value is no `dtype`, or rows differ in length.
 */
VH_API VH_NODISCARD vh_status vh_file_load(const char *path, vh_dtype dtype, vh_tensor **out);

/**
 * Like vh_file_load(), for a value that should have `shape`, where -1 is any size. Formats that do
 * not record a shape take it if their values fit: a CSV file of one cell can be a scalar, and one
 * of one column a matrix. A NULL `shape` is any.
 */
VH_API VH_NODISCARD vh_status vh_file_load_as(const char *path, vh_dtype dtype,
                                              const vh_shape *shape, vh_tensor **out);

/**
 * Writes `tensor` in the format that the name ends in: .npy, .idx, .csv or .json, each also with
 * .gz. The file appears whole, and synced, or not at all. JSON holds every tensor bit for bit.
 *
 * @retval VH_UNSUPPORTED The format cannot hold this tensor; the message names one that can.
 */
VH_API VH_NODISCARD vh_status vh_file_save(const char *path, const vh_tensor *tensor);

/**
 * Reads typed text: JSON as in a file ("0.5", "[[1,2],[3,4]]"), or one bare value ("nan", "1+2j",
 * "hello"). `dtype` is as in vh_file_load(). Integers must fit, and floats round to the nearest.
 */
VH_API VH_NODISCARD vh_status vh_tensor_parse(const char *text, vh_dtype dtype, vh_tensor **out);

/** As NumPy's print() shows it, with no last newline. Large ones are abridged unless `whole`. */
VH_API VH_NODISCARD vh_status vh_tensor_format(const vh_tensor *tensor, bool whole, char **out);

/** One line, {"dtype":"int32","shape":[2],"values":[1,2]}, that keeps every bit. */
VH_API VH_NODISCARD vh_status vh_tensor_to_json(const vh_tensor *tensor, char **out);

/** Only the values of that: a JSON number or string for a scalar, else nested lists. */
VH_API VH_NODISCARD vh_status vh_tensor_values_to_json(const vh_tensor *tensor, char **out);

/** The number of NaNs, and of infinities. A complex element counts once. Other types have none. */
VH_API void vh_tensor_count_nonfinite(const vh_tensor *tensor, int64_t *nans, int64_t *infinities);

VH_END_DECLS
