/* Joins the engine to its sockets, disk and clock. */
#include "varhold/server.h"

#include <sodium.h>
#include <stdatomic.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/options.h"
#include "common/transport/transport.h"
#include "paramserver/engine/engine.h"
#include "paramserver/storage/committer.h"
#include "paramserver/storage/directory.h"

struct vh_server {
    vh_listener *listener;
    vh_directory *directory;
    vh_db *db;
    vh_engine *engine;
    vh_committer *committer;
    atomic_bool asked_to_stop;
};

static void send_message(void *server, uint64_t peer, const vh_message *message)
{
    vh_listener_send(((vh_server *)server)->listener, peer, message);
}

static void wake(void *server)
{
    vh_listener_wake(((vh_server *)server)->listener);
}

static vh_status load_shard(vh_server *server, const char *dir)
{
    size_t memory_bytes = (size_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    server->engine = vh_engine_new(&(vh_engine_config){send_message, server, memory_bytes});
    VH_TRY(vh_db_open(dir, &server->db));
    VH_TRY(vh_db_load(server->db, vh_engine_load, server->engine));
    if (vh_engine_is_fresh(server->engine) && vh_directory_is_marked(server->directory))
        return vh_fail(VH_CORRUPT, "the data file has been emptied");

    uint64_t store_id;
    randombytes_buf(&store_id, sizeof store_id);
    vh_engine_start(server->engine, store_id, vh_now());
    VH_TRY(vh_db_commit(server->db, vh_engine_tick(server->engine, vh_now())));
    vh_engine_committed(server->engine, VH_OK, vh_now());
    return vh_directory_mark(server->directory);
}

static vh_status server_init(vh_server *server, const char *dir, const vh_server_options *given)
{
    vh_server_options options;
    VH_TRY(vh_options_read(given, &options, sizeof options));
    /* The port first, so that a port in use leaves no new store behind. */
    VH_TRY(vh_listener_open(options.listen ? options.listen : "127.0.0.1:7070", options.key_file,
                            &server->listener));
    VH_TRY(vh_directory_open(dir, &server->directory));
    VH_TRY(vh_context(load_shard(server, dir), "the shard in '%s'", dir));
    server->committer = vh_committer_new(server->db, wake, server);
    return VH_OK;
}

vh_status vh_server_open(const char *dir, const vh_server_options *options, vh_server **out)
{
    VH_REQUIRE(out);
    *out = NULL;
    VH_REQUIRE(dir && *dir);
    *out = g_new0(vh_server, 1);
    vh_status status = server_init(*out, dir, options);
    if (status != VH_OK)
        g_clear_pointer(out, vh_server_free);
    return status;
}

const char *vh_server_address(const vh_server *server)
{
    return vh_listener_address(server->listener);
}

vh_status vh_server_run(vh_server *server)
{
    VH_REQUIRE(server);
    vh_engine *engine = server->engine;
    for (vh_status status;;) {
        if (atomic_load(&server->asked_to_stop))
            vh_engine_stop(engine);
        if (vh_committer_take_result(server->committer, &status))
            vh_engine_committed(engine, status, vh_now());
        const vh_commit *commit = vh_engine_tick(engine, vh_now());
        if (commit)
            vh_committer_start(server->committer, commit);
        if (vh_engine_has_ended(engine, &status))
            return status;

        double seconds = vh_engine_next_due(engine) - vh_now();
        vh_event event = vh_listener_wait(server->listener, MAX(seconds, 0));
        if (event.kind == VH_EVENT_MESSAGE)
            vh_engine_receive(engine, event.peer, event.message, vh_now());
        else if (event.kind == VH_EVENT_DOWN)
            vh_engine_disconnected(engine, event.peer, vh_now());
    }
}

void vh_server_stop(vh_server *server)
{
    atomic_store(&server->asked_to_stop, true);
    wake(server);
}

void vh_server_free(vh_server *server)
{
    if (!server)
        return;
    vh_committer_free(server->committer);
    vh_db_free(server->db);
    vh_directory_free(server->directory);
    vh_listener_free(server->listener);
    vh_engine_free(server->engine);
    g_free(server);
}
