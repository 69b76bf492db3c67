/* Which keys a save or a restore takes, and the names that they have in the store. */
#pragma once

#include <glib.h>

#include "varhold/checkpoint.h"

typedef struct vh_selection {
    char *scope; /**< With its slash; empty if there is none. */
    const char *const *patterns;
    const vh_rename *renames;
    size_t pattern_count, rename_count;
    bool *used; /**< For each pattern, then each rename. */
} vh_selection;

vh_selection vh_selection_of(const char *scope, const char *const *patterns,
                             const vh_rename *renames, size_t rename_count);
void vh_selection_clear(vh_selection *selection);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_selection, vh_selection_clear)

bool vh_name_is_hidden(const char *name);

/** Whether `key` is taken. Hidden ones are only if there are no patterns. */
bool vh_selection_takes(vh_selection *selection, const char *key);

/** The store's name for `key`, and the key for a name, or NULL outside the scope. g_free() them. */
char *vh_selection_name(vh_selection *selection, const char *key);
char *vh_selection_key(const vh_selection *selection, const char *name);

/** Fails as VH_NOT_FOUND if a pattern or a rename never matched. */
VH_NODISCARD vh_status vh_selection_check_used(const vh_selection *selection);
