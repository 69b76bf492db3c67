/* The header of a .npy file, and the members of a .npz file, for those who stream them. */
#pragma once

#include <zip.h>

#include "common/formats/array.h"

/** A header takes at most this many bytes, and its first VH_NPY_LEAD_BYTES give its size. */
#define VH_NPY_MAX_HEADER_BYTES 65536
#define VH_NPY_LEAD_BYTES 12

typedef struct vh_npy_header {
    size_t size;
    vh_dtype dtype;
    vh_item_layout items;
    bool is_unicode; /**< Strings are UTF-32, not bytes. Either way they are padded with zeros. */
} vh_npy_header;

/** `bytes` are the start of the file. Raw 2-byte items are bfloat16 if that is `wanted`. */
VH_NODISCARD vh_status vh_npy_header_size(const char *bytes, size_t size, size_t *out);
VH_NODISCARD vh_status vh_npy_parse_header(const char *bytes, size_t size, vh_dtype wanted,
                                           vh_npy_header *out);

/** Fails as VH_UNSUPPORTED if NumPy has no such type. */
VH_NODISCARD vh_status vh_npy_check_dtype(vh_dtype dtype);

/** The header for such a tensor. `width` is the bytes of each string. */
GString *vh_npy_format_header(vh_dtype dtype, const vh_shape *shape, size_t width);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(zip_t, zip_discard)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(zip_file_t, zip_fclose)

/** Fails with libzip's reason, as VH_IO if the system gave it and else as VH_CORRUPT. */
VH_NODISCARD vh_status vh_zip_fail(zip_error_t *error);

/** Reads exactly `size` bytes of a member; `last` also checks that it ends there, and its CRC. */
VH_NODISCARD vh_status vh_zip_read(zip_file_t *file, void *data, size_t size, bool last);

/** All of a member. */
VH_NODISCARD vh_status vh_zip_load(zip_t *zip, zip_uint64_t index, vh_span *out);

/** A member's name without ".npy", or NULL if it has no such ending. g_free() it. */
char *vh_npz_array_name(zip_t *zip, zip_uint64_t index);
