#include "cli/status/view.h"

#include <stdio.h>
#include <string.h>

#define SHOWN_VARIABLES 5
#define SHOWN_ROWS 40

static double number_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static void add_size(cli_table *table, double bytes)
{
    g_autofree char *text = cli_size_text((uint64_t)bytes);
    cli_table_add(table, "%s", text);
}

static void add_rate(cli_table *table, double rate)
{
    cli_table_add(table, "%.*f", rate > 0 && rate < 10, rate);
}

static void add_blanks(cli_table *table, int count)
{
    for (int i = 0; i < count; i++)
        cli_table_add(table, "%s", "");
}

static void print_titled(cli_table *table, size_t rows)
{
    if (rows > 0)
        putchar('\n');
    cli_table_print(table);
    if (rows > SHOWN_ROWS)
        printf("and %zu more; see --json\n", rows - SHOWN_ROWS);
}

static const char *state_of(const json_t *server)
{
    return *text_at(server, "error") ? "DOWN" : *text_at(server, "trouble") ? "FAILING" : "up";
}

static void print_stores(const json_t *servers)
{
    cli_table *table = cli_table_new("SERVER,STATE,>CLIENTS,>MEMORY,>VARIABLES,>DISK,>FREE,>CPU");
    size_t i;
    const json_t *server;
    json_array_foreach (servers, i, server) {
        cli_table_add(table, "%s", text_at(server, "address"));
        cli_table_add(table, "%s", state_of(server));
        if (*text_at(server, "error")) {
            add_blanks(table, 6);
            continue;
        }
        cli_table_add(table, "%.0f", number_at(server, "clients"));
        add_size(table, number_at(server, "memory_bytes"));
        add_size(table, number_at(server, "variable_bytes"));
        add_size(table, number_at(server, "disk_bytes"));
        add_size(table, number_at(server, "disk_free_bytes"));
        cli_table_add(table, "%.0f%%",
                      100 * number_at(json_object_get(server, "rates"), "cpu_seconds"));
    }
    cli_table_print(table);
    json_array_foreach (servers, i, server) {
        g_autofree char *line =
            g_strconcat(text_at(server, "address"), ": ", text_at(server, "error"),
                        text_at(server, "trouble"), NULL);
        g_autofree char *printable = cli_printable(line);
        if (strcmp(state_of(server), "up") != 0)
            puts(printable);
    }
}

static void print_traffic(const json_t *servers)
{
    cli_table *table =
        cli_table_new("SERVER,>READS/S,>WRITES/S,>IN/S,>OUT/S,>COMMIT MS,>P99,>UNCONFIRMED");
    size_t i, rows = 0;
    const json_t *server;
    json_array_foreach (servers, i, server) {
        const json_t *rates = json_object_get(server, "rates");
        const json_t *commits = json_object_get(server, "commit_seconds");
        if (!rates)
            continue;
        rows = 1;
        cli_table_add(table, "%s", text_at(server, "address"));
        add_rate(table, number_at(rates, "reads"));
        add_rate(table, number_at(rates, "writes"));
        add_size(table, number_at(rates, "received_bytes"));
        add_size(table, number_at(rates, "sent_bytes"));
        cli_table_add(table, "%.1f", 1e3 * number_at(commits, "median"));
        cli_table_add(table, "%.1f", 1e3 * number_at(commits, "p99"));
        add_size(table, number_at(server, "unconfirmed_bytes"));
    }
    print_titled(table, rows);
}

static void print_workers(const json_t *workers)
{
    cli_table *table = cli_table_new("JOB,MODE,>RANK,>STEP,>STEPS/S,>BEHIND,>STALENESS,CLIENT");
    for (size_t i = 0; i < MIN(json_array_size(workers), SHOWN_ROWS); i++) {
        const json_t *worker = json_array_get(workers, i);
        cli_table_add(table, "%s", text_at(worker, "job"));
        cli_table_add(table, "%s", text_at(worker, "mode"));
        cli_table_add(table, "%.0f", number_at(worker, "rank"));
        cli_table_add(table, "%.0f", number_at(worker, "step"));
        add_rate(table, number_at(worker, "step_rate"));
        cli_table_add(table, "%.0f", number_at(worker, "behind"));
        cli_table_add(table, "%.0f", number_at(worker, "staleness"));
        bool connected = json_is_true(json_object_get(worker, "connected"));
        cli_table_add(table, "%s", connected ? text_at(worker, "client") : "absent");
    }
    print_titled(table, json_array_size(workers));
}

static double heat_of(const json_t *variable)
{
    return number_at(variable, "read_rate") + number_at(variable, "write_rate");
}

static int by_heat(const void *first, const void *second)
{
    double a = heat_of(*(json_t *const *)first), b = heat_of(*(json_t *const *)second);
    return (a < b) - (a > b);
}

/* They come largest first, and the sort keeps that order among equals. */
static void print_variables(const json_t *variables, bool hottest)
{
    g_autoptr(GPtrArray) ranked = g_ptr_array_new();
    for (size_t i = 0; i < json_array_size(variables); i++) {
        if (!hottest || heat_of(json_array_get(variables, i)) > 0)
            g_ptr_array_add(ranked, json_array_get(variables, i));
    }
    if (hottest)
        g_ptr_array_sort(ranked, by_heat);
    cli_table *table = cli_table_new(hottest ? "HOTTEST,>SIZE,>READS/S,>WRITES/S,"
                                             : "LARGEST,>SIZE,>READS/S,>WRITES/S,");
    size_t rows = MIN(ranked->len, SHOWN_VARIABLES);
    for (size_t i = 0; i < rows; i++) {
        const json_t *variable = ranked->pdata[i];
        cli_table_add(table, "%s", text_at(variable, "name"));
        add_size(table, number_at(variable, "bytes"));
        add_rate(table, number_at(variable, "read_rate"));
        add_rate(table, number_at(variable, "write_rate"));
        if (json_object_get(variable, "rows"))
            cli_table_add(table, "table of %.0f rows", number_at(variable, "rows"));
        else
            add_blanks(table, 1);
    }
    print_titled(table, rows);
}

/* "HOST/PID", with its rank if it is a worker. */
static void add_client(cli_table *table, const char *client, const json_t *workers)
{
    size_t i;
    const json_t *worker;
    json_array_foreach (workers, i, worker) {
        if (*client && strcmp(text_at(worker, "client"), client) == 0) {
            cli_table_add(table, "%s (rank %.0f)", client, number_at(worker, "rank"));
            return;
        }
    }
    cli_table_add(table, "%s", client);
}

static void print_waits(const json_t *waits, const json_t *workers)
{
    cli_table *table = cli_table_new("CLIENT,WAITS FOR,OF,HELD UP BY,>SECONDS,SERVER");
    for (size_t i = 0; i < MIN(json_array_size(waits), SHOWN_ROWS); i++) {
        const json_t *wait = json_array_get(waits, i);
        add_client(table, text_at(wait, "client"), workers);
        cli_table_add(table, "%s", text_at(wait, "for"));
        cli_table_add(table, "%s", text_at(wait, "subject"));
        add_client(table, text_at(wait, "holder"), workers);
        cli_table_add(table, "%.3f", number_at(wait, "seconds"));
        cli_table_add(table, "%s", text_at(wait, "server"));
    }
    print_titled(table, json_array_size(waits));
}

void cli_print_status(const json_t *status)
{
    const json_t *workers = json_object_get(status, "workers");
    print_stores(json_object_get(status, "servers"));
    print_traffic(json_object_get(status, "servers"));
    print_workers(workers);
    print_variables(json_object_get(status, "variables"), false);
    print_variables(json_object_get(status, "variables"), true);
    print_waits(json_object_get(status, "waits"), workers);
}
