#include <stdio.h>

#include "cli/commands.h"
#include "cli/manual/manual.h"

#define ENTRY(name, summary) {#name, summary, &cli_##name},
static const manual_entry entries[] = {CLI_STORE_COMMANDS(ENTRY) CLI_GRAPH_COMMANDS(ENTRY){0}};

int main(int count, char **words)
{
    void (*const writers[])(const manual_entry *,
                            GString *) = {manual_write_page, manual_write_bash, manual_write_zsh};
    if (count != 1 + G_N_ELEMENTS(writers)) {
        fputs("usage: write-manual MAN_PAGE BASH_COMPLETION ZSH_COMPLETION\n", stderr);
        return 2;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(writers); i++) {
        g_autoptr(GString) text = g_string_new(NULL);
        g_autoptr(GError) error = NULL;
        writers[i](entries, text);
        if (!g_file_set_contents(words[1 + i], text->str, -1, &error)) {
            fprintf(stderr, "write-manual: %s\n", error->message);
            return 1;
        }
    }
    return 0;
}
