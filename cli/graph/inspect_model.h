/* What `inspect` shows of a model. */
#pragma once

#include "cli/cli.h"

/** Whether `path` names a graph, and not only a checkpoint. */
bool cli_is_model(const char *path);

/** The caller owns `*out`. `plugins` and `tags` may be NULL. */
VH_NODISCARD vh_status cli_describe_model(const char *path, const char *const *plugins,
                                          const char *tags, json_t **out);

/** Prints that description as tables. */
void cli_print_model(const json_t *model);
