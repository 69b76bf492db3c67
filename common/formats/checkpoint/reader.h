/* An open checkpoint, as the readers of the formats fill it in. */
#pragma once

#include "common/formats/checkpoint/paths.h"
#include "common/formats/npy.h"
#include "common/proto.h"
#include "varhold/checkpoint.h"

/** Where the bytes of a tensor, or of one slice of it, lie. */
typedef struct vh_stored_part {
    size_t file; /**< Its number; in .npz, the member's. */
    uint64_t offset, size;
    uint32_t crc;
    bool has_crc;
} vh_stored_part;

typedef struct vh_stored_entry {
    vh_checkpoint_entry about;
    const char *flaw; /**< Why it cannot be read, if so. */
    size_t part_count;
    vh_stored_part *parts;
    const vh_box *boxes; /**< One for each part; NULL if the only part is all of it. */
} vh_stored_entry;

typedef struct vh_data_file {
    const char *path;
    int fd;
    uint64_t size;
} vh_data_file;

typedef struct vh_piece_sink {
    vh_piece_visitor visit;
    void *context;
} vh_piece_sink;

struct vh_checkpoint {
    vh_arena *arena;
    vh_format format;
    const char *path, *manifest;
    const char *foreign_header; /**< Of a single .safetensors file that another tool wrote. */
    GPtrArray *entries;         /**< vh_stored_entry, in the arena. */
    GArray *files;              /**< vh_data_file. */
    zip_t *zip;
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_checkpoint, vh_checkpoint_free)

/** Adds an entry with one part, for the caller to fill in. */
vh_stored_entry *vh_checkpoint_add_entry(vh_checkpoint *checkpoint, const char *name);

/** Fails, naming it, unless the tensor is there and can be read. */
VH_NODISCARD vh_status vh_checkpoint_find_readable(const vh_checkpoint *checkpoint,
                                                   const char *name, const vh_stored_entry **out);

/** Opens a data file, which gets the next number. */
VH_NODISCARD vh_status vh_checkpoint_add_file(vh_checkpoint *checkpoint, const char *path);

/** Reads from a part, starting `at` bytes into it. */
VH_NODISCARD vh_status vh_checkpoint_read_bytes(vh_checkpoint *checkpoint,
                                                const vh_stored_part *part, uint64_t at, void *data,
                                                size_t size);

/** Fails as VH_CORRUPT unless `crc` is the part's, or the part has none. */
VH_NODISCARD vh_status vh_part_check_crc(const vh_stored_part *part, uint32_t crc);

/** Tells the meter, if there is one. @retval VH_CANCELLED It said to stop. */
VH_NODISCARD vh_status vh_meter_tell(const vh_meter *meter, uint64_t done, uint64_t total);

/* The formats. */

VH_NODISCARD vh_status vh_bundle_open(vh_checkpoint *checkpoint);
VH_NODISCARD vh_status vh_safetensors_open(vh_checkpoint *checkpoint);
VH_NODISCARD vh_status vh_safetensors_open_sharded(vh_checkpoint *checkpoint);
VH_NODISCARD vh_status vh_npz_open(vh_checkpoint *checkpoint);

VH_NODISCARD vh_status vh_bundle_read_strings(vh_checkpoint *checkpoint, const vh_stored_part *part,
                                              vh_tensor *out);
VH_NODISCARD vh_status vh_npz_stream(vh_checkpoint *checkpoint, const vh_stored_entry *entry,
                                     const vh_piece_sink *sink);

/** Opens the member at its first item. `*out` is NULL unless the items are numbers, row by row. */
VH_NODISCARD vh_status vh_npz_open_items(vh_checkpoint *checkpoint, const vh_stored_entry *entry,
                                         zip_file_t **out, size_t *swap_size);
