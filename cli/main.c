/* The entry of both programs. CLI_WITH_GRAPH makes it `varhold-graph`. */
#include <errno.h>
#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/frame/frame.h"
#include "varhold/log.h"

#define USAGE_STATUS 2

typedef struct row {
    const char *name, *summary;
    const cli_command *command; /* NULL if the other program has it. */
} row;

#define HERE(name, summary) {#name, summary, &cli_##name},
#define ELSEWHERE(name, summary) {#name, summary, NULL},

#ifdef CLI_WITH_GRAPH
#define OTHER_PROGRAM "varhold"
static const row rows[] = {CLI_STORE_COMMANDS(ELSEWHERE) CLI_GRAPH_COMMANDS(HERE)};
#else
#define OTHER_PROGRAM "varhold-graph"
static const row rows[] = {CLI_STORE_COMMANDS(HERE) CLI_GRAPH_COMMANDS(ELSEWHERE)};
#endif

static void print_help(FILE *out)
{
    fputs("Usage: varhold COMMAND [OPTION...]\n"
          "A parameter server that does not lose updates.\n\n",
          out);
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++)
        fprintf(out, "  %-9s%s\n", rows[i].name, rows[i].summary);
    fputs("\nExample:\n"
          "  varhold put weights weights.npy --data store\n"
          "  varhold ls --data store\n\n"
          "`varhold COMMAND --help` describes a command; `varhold --version` gives the version.\n",
          out);
}

static vh_status hand_over(char **words)
{
    g_autofree char *folder = cli_program_folder();
    g_autofree char *program = g_build_filename(folder, OTHER_PROGRAM, NULL);
    execv(program, words);
    return vh_fail(VH_IO, "cannot run '%s': %s", program, g_strerror(errno));
}

static vh_status run(const row *chosen, int count, char **words)
{
    if (!chosen->command)
        return hand_over(words);
    const cli_list *arguments = NULL;
    cli_set_exit_status(USAGE_STATUS);
    VH_TRY(cli_parse(chosen->command, chosen->summary, count - 1, words + 1, &arguments));
    cli_set_exit_status(1);
    VH_TRY(chosen->command->run(arguments));
    if (fflush(stdout) != 0 || ferror(stdout))
        return vh_fail(VH_IO, "cannot write the output: %s", g_strerror(errno));
    return VH_OK;
}

static int report(const char *name, vh_status status)
{
    cli_progress_end();
    if (status == VH_OK)
        return 0;
    bool stopped = status == VH_CANCELLED && cli_signal();
    fflush(stdout);
    if (vh_log_is_json())
        vh_log(VH_LOG_ERROR, VH_LOG_FIELDS("command", name), "%s", vh_last_error());
    else
        fprintf(stderr, "varhold %s: %s\n", name, vh_last_error());
    if (stopped) {
        /* Die of the signal, so that a calling script stops too. */
        signal(cli_signal(), SIG_DFL);
        raise(cli_signal());
    }
    return stopped ? 128 + cli_signal() : cli_exit_status();
}

static bool is_any(const char *word, const char *const *spellings)
{
    return g_strv_contains(spellings, word);
}

int main(int count, char **words)
{
    static char help[] = "--help";
    setlocale(LC_CTYPE, "C.UTF-8"); /* Names are UTF-8, so a pattern's ? is one character. */
    if (count < 2) {
        print_help(stderr);
        return USAGE_STATUS;
    }
    if (is_any(words[1], (const char *[]){"--version", "-V", NULL})) {
        printf("varhold %s\n", vh_version());
        return 0;
    }
    if (is_any(words[1], (const char *[]){help, "-h", "-?", "help", NULL})) {
        if (count == 2) {
            print_help(stdout);
            return 0;
        }
        words[1] = words[2];
        words[2] = help;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++)
        if (strcmp(words[1], rows[i].name) == 0)
            return report(rows[i].name, run(&rows[i], count, words));
    vh_set_error("'%s' is not a command; see `varhold --help`", words[1]);
    fprintf(stderr, "varhold: %s\n", vh_last_error());
    return USAGE_STATUS;
}
