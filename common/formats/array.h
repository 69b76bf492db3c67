/* What a file of one tensor decodes to, and the readers and writers of each format. */
#pragma once

#include <stdio.h>

#include "common/formats/input.h"
#include "common/tensor.h"

/** Where one string lies in an array's data. */
typedef struct vh_extent {
    uint64_t offset, size;
} vh_extent;

/** Like a tensor, but read-only, unaligned, and possibly larger than memory. Start it as {0}. */
typedef struct vh_array {
    vh_dtype dtype;
    vh_shape shape;
    vh_span data;    /**< Row-major and little-endian, or the bytes of strings. */
    vh_span extents; /**< For strings, a vh_extent each. */
} vh_array;

void vh_array_clear(vh_array *array);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_array, vh_array_clear)

/** One element of an array of strings. It points into the array. */
vh_string vh_array_string(const vh_array *array, int64_t index);

/** Copies `count` elements from number `first` on into `tensor`, from its element `at` on. */
VH_NODISCARD vh_status vh_array_copy(const vh_array *array, int64_t first, int64_t count,
                                     vh_tensor *tensor, int64_t at);
VH_NODISCARD vh_status vh_array_to_tensor(const vh_array *array, vh_tensor **out);

/** Collects the elements of an array, in order. Start it as {dtype}. */
typedef struct vh_array_builder {
    vh_dtype dtype;
    vh_spool data, extents;
} vh_array_builder;

/** Adds an element from text, which has a NUL after its `size` bytes. Strings are taken as is. */
VH_NODISCARD vh_status vh_array_builder_add(vh_array_builder *builder, const char *text,
                                            size_t size);
VH_NODISCARD vh_status vh_array_builder_finish(vh_array_builder *builder, const vh_shape *shape,
                                               vh_array *out);
void vh_array_builder_clear(vh_array_builder *builder);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_array_builder, vh_array_builder_clear)

/** How the fixed-size items of a binary file lie. */
typedef struct vh_item_layout {
    vh_shape shape;
    size_t size;
    size_t swap_size; /**< If above 1, reverse each run of that many bytes. */
    bool column_major;
} vh_item_layout;

/** Fails as VH_CORRUPT unless the items take exactly `bytes`. */
VH_NODISCARD vh_status vh_items_check(const vh_item_layout *layout, uint64_t bytes);

/** The items from `offset` to the end, row-major and little-endian: shared if they already are. */
VH_NODISCARD vh_status vh_items_arrange(const vh_item_layout *layout, const vh_span *bytes,
                                        size_t offset, vh_span *out);

void vh_swap_bytes(void *data, size_t size, size_t swap_size);

/** What the reader of a file wants. */
typedef struct vh_wish {
    const char *part; /**< The member or columns that the path names, or NULL. */
    const char *name; /**< The one to take if there is no `part` and the file has it, or NULL. */
    vh_dtype dtype;
    const vh_shape *shape;
    bool is_feed;
} vh_wish;

/** Opens any format. `wish->part` comes from the path. On failure, `out` still needs clearing. */
VH_NODISCARD vh_status vh_array_open(const char *path, const vh_wish *wish, vh_array *out);

VH_NODISCARD vh_status vh_npy_read(const vh_span *bytes, const vh_wish *wish, vh_array *out);
VH_NODISCARD vh_status vh_npz_read(const vh_span *bytes, const vh_wish *wish, vh_array *out);
VH_NODISCARD vh_status vh_idx_read(const vh_span *bytes, const vh_wish *wish, vh_array *out);
VH_NODISCARD vh_status vh_csv_read(const vh_span *bytes, const vh_wish *wish, vh_array *out);
VH_NODISCARD vh_status vh_json_read(const vh_span *bytes, const vh_wish *wish, vh_array *out);
VH_NODISCARD vh_status vh_tfrecord_read(const vh_span *bytes, const vh_wish *wish, vh_array *out);

/** Whether the bytes start as such a file does. */
bool vh_npy_matches(const vh_span *bytes);
bool vh_npz_matches(const vh_span *bytes);
bool vh_idx_matches(const vh_span *bytes);
bool vh_json_matches(const vh_span *bytes);
bool vh_tfrecord_matches(const vh_span *bytes);

/** These leave a failure to write in the stream's error flag. */
VH_NODISCARD vh_status vh_npy_write(const vh_tensor *tensor, FILE *file);
VH_NODISCARD vh_status vh_idx_write(const vh_tensor *tensor, FILE *file);
VH_NODISCARD vh_status vh_csv_write(const vh_tensor *tensor, FILE *file);
VH_NODISCARD vh_status vh_json_write(const vh_tensor *tensor, FILE *file);

/** Runs a writer into memory. The caller free()s `*out`; `size` may be NULL. */
VH_NODISCARD vh_status vh_write_to_memory(vh_status (*write)(const vh_tensor *, FILE *),
                                          const vh_tensor *tensor, char **out, size_t *size);
