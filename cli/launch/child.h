/* One process that `launch` runs, in a group of its own, with its output passed on by the line. */
#pragma once

#include "cli/cli.h"

typedef struct stream {
    int descriptor; /**< -1 once it has ended. */
    GString *pending;
} stream;

typedef struct child {
    char *title; /**< Such as "server 0". */
    char **words, **environment;

    /** Where to ask it to listen, then where it does. NULL for a user's command. */
    char *address;
    bool listening; /**< It has said so, in this life or an earlier one. */

    /** A line like varhold's errors, held back so that a failed launch can give it as its own. */
    char *last_words;

    pid_t pid; /**< 0 unless it runs. */
    uint64_t restarts;
    stream streams[2]; /**< Its standard output and error. */
} child;

VH_NODISCARD vh_status child_start(child *c);

/** Passes on what it has written. Never blocks on the child. */
void child_relay(child *c);

/** If it has just ended: ends the rest of its group, gives its wait status, and is true. */
bool child_reap(child *c, int *status);

/** Signals its whole group, if it runs. */
void child_signal(const child *c, int number);

/** What `last_words` holds after the name of the command. */
const char *child_cause(const child *c);

/** Prints `last_words` after all. */
void child_release_last_words(child *c);

void child_clear(child *c);
