/*
 * Making, sharing and rotating a cluster's key. docs/keys.md tells how these fit together.
 *
 * A NULL `key_file` is VARHOLD_KEY_FILE, else ~/.varhold/key. Any thread may call these, and a file
 * changes whole or not at all. They fail with VH_DENIED if the file is unusable.
 */
#pragma once

#include <stdbool.h>

#include "varhold/status.h"

VH_BEGIN_DECLS

/** Makes the file, unless it is there. */
VH_API VH_NODISCARD vh_status vh_key_make(const char *key_file);

/**
 * Puts a new key first, and keeps the old ones for reaching servers that have not restarted.
 *
 * @retval VH_LIMIT The file has two old keys already.
 */
VH_API VH_NODISCARD vh_status vh_key_rotate(const char *key_file);

/** Forgets the old keys. */
VH_API VH_NODISCARD vh_status vh_key_retire(const char *key_file);

/** A key file's contents, which are secret. Wipe them with vh_key_text_clear(). */
typedef struct vh_key_text {
    char text[2048];
} vh_key_text;

VH_API void vh_key_text_clear(vh_key_text *text);

/** Gives the keys, or with `read_only` keys that can only read. */
VH_API VH_NODISCARD vh_status vh_key_share(const char *key_file, bool read_only, vh_key_text *out);

/** Stores what vh_key_share() gave, in place of any keys that the file had. */
VH_API VH_NODISCARD vh_status vh_key_take(const char *key_file, const char *text);

/** Nothing in it is secret. */
typedef struct vh_key_summary {
    char path[4096];
    char fingerprint[17]; /**< Of the newest key. Its read-only form has the same. */
    bool read_only;
    int old_keys;
} vh_key_summary;

VH_API VH_NODISCARD vh_status vh_key_describe(const char *key_file, vh_key_summary *out);

VH_END_DECLS
