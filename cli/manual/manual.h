/* What the build's own program, which is not installed, makes from the commands' tables. */
#pragma once

#include "cli/frame/frame.h"

typedef struct manual_entry {
    const char *name, *summary;
    const cli_command *command;
} manual_entry;

/** These take a list that is ended by {0}. */
void manual_write_page(const manual_entry *entries, GString *out);
void manual_write_bash(const manual_entry *entries, GString *out);
void manual_write_zsh(const manual_entry *entries, GString *out);
