/* Turns a command's tables of options into argp's, and reads the values. */
#include <argp.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/frame/frame.h"
#include "varhold/log.h"
#include "varhold/server.h"

#define MAX_OPTIONS 64
#define FIRST_KEY 256 /* For options with no letter: above every character. */
#define USAGE_STATUS 2

struct cli_settings cli;

static const cli_option store_options[] = {
    {"cluster", CLI_TEXT, &cli.cluster, "HOST:PORT,...",
     "The servers, or a JSON file in TF_CONFIG's shape (default: VARHOLD_CLUSTER, else TF_CONFIG)"},
    {"worker", CLI_LIST, &cli.workers, "HOST:PORT", "Add a worker that runs part of a graph"},
    {"data", CLI_TEXT, &cli.data, "DIR", "Open this store here, with no server"},
    {"timeout", CLI_REAL, &cli.timeout, "SECONDS",
     "Give up on a server that shows no sign of life for this long (default: 60; longer for "
     "train)"},
    {0},
};

static const cli_option key_options[] = {
    {"key-file", CLI_TEXT, &cli.key_file, "FILE",
     "The cluster's key (default: VARHOLD_KEY_FILE, else ~/.varhold/key)"},
    {0},
};

static const char *log_level, *log_format;

static const cli_option output_options[] = {
    {"json", CLI_FLAG, &cli.json, NULL, "Print the result as JSON, on one line"},
    {"log", CLI_TEXT, &log_level, "LEVEL",
     "error, warning, notice, info or debug (default: VARHOLD_LOG, else notice)"},
    {"log-format", CLI_TEXT, &log_format, "FORMAT",
     "text or json (default: VARHOLD_LOG_FORMAT, else text)"},
    {0},
};

typedef struct parser {
    struct argp_option rows[MAX_OPTIONS + 1];
    const cli_option *options[MAX_OPTIONS];
    size_t count;
    vh_status status;
} parser;

static cli_list positional;

static void add_table(GPtrArray *options, const cli_option *table)
{
    for (const cli_option *option = table; option && option->name; option++)
        g_ptr_array_add(options, (void *)option);
}

GPtrArray *cli_options_of(const cli_command *command, size_t *own)
{
    GPtrArray *options = g_ptr_array_new();
    for (size_t i = 0; i < G_N_ELEMENTS(command->options); i++)
        add_table(options, command->options[i]);
    if (own)
        *own = options->len;
    if ((command->shared & CLI_STORE) == CLI_STORE)
        add_table(options, store_options);
    if (command->shared & CLI_KEY)
        add_table(options, key_options);
    add_table(options, output_options);
    return options;
}

static void add_options(parser *p, const cli_command *command)
{
    size_t own = 0;
    g_autoptr(GPtrArray) options = cli_options_of(command, &own);
    g_assert(options->len <= MAX_OPTIONS);
    for (; p->count < options->len; p->count++) {
        const cli_option *option = p->options[p->count] = options->pdata[p->count];
        int key = option->letter ? option->letter : FIRST_KEY + (int)p->count;
        int group = p->count < own ? 1 : 2;
        p->rows[p->count] =
            (struct argp_option){option->name, key, option->value_name, 0, option->help, group};
    }
}

static void append(cli_list *list, const char *text)
{
    list->items = g_renew(const char *, list->items, list->count + 2);
    list->items[list->count++] = text;
    list->items[list->count] = NULL;
}

static vh_status read_whole(const cli_option *option, const char *text)
{
    bool is_count = option->kind == CLI_COUNT;
    guint64 value = 0;
    if (!g_ascii_string_to_unsigned(text, 10, is_count, is_count ? INT64_MAX : UINT64_MAX, &value,
                                    NULL))
        return vh_fail(VH_INVALID_ARGUMENT, "--%s needs a whole number from %d up, not '%s'",
                       option->name, is_count, text);
    *(uint64_t *)option->target = value;
    return VH_OK;
}

static vh_status read_real(const cli_option *option, const char *text)
{
    char *end = NULL;
    double value = g_ascii_strtod(text, &end);
    if (*end || isnan(value) || value <= 0)
        return vh_fail(VH_INVALID_ARGUMENT, "--%s needs a number above 0, not '%s'", option->name,
                       text);
    *(double *)option->target = value;
    return VH_OK;
}

static vh_status read_value(const cli_option *option, const char *text)
{
    switch (option->kind) {
    case CLI_FLAG:
        *(bool *)option->target = true;
        break;
    case CLI_TEXT:
        *(const char **)option->target = text;
        break;
    case CLI_LIST:
        append(option->target, text);
        break;
    case CLI_COUNT:
    case CLI_NUMBER:
        return read_whole(option, text);
    case CLI_REAL:
        return read_real(option, text);
    case CLI_MEMORY:
        return vh_context(vh_memory_parse(text, option->target), "--%s", option->name);
    }
    return VH_OK;
}

static error_t take(int key, char *text, struct argp_state *state)
{
    parser *p = state->input;
    if (key == ARGP_KEY_INIT) {
        state->err_stream = NULL; /* getopt's line names the mistake; argp would add a second. */
        return 0;
    }
    if (key == ARGP_KEY_ARG) {
        append(&positional, text);
        return 0;
    }
    for (size_t i = 0; i < p->count; i++) {
        if (p->rows[i].key == key) {
            p->status = read_value(p->options[i], text);
            return p->status == VH_OK ? 0 : EINVAL;
        }
    }
    return ARGP_ERR_UNKNOWN;
}

static char *describe(const cli_command *command, const char *summary)
{
    return g_strdup_printf("%s.\v%s", summary, command->details ? command->details : "");
}

static const char *example;

/* argp would fold long lines, and then they could not be pasted. */
static void print_example(void)
{
    if (!example)
        return;
    g_auto(GStrv) lines = g_strsplit(example, "\n", -1);
    puts("\nExample:");
    for (char **line = lines; *line; line++)
        printf("  %s\n", *line);
}

static vh_status check_arguments(const cli_command *command, const char *name)
{
    if ((int)positional.count < command->min_arguments)
        return vh_fail(VH_INVALID_ARGUMENT, "it needs %s; see `%s --help`", command->usage, name);
    if (command->max_arguments >= 0 && (int)positional.count > command->max_arguments)
        return vh_fail(VH_INVALID_ARGUMENT, "'%s' is one argument too many; see `%s --help`",
                       positional.items[command->max_arguments], name);
    return VH_OK;
}

/* Through the environment too, so that the processes that a command starts log as it does. */
static vh_status start_log(void)
{
    VH_TRY(vh_log_configure(log_level, log_format));
    vh_log_adopt_glib();
    if (log_level)
        g_setenv("VARHOLD_LOG", log_level, TRUE);
    if (log_format)
        g_setenv("VARHOLD_LOG_FORMAT", log_format, TRUE);
    return VH_OK;
}

vh_status cli_parse(const cli_command *command, const char *summary, int count, char **words,
                    const cli_list **arguments)
{
    parser p = {0};
    add_options(&p, command);

    static char name[64];
    g_snprintf(name, sizeof name, "varhold %s", words[0]);
    words[0] = name;
    g_autofree char *doc = describe(command, summary);
    struct argp argp = {p.rows, take, command->usage, doc};
    example = command->example;
    atexit(print_example); /* argp exits only after it has printed help. */
    error_t error = argp_parse(&argp, count, words, 0, NULL, &p);
    example = NULL;
    VH_TRY(p.status);
    if (error)
        exit(USAGE_STATUS);
    VH_TRY(start_log());
    *arguments = &positional;
    return check_arguments(command, name);
}
