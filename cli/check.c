#include "varhold/check.h"

#include "cli/commands.h"

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_check_report, vh_check_report_clear)

static const char *salvage;

static vh_status check_store(vh_check_report *report)
{
    if (cli.data && !cli.cluster)
        return vh_store_check(cli.data, salvage, report);
    if (salvage)
        return vh_fail(VH_INVALID_ARGUMENT, "--salvage needs --data, with the servers stopped");
    g_autoptr(vh_client) client = NULL;
    VH_TRY(cli_connect(0, &client));
    return vh_client_check(client, report);
}

static json_t *json_lines(char **lines)
{
    json_t *array = json_array();
    for (; *lines; lines++)
        json_array_append_new(array, cli_json_text(*lines));
    return array;
}

static void print_lines(const char *label, char **lines)
{
    for (; *lines; lines++) {
        g_autofree char *line = cli_printable(*lines);
        printf("%s%s\n", label, line);
    }
}

static void print_report(const vh_check_report *report)
{
    print_lines("", report->faults);
    print_lines("affected variable: ", report->variables);
    print_lines("affected topic: ", report->topics);
    print_lines("affected job: ", report->jobs);
    printf("%zu variable%s whole\n", report->whole_variables,
           report->whole_variables == 1 ? " is" : "s are");
    if (salvage)
        print_lines("what is whole was copied to ", (char *[]){(char *)salvage, NULL});
}

static vh_status check(const cli_list *)
{
    g_auto(vh_check_report) report = {0};
    VH_TRY(check_store(&report));
    if (cli.json)
        cli_print_json(json_pack(
            "{sb so so so so sI}", "whole", !*report.faults, "faults", json_lines(report.faults),
            "variables", json_lines(report.variables), "topics", json_lines(report.topics), "jobs",
            json_lines(report.jobs), "whole_variables", (json_int_t)report.whole_variables));
    else
        print_report(&report);
    fflush(stdout);
    if (!*report.faults || salvage)
        return VH_OK;
    return vh_fail(VH_CORRUPT, "the store is damaged; %s",
                   cli.data ? "--salvage DIR copies what is whole"
                            : "delete the affected variables with `varhold rm`");
}

static const cli_option options[] = {
    {"salvage", CLI_TEXT, &salvage, "DIR", "Copy all that is whole into a new store there"},
    {0},
};

const cli_command cli_check = {
    .run = check,
    .details = "With --data, reads every record of a store or shard that no server is using, and "
               "changes nothing in it. With running servers, looks for missing slices and slots. "
               "Fails if it finds damage, unless it salvages.",
    .example = "varhold check --data store\n"
               "varhold check --data store --salvage rescued",
    .shared = CLI_STORE,
    .options = {options},
};
