#include <string.h>

#include "cli/commands.h"

#define LISTED_NAMES 10

static vh_restore_options given = {sizeof given};
static cli_list patterns, renames;
static int64_t partitions;

static vh_status parse_renames(GStringChunk *texts, vh_rename *out)
{
    for (size_t i = 0; i < renames.count; i++) {
        const char *text = renames.items[i], *equals = strchr(text, '=');
        if (!equals)
            return vh_fail(VH_INVALID_ARGUMENT, "--rename takes OLD=NEW, not '%s'", text);
        out[i] = (vh_rename){g_string_chunk_insert_len(texts, text, equals - text), equals + 1};
    }
    return VH_OK;
}

static json_t *json_names(char **names)
{
    json_t *list = json_array();
    for (; *names; names++)
        json_array_append_new(list, cli_json_text(*names));
    return list;
}

static void print_names(const char *title, char **names)
{
    size_t count = g_strv_length(names), listed = given.dry_run ? count : MIN(count, LISTED_NAMES);
    if (count > 0)
        printf("%zu %s:\n", count, title);
    for (size_t i = 0; i < listed; i++) {
        g_autofree char *name = cli_printable(names[i]);
        printf("  %s\n", name);
    }
    if (listed < count)
        printf("  and %zu more\n", count - listed);
}

static void print_report(const vh_checkpoint_report *report)
{
    if (cli.json) {
        cli_print_json(json_pack("{so sI sI so so}", "path", cli_json_text(report->path),
                                 "variables", (json_int_t)report->variables, "bytes",
                                 (json_int_t)report->bytes, "missing", json_names(report->missing),
                                 "extra", json_names(report->extra)));
        return;
    }
    g_autofree char *size = cli_size_text(report->bytes), *path = cli_printable(report->path);
    cli_progress_end();
    printf("%s %zu variable%s (%s) from %s\n", given.dry_run ? "would restore" : "restored",
           report->variables, report->variables == 1 ? "" : "s", size, path);
    print_names("missing from the checkpoint, and left as they are", report->missing);
    if (*report->missing || g_strv_length(report->extra) < report->variables)
        print_names("extra, and new to the store", report->extra);
}

static vh_status restore(const cli_list *arguments)
{
    g_autoptr(GStringChunk) texts = g_string_chunk_new(64);
    g_autofree vh_rename *pairs = g_new(vh_rename, renames.count);
    VH_TRY(parse_renames(texts, pairs));
    vh_restore_options options = given;
    options.patterns = patterns.items;
    options.renames = pairs;
    options.rename_count = renames.count;
    options.partitions = (int)MIN(partitions, INT32_MAX);
    options.meter = cli_meter("restoring");
    g_autoptr(vh_client) client = NULL;
    g_auto(vh_checkpoint_report) report = {0};
    VH_TRY(cli_connect(CLI_CREATE, &client));
    VH_TRY(vh_client_restore(client, arguments->items[0], &options, &report));
    VH_TRY(vh_client_close(g_steal_pointer(&client)));
    print_report(&report);
    return VH_OK;
}

static const cli_option options[] = {
    {"only", CLI_LIST, &patterns, "PATTERN", "Only keys that match, such as 'encoder/*'"},
    {"rename", CLI_LIST, &renames, "OLD=NEW", "Change the prefix OLD of keys to NEW"},
    {"scope", CLI_TEXT, &given.scope, "SCOPE", "Name the variables SCOPE/KEY"},
    {"partitions", CLI_COUNT, &partitions, "N", "Cut each variable that has N rows into N slices"},
    {"replace", CLI_FLAG, &given.replace, NULL, "Replace variables of another type or shape"},
    {"strict", CLI_FLAG, &given.strict, NULL, "Refuse if any variable is missing or extra"},
    {"dry-run", CLI_FLAG, &given.dry_run, NULL, "Check and report, but change nothing"},
    {0},
};

const cli_command cli_restore = {
    .run = restore,
    .usage = "PATH",
    .min_arguments = 1,
    .max_arguments = 1,
    .details = "PATH is a bundle's prefix or any of its files, a .safetensors or .npz file, or a "
               "folder with one of those or a SavedModel. All of it is restored, or nothing.",
    .example = "varhold restore out/model --cluster 127.0.0.1:7070\n"
               "varhold restore gpt.safetensors --rename transformer.=body. --data store",
    .shared = CLI_STORE,
    .options = {options},
};
