#include "paramserver/report/metrics.h"

#include <string.h>

#define MAX_WORKERS 256

typedef struct {
    const char *key, *name, *help;
} metric;

static const metric server_metrics[] = {
    {"uptime_seconds", "uptime_seconds", "Time since the shard was loaded."},
    {"starts", "starts_total", "Times that a server has started on this shard."},
    {"clients", "clients", "Connected clients."},
    {"memory_bytes", "memory_bytes", "Resident memory of the process, without mapped files."},
    {"variable_count", "variables", "Variables and tables with a share on this shard."},
    {"variable_bytes", "stored_bytes", "Their shares in memory, with slots and published copies."},
    {"variable_limit_bytes", "stored_limit_bytes", "The most that those may hold."},
    {"table_index_bytes", "table_index_bytes", "The part of that which is indexes of tables."},
    {"table_cold_bytes", "table_cold_bytes", "Segments of tables that are only on disk."},
    {"table_read_bytes", "table_read_bytes_total", "Bytes of those read back."},
    {"unconfirmed_bytes", "unconfirmed_bytes", "Writes that are applied and not yet on disk."},
    {"disk_bytes", "disk_bytes", "Space that the shard takes on disk."},
    {"disk_free_bytes", "disk_free_bytes", "Space left on its filesystem."},
    {0},
};

static const metric total_metrics[] = {
    {"cpu_seconds", "cpu_seconds_total", "CPU time of the process."},
    {"reads", "reads_total", "Requests that read."},
    {"writes", "writes_total", "Requests that wrote."},
    {"failed_commits", "failed_commits_total", "Attempts to commit that failed."},
    {"received_messages", "received_messages_total", "Messages from clients."},
    {"received_bytes", "received_bytes_total", "Their bytes."},
    {"sent_messages", "sent_messages_total", "Messages to clients."},
    {"sent_bytes", "sent_bytes_total", "Their bytes."},
    {0},
};

static const metric variable_metrics[] = {
    {"bytes", "variable_bytes", "Size of one of the largest or hottest variables."},
    {"rows", "variable_rows", "Its rows, if it is a table."},
    {"reads", "variable_reads_total", "Its reads."},
    {"writes", "variable_writes_total", "Its writes."},
    {0},
};

static const metric worker_metrics[] = {
    {"step", "worker_step", "A worker's last step."},
    {"staleness", "worker_staleness", "Others' writes between its last read and write."},
    {"connected", "worker_connected", "Whether it is connected."},
    {0},
};

/* A label's name, and the key of its value. Prometheus keeps the label "job" for itself. */
static const char *const variable_labels[] = {"variable", "name", NULL};
static const char *const worker_labels[] = {"group", "job", "rank", "rank", NULL};

static const char *const wait_kinds[] = {"disk",  "lock",    "cut", "writes",
                                         "round", "publish", "stop"};

static void add_head(GString *out, const char *name, const char *type, const char *help)
{
    if (!type)
        type = g_str_has_suffix(name, "_total") ? "counter" : "gauge";
    g_string_append_printf(out, "# HELP varhold_%s %s\n# TYPE varhold_%s %s\n", name, help, name,
                           type);
}

static void add_number(GString *out, double number)
{
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    g_string_append(out, g_ascii_formatd(text, sizeof text, "%.15g", number));
}

static void add_label_value(GString *out, const json_t *value)
{
    if (!json_is_string(value))
        add_number(out, json_number_value(value));
    for (const char *c = json_string_value(value); c && *c; c++) {
        if (strchr("\\\"\n", *c))
            g_string_append_c(out, '\\');
        g_string_append_c(out, *c == '\n' ? 'n' : *c);
    }
}

/* `labels` may be NULL. Their values are in `item`. */
static void add_sample(GString *out, const char *name, const char *const *labels,
                       const json_t *item, double value)
{
    g_string_append_printf(out, "varhold_%s", name);
    for (const char *const *label = labels; label && *label; label += 2) {
        g_string_append_printf(out, "%c%s=\"", label == labels ? '{' : ',', label[0]);
        add_label_value(out, json_object_get(item, label[1]));
        g_string_append(out, label[2] ? "\"" : "\"}");
    }
    g_string_append_c(out, ' ');
    add_number(out, value);
    g_string_append_c(out, '\n');
}

static void add_labelled(GString *out, const char *name, const char *label, const char *text,
                         double value)
{
    g_autoptr(json_t) item = json_pack("{ss}", label, text);
    add_sample(out, name, (const char *const[]){label, label, NULL}, item, value);
}

static double number_at(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_true(value) ? 1 : json_number_value(value);
}

static void add_single(GString *out, const char *name, const char *help, double value)
{
    add_head(out, name, NULL, help);
    add_sample(out, name, NULL, NULL, value);
}

static void add_singles(GString *out, const metric *metrics, const json_t *object)
{
    for (const metric *m = metrics; m->key; m++)
        add_single(out, m->name, m->help, number_at(object, m->key));
}

static void add_list(GString *out, const metric *metrics, const char *const *labels,
                     const json_t *items, size_t most)
{
    for (const metric *m = metrics; m->key; m++) {
        add_head(out, m->name, NULL, m->help);
        for (size_t i = 0; i < MIN(json_array_size(items), most); i++) {
            const json_t *item = json_array_get(items, i);
            if (json_object_get(item, m->key))
                add_sample(out, m->name, labels, item, number_at(item, m->key));
        }
    }
}

static void add_commits(GString *out, const json_t *times, double count)
{
    add_head(out, "commit_seconds", "histogram", "Time from a commit's start until it is on disk.");
    size_t i;
    const json_t *bucket;
    json_array_foreach (json_object_get(times, "buckets"), i, bucket) {
        g_autoptr(GString) bound = g_string_new(NULL);
        add_number(bound, json_number_value(json_array_get(bucket, 0)));
        add_labelled(out, "commit_seconds_bucket", "le", bound->str,
                     json_number_value(json_array_get(bucket, 1)));
    }
    add_labelled(out, "commit_seconds_bucket", "le", "+Inf", count);
    add_sample(out, "commit_seconds_sum", NULL, NULL, number_at(times, "sum"));
    add_sample(out, "commit_seconds_count", NULL, NULL, count);
}

static void add_waits(GString *out, const json_t *waits)
{
    add_head(out, "waiting_clients", NULL, "Clients that wait, by what for.");
    for (size_t kind = 0; kind < G_N_ELEMENTS(wait_kinds); kind++) {
        size_t i, count = 0;
        const json_t *wait;
        json_array_foreach (waits, i, wait)
            count += strcmp(json_string_value(json_object_get(wait, "for")), wait_kinds[kind]) == 0;
        add_labelled(out, "waiting_clients", "for", wait_kinds[kind], (double)count);
    }
}

char *vh_metrics_text(const json_t *report)
{
    GString *out = g_string_new(NULL);
    add_head(out, "build_info", NULL, "The server's version.");
    add_labelled(out, "build_info", "version", vh_version(), 1);
    add_single(out, "ready", "Whether the shard is loaded and served.", report != NULL);
    if (report) {
        const json_t *totals = json_object_get(report, "totals");
        add_single(out, "disk_failing", "Whether the last attempt to commit failed.",
                   json_is_string(json_object_get(report, "trouble")));
        add_singles(out, server_metrics, report);
        add_singles(out, total_metrics, totals);
        add_commits(out, json_object_get(report, "commit_seconds"), number_at(totals, "commits"));
        add_waits(out, json_object_get(report, "waits"));
        add_list(out, variable_metrics, variable_labels, json_object_get(report, "variables"),
                 SIZE_MAX);
        add_list(out, worker_metrics, worker_labels, json_object_get(report, "workers"),
                 MAX_WORKERS);
    }
    return g_string_free(out, FALSE);
}
