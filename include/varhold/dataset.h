/*
 * Datasets: files of examples, from which any rows can be taken as a batch.
 *
 * A dataset may be larger than memory: files are mapped, and those that need decoding (gzip, CSV)
 * are decoded once, into a nameless file under TMPDIR if they are large. The file must not change
 * while it is open. Any number of threads may read one dataset.
 */
#pragma once

#include "varhold/tensor.h"

VH_BEGIN_DECLS

typedef struct vh_dataset vh_dataset;

/** What the reader of a dataset wants. Zeros mean no wish. Set `size` to its `sizeof`. */
typedef struct vh_dataset_options {
    size_t size;

    /** The feed's name. It picks the .npz member or CSV column where the path names none. */
    const char *name;

    /** As in vh_file_load_as(). The shape counts the rows too, usually as -1. */
    vh_dtype dtype;
    const vh_shape *shape;
} vh_dataset_options;

/**
 * Opens anything that vh_file_load() reads, and fails as it does. A row is one index of the first
 * axis, so a scalar is refused; a TFRecord file is a vector of strings. `options` may be NULL. The
 * caller owns `*out` (NULL on failure) and ends it with vh_dataset_free().
 */
VH_API VH_NODISCARD vh_status vh_dataset_open(const char *path, const vh_dataset_options *options,
                                              vh_dataset **out);

/** Accepts NULL. Batches may outlive their dataset. */
VH_API void vh_dataset_free(vh_dataset *dataset);

VH_API vh_dtype vh_dataset_dtype(const vh_dataset *dataset);

/** The shape of all of it: rows first. */
VH_API const vh_shape *vh_dataset_shape(const vh_dataset *dataset);
VH_API int64_t vh_dataset_rows(const vh_dataset *dataset);

/**
 * Copies the rows with these numbers, in this order. `*batch` is the caller's tensor to fill, of
 * the right type and shape, or NULL to get a new one, which the caller owns on success.
 */
VH_API VH_NODISCARD vh_status vh_dataset_gather(const vh_dataset *dataset, const int64_t *rows,
                                                size_t count, vh_tensor **batch);

/** The same for `count` rows from number `first` on. */
VH_API VH_NODISCARD vh_status vh_dataset_read(const vh_dataset *dataset, int64_t first,
                                              size_t count, vh_tensor **batch);

/**
 * A number that tells datasets apart, whatever their path or format. It covers the type, the shape
 * and all values up to 64 MiB; of more, evenly spaced samples. It is stored, so it never changes.
 */
VH_API uint64_t vh_dataset_fingerprint(const vh_dataset *dataset);

VH_END_DECLS
