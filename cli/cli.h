/*
 * What every command builds on. A command is one file that defines `const cli_command cli_NAME`,
 * and one row in cli/commands.h. Commands use the public headers only.
 */
#pragma once

#include <glib.h>
#include <jansson.h>

#include "varhold/checkpoint.h"
#include "varhold/transaction.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_tensor, vh_tensor_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_client, vh_client_free)
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_checkpoint_report, vh_checkpoint_report_clear)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_checkpoint, vh_checkpoint_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_variable, vh_variable_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_transaction, vh_transaction_free)

/** How an option's value is read, and the type that its `target` points to. */
typedef enum cli_kind {
    CLI_FLAG,   /**< bool. */
    CLI_TEXT,   /**< const char *. */
    CLI_LIST,   /**< cli_list, of every use of the option. */
    CLI_COUNT,  /**< int64_t, from 1 up. */
    CLI_NUMBER, /**< uint64_t, from 0 up. */
    CLI_REAL,   /**< double, above 0. */
    CLI_MEMORY, /**< size_t, from a size such as 3G. */
} cli_kind;

typedef struct cli_list {
    const char **items; /**< Ended by NULL; itself NULL if there are none. */
    size_t count;
} cli_list;

typedef struct cli_option {
    const char *name;
    cli_kind kind;
    void *target;
    const char *value_name, *help; /**< For --help. A flag's `value_name` is NULL. */
    char letter;                   /**< For a short form such as -o, else 0. */
} cli_option;

/** The shared options that a command takes, besides --json. */
enum cli_shared {
    CLI_KEY = 1,             /**< --key-file. */
    CLI_STORE = 2 | CLI_KEY, /**< --cluster, --worker, --data and --timeout, for cli_connect(). */
};

typedef struct cli_command {
    /** A failure is printed as one line, from vh_last_error(), and the exit status is not 0. */
    vh_status (*run)(const cli_list *arguments);

    const char *usage;                /**< Its arguments, such as "NAME FILE". May be NULL. */
    int min_arguments, max_arguments; /**< A maximum of -1 is any number. */
    const char *details;              /**< For --help, after the options. May be NULL. */
    const char *example;              /**< Whole command lines. */
    unsigned shared;                  /**< enum cli_shared. */
    const cli_option *options[5];     /**< Tables, each ended by {0}. */
} cli_command;

/** The shared options' values. Zeros if they were not given. */
extern struct cli_settings {
    bool json;
    const char *cluster, *data, *key_file;
    cli_list workers; /**< As typed; see cli_workers(). */
    double timeout;
} cli;

/* The store. */

enum cli_connect_flags {
    CLI_TEMPORARY = 1, /**< If no store is named, use a temporary one. */
    CLI_PATIENT = 2,   /**< Without --timeout, wait out a server's reboot. */
    CLI_CREATE = 4,    /**< --data may name a directory that is missing or empty. */
    CLI_BFLOAT16 = 8,  /**< Gradients and weights travel as bfloat16. */
};

/**
 * Connects as --cluster, --data or the environment says, and calls cli_catch_signals(). Hold `*out`
 * in a g_autoptr, and end a command that wrote with `vh_client_close(g_steal_pointer(&client))`.
 */
VH_NODISCARD vh_status cli_connect(unsigned flags, vh_client **out);

/** Those of a --cluster file, then those of --worker, ended by NULL. The caller g_strfreev()s. */
char **cli_workers(void);

/* Ctrl-C. */

/** Makes the first SIGINT, SIGTERM or SIGHUP a request to stop. A second one ends the process. */
void cli_catch_signals(void);

/** Also calls `stop`, from the signal handler. NULL ends that. */
void cli_on_signal(void (*stop)(void *context), void *context);

/** The signal that asked us to stop, or 0. The exit status after VH_CANCELLED reflects it. */
int cli_signal(void);

/** The `interrupted` hook that cli_connect() gives its client. */
bool cli_interrupted(void *context);

/** Keeps that hook false for `seconds` after a signal, for a command that winds down by itself. */
void cli_set_grace(double seconds);

/** The exit status if the command fails, in place of 1. */
void cli_set_exit_status(int status);

/* Output. Results go to standard output, all else to standard error. */

/** Prints `value` on one line, and takes over its count. */
void cli_print_json(json_t *value);

/** A JSON string. Bytes that are not UTF-8, as in some paths, become U+FFFD. */
json_t *cli_json_text(const char *text);
json_t *cli_json_shape(const vh_shape *shape);

/** `text` as a JSON string with its quotes, for JSON that is printed piecemeal. g_free() it. */
char *cli_quote(const char *text);

/** `text` with control characters escaped, to show to a person. g_free() it. */
char *cli_printable(const char *text);

/** "12 B" or "1.5 MiB". g_free() it. */
char *cli_size_text(uint64_t bytes);

/** One line on standard error, above the progress bar if there is one. */
void cli_notice(const char *format, ...) VH_PRINTF(1, 2);

/** Prints "listening on ADDRESS", or its JSON, at once. */
void cli_print_listening(const char *address);

/** Aligned columns, two spaces apart. Cells are made printable. */
typedef struct cli_table cli_table;

/** `titles` are separated by commas; one that starts with '>' is aligned to the right. */
cli_table *cli_table_new(const char *titles);

/** Adds the next cell, row by row. */
void cli_table_add(cli_table *table, const char *format, ...) VH_PRINTF(2, 3);

/** Prints the table, unless it has no rows, and frees it. */
void cli_table_print(cli_table *table);

/* Progress: a bar on a terminal, a plain line every few seconds elsewhere, nothing if it is quick.
 */

/** Whether it is time to show progress again. Cheap enough to ask at every step. */
bool cli_progress_due(void);

/** Shows the text, then the time left, which it works out from how `done` has grown. */
void cli_progress_show(double done, double total, const char *format, ...) VH_PRINTF(3, 4);

/** Removes the bar. The frame does so too, before an error, a table or JSON. */
void cli_progress_end(void);

/** Shows "DOING 1 GiB of 2 GiB" as a checkpoint's progress, and stops it on Ctrl-C. */
vh_meter cli_meter(const char *doing);
