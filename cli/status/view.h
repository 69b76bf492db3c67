/* A cluster's status as tables. */
#pragma once

#include "cli/cli.h"

/** `status` is from vh_monitor_look(). */
void cli_print_status(const json_t *status);
