/* What the parts of the frame ask of each other. */
#pragma once

#include "cli/cli.h"

/** Fills the options' targets from the words after "varhold". Prints --help and exits if asked. */
VH_NODISCARD vh_status cli_parse(const cli_command *command, const char *summary, int count,
                                 char **words, const cli_list **arguments);

/** All its cli_options: `*own` of its own (may be NULL), then shared ones. The caller unrefs it. */
GPtrArray *cli_options_of(const cli_command *command, size_t *own);

/** What cli_set_exit_status() was last given. */
int cli_exit_status(void);

/** The folder of the running program. The caller g_free()s it. */
char *cli_program_folder(void);
