/* A client with its own servers, on threads of this process. */
#include <glib/gstdio.h>

#include "common/options.h"
#include "varhold/log.h"
#include "varhold/server.h"
#include "worker/client/link/state.h"

typedef struct {
    vh_server *server;
    GThread *thread;
} shard;

typedef struct {
    char *temporary; /* A directory to remove. */
    char **dirs, **addresses;
    shard *shards;
    size_t count;
} embedded_store;

static void remove_temporary(const char *path)
{
    g_autoptr(GDir) dir = g_dir_open(path, 0, NULL);
    for (const char *name; dir && (name = g_dir_read_name(dir));) {
        g_autofree char *file = g_build_filename(path, name, NULL);
        g_remove(file);
    }
    g_rmdir(path);
}

static void end_store(void *context)
{
    embedded_store *store = context;
    for (size_t i = 0; i < store->count; i++) {
        if (store->shards[i].thread) {
            vh_server_stop(store->shards[i].server);
            g_thread_join(store->shards[i].thread);
        }
        vh_server_free(store->shards[i].server);
    }
    if (store->temporary)
        remove_temporary(store->temporary);
    g_free(store->temporary);
    vh_store_shards_free(store->dirs);
    g_strfreev(store->addresses);
    g_free(store->shards);
    g_free(store);
}

static void *serve(void *server)
{
    /* The client learns only that the server is silent, so the cause has to be told here. */
    if (vh_server_run(server) != VH_OK)
        vh_log(VH_LOG_ERROR, NULL, "%s", vh_last_error());
    return NULL;
}

static vh_status start_store(embedded_store *store, const char *dir, size_t memory)
{
    g_autoptr(GError) error = NULL;
    if (!dir && !(dir = store->temporary = g_dir_make_tmp("varhold-XXXXXX", &error)))
        return vh_fail(VH_IO, "%s", error->message);
    VH_TRY(vh_store_shards(dir, 0, &store->dirs));
    store->count = g_strv_length(store->dirs);
    store->addresses = g_new0(char *, store->count + 1);
    store->shards = g_new0(shard, store->count);
    for (size_t i = 0; i < store->count; i++) {
        g_autofree char *unique = g_uuid_string_random();
        store->addresses[i] = g_strconcat("inproc://varhold-", unique, NULL);
        vh_server_options options = {sizeof options, store->addresses[i],
                                     .memory = memory ? memory : vh_default_memory(store->count)};
        VH_TRY(vh_server_open(store->dirs[i], &options, &store->shards[i].server));
        store->shards[i].thread = g_thread_new("varhold-server", serve, store->shards[i].server);
    }
    return VH_OK;
}

static vh_status connect_to_store(embedded_store *store, const char *dir,
                                  const vh_client_options *options, vh_client **out)
{
    vh_network network;
    vh_client_options known;
    VH_TRY(vh_options_read(options, &known, sizeof known));
    VH_TRY(start_store(store, dir, known.memory));
    VH_TRY(vh_network_dial((const char *const *)store->addresses, NULL, NULL, &network));
    return vh_client_start(network, (const char *const *)store->dirs, options, out);
}

vh_status vh_client_open(const char *dir, const vh_client_options *options, vh_client **out)
{
    VH_REQUIRE(out);
    *out = NULL;
    embedded_store *store = g_new0(embedded_store, 1);
    vh_status status = connect_to_store(store, dir, options, out);
    if (status != VH_OK) {
        end_store(store);
        return status;
    }
    (*out)->embedded = store;
    (*out)->end_embedded = end_store;
    return VH_OK;
}
