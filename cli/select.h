/* Finding variables by name or pattern. */
#pragma once

#include "cli/cli.h"

/**
 * The variables that match any of `patterns`, or all if there are none, sorted by name. They match
 * as in a shell, unless a variable has that very name. The caller owns `*out`.
 *
 * @retval VH_NOT_FOUND With `each_must_match`, a pattern matches nothing.
 */
VH_NODISCARD vh_status cli_select(vh_client *client, const cli_list *patterns, unsigned flags,
                                  bool each_must_match, GPtrArray **out);
