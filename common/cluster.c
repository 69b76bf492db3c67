#include "common/cluster.h"

#include <errno.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "common/formats/input.h"
#include "common/transport/address.h"

#define MAX_FILE_BYTES (4 << 20)

/* In one spelling, so that two mentions of a server compare equal. */
static vh_status add_address(GPtrArray *list, const char *text)
{
    g_autofree char *trimmed = g_strstrip(g_strdup(text));
    if (vh_address_is_inproc(trimmed)) {
        g_ptr_array_add(list, g_steal_pointer(&trimmed));
        return VH_OK;
    }
    vh_address address;
    VH_TRY(vh_address_parse(trimmed, false, &address));
    g_ptr_array_add(list, vh_address_format(&address));
    return VH_OK;
}

static vh_status read_list(const char *text, GPtrArray *servers)
{
    g_auto(GStrv) parts = g_strsplit_set(text, ", \t\r\n", -1);
    for (char **part = parts; *part; part++)
        if (**part)
            VH_TRY(add_address(servers, *part));
    return VH_OK;
}

static json_t *member(json_t *object, const char *name)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (object, key, value) {
        if (g_ascii_strcasecmp(key, name) == 0)
            return value;
    }
    return NULL;
}

/* A job is a list of addresses, or an object that has them under "0", "1" and so on. */
static vh_status read_job(json_t *jobs, const char *name, GPtrArray *list)
{
    json_t *job = member(jobs, name);
    if (job && !json_is_array(job) && !json_is_object(job))
        return vh_fail(VH_INVALID_ARGUMENT, "\"%s\" is not a list of addresses", name);
    for (size_t i = 0; i < json_array_size(job) + json_object_size(job); i++) {
        g_autofree char *index = g_strdup_printf("%zu", i);
        json_t *task = json_is_array(job) ? json_array_get(job, i) : json_object_get(job, index);
        if (!json_is_string(task))
            return vh_fail(VH_INVALID_ARGUMENT, "task %zu of \"%s\" has no address", i, name);
        VH_TRY(add_address(list, json_string_value(task)));
    }
    return VH_OK;
}

static vh_status load_json(const char *text, json_t **out)
{
    json_error_t error;
    *out = json_loads(text, JSON_REJECT_DUPLICATES, &error);
    if (!*out)
        return vh_fail(VH_INVALID_ARGUMENT, "bad JSON on line %d: %s", error.line, error.text);
    return VH_OK;
}

static vh_status read_json(const char *text, GPtrArray *servers, GPtrArray *workers)
{
    json_auto_t *root = NULL;
    VH_TRY(load_json(text, &root));
    json_t *jobs = member(root, "cluster") ? member(root, "cluster") : root;
    VH_TRY(read_job(jobs, "ps", servers));
    if (servers->len == 0)
        return vh_fail(VH_INVALID_ARGUMENT, "it lists no server under \"cluster\" and \"ps\"");
    return read_job(jobs, "worker", workers);
}

static vh_status read_file(const char *path, GPtrArray *servers, GPtrArray *workers)
{
    FILE *file = fopen(path, "re");
    if (!file && errno == ENOENT)
        return vh_fail(VH_NOT_FOUND, "there is no such file, and it is not HOST:PORT either");
    if (!file)
        return vh_fail(VH_IO, "%s", g_strerror(errno));
    g_autofree char *text = g_malloc0(MAX_FILE_BYTES + 2);
    size_t size = fread(text, 1, MAX_FILE_BYTES + 1, file);
    int error = ferror(file) ? errno : 0;
    fclose(file);
    if (error)
        return vh_fail(VH_IO, "%s", g_strerror(error));
    if (size > MAX_FILE_BYTES)
        return vh_fail(VH_LIMIT, "it is larger than %d MiB", MAX_FILE_BYTES >> 20);
    g_auto(vh_span) decoded = {NULL, text, size};
    VH_TRY(vh_input_decode_text(&decoded));
    if (!g_utf8_validate_len(decoded.data, decoded.size, NULL))
        return vh_fail(VH_INVALID_ARGUMENT, "it is not UTF-8 text");
    return read_json(decoded.data, servers, workers);
}

static bool is_json(const char *text)
{
    return text[strspn(text, " \t\r\n")] == '{';
}

static vh_status read_any(const char *text, GPtrArray *servers, GPtrArray *workers, char **file)
{
    if (is_json(text))
        return read_json(text, servers, workers);
    if (*text && (!strchr(text, ':') || g_file_test(text, G_FILE_TEST_EXISTS))) {
        if (g_file_test(text, G_FILE_TEST_IS_REGULAR))
            *file = g_canonicalize_filename(text, NULL);
        return vh_context(read_file(text, servers, workers), "cluster '%s'", text);
    }
    return read_list(text, servers);
}

static vh_status read_environment(GPtrArray *servers, GPtrArray *workers, char **file)
{
    static const char *const names[] = {"VARHOLD_CLUSTER", "TF_CONFIG"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        const char *text = g_getenv(names[i]);
        if (text && *text)
            return vh_context(read_any(text, servers, workers, file), "%s", names[i]);
    }
    return vh_fail(VH_NOT_FOUND, "no cluster is named, and neither VARHOLD_CLUSTER nor TF_CONFIG "
                                 "is set");
}

static vh_status check_servers(const GPtrArray *servers)
{
    if (servers->len == 0)
        return vh_fail(VH_INVALID_ARGUMENT, "the cluster lists no server");
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < servers->len; i++)
        if (!g_hash_table_add(seen, g_ascii_strdown(servers->pdata[i], -1)))
            return vh_fail(VH_INVALID_ARGUMENT, "the cluster lists %s twice",
                           (char *)servers->pdata[i]);
    return VH_OK;
}

static char **take_list(GPtrArray *list)
{
    g_ptr_array_add(list, NULL);
    return (char **)g_ptr_array_steal(list, NULL);
}

vh_status vh_cluster_parse(const char *text, vh_cluster *out)
{
    VH_REQUIRE(out);
    *out = (vh_cluster){0};
    g_autoptr(GPtrArray) servers = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) workers = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *file = NULL;
    VH_TRY(text ? read_any(text, servers, workers, &file)
                : read_environment(servers, workers, &file));
    VH_TRY(check_servers(servers));
    *out = (vh_cluster){take_list(servers), take_list(workers), g_steal_pointer(&file)};
    return VH_OK;
}

void vh_cluster_clear(vh_cluster *cluster)
{
    g_clear_pointer(&cluster->servers, g_strfreev);
    g_clear_pointer(&cluster->workers, g_strfreev);
    g_clear_pointer(&cluster->file, g_free);
}

vh_status vh_cluster_listen_address(const char *address, char *out, size_t size)
{
    VH_REQUIRE(address && out);
    vh_address parsed;
    VH_TRY(vh_address_parse(address, false, &parsed));
    /* By its spelling: Debian resolves a machine's own name to loopback too. */
    const char *host = parsed.host;
    bool loopback = g_ascii_strcasecmp(host, "localhost") == 0 || strcmp(host, "::1") == 0 ||
                    (g_str_has_prefix(host, "127.") && g_hostname_is_ip_address(host));
    if (!loopback)
        g_strlcpy(parsed.host, strchr(host, ':') ? "::" : "0.0.0.0", sizeof parsed.host);
    g_autofree char *text = vh_address_format(&parsed);
    VH_REQUIRE(g_strlcpy(out, text, size) < size);
    return VH_OK;
}

static vh_status read_task(json_t *jobs, json_t *task, vh_cluster_task *out)
{
    const char *type = json_string_value(member(task, "type"));
    json_t *number = member(task, "index");
    gint64 index = json_integer_value(number);
    bool spelled =
        json_is_string(number) && /* TensorFlow takes "1" for 1. */
        g_ascii_string_to_signed(json_string_value(number), 10, 0, INT_MAX, &index, NULL);
    if (!type || (number && !json_is_integer(number) && !spelled))
        return vh_fail(VH_INVALID_ARGUMENT, "\"task\" needs a \"type\" and a whole \"index\"");

    static const char *const types[] = {"chief", "master", "worker", "ps"};
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++) {
        g_autoptr(GPtrArray) job = g_ptr_array_new_with_free_func(g_free);
        VH_TRY(read_job(jobs, types[i], job));
        bool serves = strcmp(types[i], "ps") == 0;
        if (g_ascii_strcasecmp(type, types[i]) == 0 && index >= 0 && index < job->len) {
            out->role = serves ? VH_CLUSTER_SERVER : VH_CLUSTER_WORKER;
            out->index = (int)index + (serves ? 0 : out->workers);
            if (serves)
                VH_TRY(
                    vh_cluster_listen_address(job->pdata[index], out->listen, sizeof out->listen));
        }
        out->workers += serves ? 0 : (int)job->len;
    }
    if (out->role == VH_CLUSTER_NO_ROLE)
        return vh_fail(VH_INVALID_ARGUMENT,
                       "task %" G_GINT64_FORMAT
                       " of \"%s\" is no ps, chief or worker of its cluster",
                       index, type);
    return VH_OK;
}

vh_status vh_cluster_task_from_environment(vh_cluster_task *out)
{
    VH_REQUIRE(out);
    *out = (vh_cluster_task){0};
    const char *text = g_getenv("TF_CONFIG");
    if (!text || !is_json(text))
        return VH_OK;
    json_auto_t *root = NULL;
    VH_TRY(vh_context(load_json(text, &root), "TF_CONFIG"));
    json_t *task = member(root, "task");
    if (!task || json_is_null(task) || (json_is_object(task) && json_object_size(task) == 0))
        return VH_OK;
    return vh_context(read_task(member(root, "cluster"), task, out), "TF_CONFIG");
}

/* Leaves `*out` alone if the variable is not set. */
static vh_status read_number(const char *name, int lowest, int *out)
{
    const char *text = g_getenv(name);
    gint64 number = *out;
    if (text && !g_ascii_string_to_signed(text, 10, lowest, VH_MAX_WORKERS, &number, NULL))
        return vh_fail(VH_INVALID_ARGUMENT, "%s is '%s', not a number from %d to %d", name, text,
                       lowest, VH_MAX_WORKERS);
    *out = (int)number;
    return VH_OK;
}

vh_status vh_cluster_rank(int *rank, int *workers)
{
    VH_REQUIRE(rank && workers);
    /* Under `launch` or `join`, torchrun is the one that starts the workers. */
    bool torchrun = g_getenv("TORCHELASTIC_RUN_ID") && g_getenv("RANK");
    vh_cluster_task task = {0};
    if (!torchrun && !g_getenv("VARHOLD_RANK"))
        VH_TRY(vh_cluster_task_from_environment(&task));
    if (task.role == VH_CLUSTER_SERVER)
        return vh_fail(VH_INVALID_ARGUMENT, "TF_CONFIG makes this process a server, not a worker; "
                                            "`varhold join` runs either");
    *rank = task.index;
    *workers = MAX(task.workers, 1);
    VH_TRY(read_number(torchrun ? "RANK" : "VARHOLD_RANK", 0, rank));
    VH_TRY(read_number(torchrun ? "WORLD_SIZE" : "VARHOLD_WORKERS", 1, workers));
    if (*rank >= *workers)
        return vh_fail(VH_INVALID_ARGUMENT, "there is no rank %d among %d workers", *rank,
                       *workers);
    return VH_OK;
}
