#include "cli/cli.h"
#include "varhold/cluster.h"

#define PATIENT_SECONDS 1800

static bool is_set(const char *variable)
{
    const char *value = g_getenv(variable);
    return value && *value;
}

/* A mistyped --data must not look like an empty store. */
static vh_status check_store_exists(const char *dir)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GDir) entries = g_dir_open(dir, 0, &error);
    if (entries ? !g_dir_read_name(entries) : error->code == G_FILE_ERROR_NOENT)
        return vh_fail(VH_NOT_FOUND, "there is no store in '%s'", dir);
    return VH_OK;
}

vh_status cli_connect(unsigned flags, vh_client **out)
{
    *out = NULL;
    vh_client_options options = {
        .size = sizeof options,
        .timeout = cli.timeout,
        .key_file = cli.key_file,
        .interrupted = cli_interrupted,
        .bfloat16 = flags & CLI_BFLOAT16,
    };
    cli_catch_signals();
    if (cli.cluster && cli.data)
        return vh_fail(VH_INVALID_ARGUMENT, "give --cluster or --data, not both");
    if (cli.data) {
        if (!(flags & CLI_CREATE))
            VH_TRY(check_store_exists(cli.data));
        return vh_client_open(cli.data, &options, out);
    }
    if (cli.cluster || is_set("VARHOLD_CLUSTER") || is_set("TF_CONFIG")) {
        VH_TRY(vh_client_connect(cli.cluster, &options, out));
        /* Only now, so that a mistyped address is reported in the usual time. */
        if (cli.timeout == 0 && (flags & CLI_PATIENT))
            vh_client_set_timeout(*out, PATIENT_SECONDS);
        return VH_OK;
    }
    if (flags & CLI_TEMPORARY)
        return vh_client_open(NULL, &options, out);
    return vh_fail(VH_INVALID_ARGUMENT,
                   "no store is named: give --cluster HOST:PORT or --data DIR, or set "
                   "VARHOLD_CLUSTER");
}

char **cli_workers(void)
{
    g_autoptr(GStrvBuilder) workers = g_strv_builder_new();
    /* Not the environment's: TF_CONFIG's workers are the training processes themselves. */
    vh_cluster cluster;
    if (cli.cluster && vh_cluster_parse(cli.cluster, &cluster) == VH_OK) {
        g_strv_builder_addv(workers, (const char **)cluster.workers);
        vh_cluster_clear(&cluster);
    }
    for (size_t i = 0; i < cli.workers.count; i++) {
        g_auto(GStrv) parts = g_strsplit_set(cli.workers.items[i], ", ", -1);
        for (char **part = parts; *part; part++)
            if (**part)
                g_strv_builder_add(workers, *part);
    }
    return g_strv_builder_end(workers);
}
