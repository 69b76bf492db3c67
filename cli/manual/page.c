/* varhold(1). */
#include "cli/manual/manual.h"

static const char opening[] =
    ".TH VARHOLD 1 \"\" \"varhold " VH_VERSION "\"\n"
    ".nh\n"
    ".ad l\n"
    ".SH NAME\n"
    "varhold \\- a parameter server that does not lose updates\n"
    ".SH SYNOPSIS\n"
    ".B varhold\n"
    ".IR COMMAND \" [\" OPTION ...]\n"
    ".br\n"
    ".B varhold \\-\\-version\n"
    ".SH DESCRIPTION\n"
    "Servers own variables and keep them on disk. Workers train TensorFlow models against them,\n"
    "and Python and C programs use the same servers. Results go to standard output, and progress\n"
    "and errors to standard error.\n"
    ".SH COMMANDS\n";

static const char closing[] = ".SH EXIT STATUS\n"
                              ".TP\n0\nDone, and every write is on disk.\n"
                              ".TP\n1\nIt failed.\n"
                              ".TP\n2\nThe command line is malformed.\n"
                              ".SH SEE ALSO\n"
                              "The whole manual is in the folder\n"
                              ".I docs\n"
                              "of the source, or of\n"
                              ".IR /usr/share/doc/varhold .\n";

/* So that roff neither obeys the text nor prettifies what must be typed. */
static void append_text(GString *out, const char *text)
{
    static const char *const escapes[128] = {
        ['\\'] = "\\e",  ['-'] = "\\-",   ['\''] = "\\(aq", ['"'] = "\\(dq",
        ['`'] = "\\(ga", ['~'] = "\\(ti", ['^'] = "\\(ha",  ['\n'] = "\n\\&",
    };
    g_string_append(out, "\\&");
    for (const guchar *c = (const guchar *)text; *c; c++) {
        if (*c < G_N_ELEMENTS(escapes) && escapes[*c])
            g_string_append(out, escapes[*c]);
        else
            g_string_append_c(out, (char)*c);
    }
}

static void append_between(GString *out, const char *before, const char *text, const char *after)
{
    if (!text)
        return;
    g_string_append(out, before);
    append_text(out, text);
    g_string_append(out, after);
}

static void append_option(GString *out, const cli_option *option)
{
    g_string_append(out, ".TP\n");
    if (option->letter)
        g_string_append_printf(out, "\\fB\\-%c\\fR, ", option->letter);
    append_between(out, "\\fB\\-\\-", option->name, "\\fR");
    append_between(out, " \\fI", option->value_name, "\\fR");
    append_between(out, "\n", option->help, "\n");
}

static void append_command(GString *out, const manual_entry *entry)
{
    const cli_command *command = entry->command;
    g_string_append_printf(out, ".SS varhold %s", entry->name);
    append_between(out, " ", command->usage, "");
    append_between(out, "\n", entry->summary, ".\n");
    append_between(out, "", command->details, "\n");
    g_autoptr(GPtrArray) options = cli_options_of(command, NULL);
    for (guint i = 0; i < options->len; i++)
        append_option(out, options->pdata[i]);
    append_between(out, ".PP\n.EX\n", command->example, "\n.EE\n");
}

void manual_write_page(const manual_entry *entries, GString *out)
{
    g_string_append(out, opening);
    for (const manual_entry *entry = entries; entry->name; entry++)
        append_command(out, entry);
    g_string_append(out, closing);
}
