/* Completion of commands and options. The shells complete everything else as a file's name. */
#include "cli/manual/manual.h"

void manual_write_bash(const manual_entry *entries, GString *out)
{
    g_string_append(out, "_varhold() {\n"
                         "    local word=${COMP_WORDS[COMP_CWORD]} command= choices i\n"
                         "    # After --, `launch` and `join` take another command line.\n"
                         "    for ((i = 1; i < COMP_CWORD; i++)); do\n"
                         "        case $command,${COMP_WORDS[i]} in\n"
                         "        *,--) command=other ;;\n"
                         "        other,varhold) command= ;;\n"
                         "        ,*) command=${COMP_WORDS[i]} ;;\n"
                         "        esac\n"
                         "    done\n"
                         "    case $command,$word in\n"
                         "    ,*) choices='--help --version");
    for (const manual_entry *entry = entries; entry->name; entry++)
        g_string_append_printf(out, " %s", entry->name);
    for (const manual_entry *entry = entries; entry->name; entry++) {
        g_autoptr(GPtrArray) options = cli_options_of(entry->command, NULL);
        g_string_append_printf(out, "' ;;\n    %s,-*) choices='--help", entry->name);
        for (guint i = 0; i < options->len; i++)
            g_string_append_printf(out, " --%s", ((const cli_option *)options->pdata[i])->name);
    }
    g_string_append(out, "' ;;\n"
                         "    esac\n"
                         "    mapfile -t COMPREPLY < <(compgen -W \"${choices-}\" -- \"$word\")\n"
                         "}\n"
                         "complete -o default -F _varhold varhold\n");
}

static void append_word(GString *out, const char *word)
{
    g_autofree char *quoted = g_shell_quote(word);
    g_string_append_printf(out, " \\\n        %s", quoted);
}

static void append_zsh_option(GString *out, const cli_option *option)
{
    g_autoptr(GString) help = g_string_new(option->help);
    g_string_replace(help, "\\", "\\\\", 0);
    g_string_replace(help, "]", "\\]", 0);
    g_autoptr(GString) value = g_string_new(option->value_name);
    g_string_replace(value, ":", "\\:", 0);
    g_autofree char *word =
        option->value_name
            ? g_strdup_printf("*--%s=[%s]:%s:_files", option->name, help->str, value->str)
            : g_strdup_printf("--%s[%s]", option->name, help->str);
    append_word(out, word);
}

void manual_write_zsh(const manual_entry *entries, GString *out)
{
    g_string_append(out, "#compdef varhold\n"
                         "if ((CURRENT == 2)); then\n"
                         "    local -a choices\n"
                         "    choices=(");
    for (const manual_entry *entry = entries; entry->name; entry++) {
        g_autofree char *word = g_strconcat(entry->name, ":", entry->summary, NULL);
        append_word(out, word);
    }
    g_string_append(out, ")\n"
                         "    _describe command choices\n"
                         "    return\n"
                         "fi\n"
                         "shift words\n"
                         "((CURRENT--))\n"
                         "case $words[1] in\n");
    for (const manual_entry *entry = entries; entry->name; entry++) {
        g_autoptr(GPtrArray) options = cli_options_of(entry->command, NULL);
        g_string_append_printf(out, "%s)\n    _arguments -S '*:argument:_files'", entry->name);
        for (guint i = 0; i < options->len; i++)
            append_zsh_option(out, options->pdata[i]);
        g_string_append(out, " ;;\n");
    }
    g_string_append(out, "esac\n");
}
