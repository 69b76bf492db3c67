/* Verifying a store, and salvaging a damaged one. docs/damage.md tells how to go about it. */
#pragma once

#include "varhold/client.h"

VH_BEGIN_DECLS

/** What a check found. The lists are ended by NULL, and those of names are sorted. */
typedef struct vh_check_report {
    char **faults;                      /**< One line each. None means that the store is whole. */
    char **variables, **topics, **jobs; /**< Those that the faults affect. */
    size_t whole_variables;
} vh_check_report;

/**
 * Reads every record of the store or shard in `dir`, which no server may be using, and changes
 * nothing there. Damage is no failure: it goes into `*out`, which the caller ends with
 * vh_check_report_clear().
 *
 * Unless it is NULL, `salvage` names a missing or empty directory, which becomes a copy of the
 * store without what is affected. The copy appears whole or not at all.
 *
 * @retval VH_BUSY      A server holds `dir`.
 * @retval VH_NOT_FOUND There is no store there.
 */
VH_API VH_NODISCARD vh_status vh_store_check(const char *dir, const char *salvage,
                                             vh_check_report *out);

/**
 * Checks that running servers have every slice and slot of every variable, as they may not after a
 * shard was salvaged. Servers verify their own records when they start.
 */
VH_API VH_NODISCARD vh_status vh_client_check(vh_client *client, vh_check_report *out);

VH_API void vh_check_report_clear(vh_check_report *report);

VH_END_DECLS
