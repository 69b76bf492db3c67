/* What `get` and `put` do with tables. */
#pragma once

#include "cli/cli.h"
#include "varhold/table.h"

/** Prints its first rows, or with `whole` or --json all of them. */
VH_NODISCARD vh_status cli_print_rows(const vh_variable *table, bool whole);

/** Writes its ids and values. */
VH_NODISCARD vh_status cli_export_rows(const vh_variable *table, const char *path, uint64_t *rows);

/**
 * Makes the table `name` hold exactly the rows in `path`. It takes the place of `existing`, which
 * may be NULL, and if `keeps` has its settings and optimizer.
 */
VH_NODISCARD vh_status cli_import_rows(vh_client *client, const char *name,
                                       const vh_variable *existing, bool keeps, const char *path,
                                       vh_dtype *dtype, vh_shape *shape);
