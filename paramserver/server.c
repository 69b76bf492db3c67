/* Joins the engine to its sockets, disk and clock. */
#include "varhold/server.h"

#include <sodium.h>
#include <stdatomic.h>

#include "common/clock.h"
#include "common/options.h"
#include "common/transport/transport.h"
#include "paramserver/check/findings.h"
#include "paramserver/engine/engine.h"
#include "paramserver/memory.h"
#include "paramserver/report/exporter.h"
#include "paramserver/storage/committer.h"
#include "paramserver/storage/directory.h"
#include "varhold/log.h"

struct vh_server {
    vh_listener *listener;
    vh_directory *directory;
    vh_db *db;
    vh_engine *engine;
    vh_committer *committer;
    vh_reporter reporter;
    vh_exporter *exporter; /* NULL unless it serves metrics. */
    size_t memory_bytes;   /* The engine's share. */
    bool disk_fails;
    GArray *taken_back;
    atomic_bool asked_to_stop;
};

#define LOG(server, level, ...) \
    vh_log((level), VH_LOG_FIELDS("data", (server)->reporter.dir), __VA_ARGS__)

static void send_message(void *context, uint64_t peer, const vh_message *message)
{
    vh_server *server = context;
    vh_flow_count(&server->reporter.sent, message);
    vh_listener_send(server->listener, peer, message);
}

static char *report(void *server)
{
    g_autoptr(json_t) made = vh_report_new(&((vh_server *)server)->reporter);
    return json_dumps(made, JSON_COMPACT);
}

static void wake(void *server)
{
    vh_listener_wake(((vh_server *)server)->listener);
}

static size_t disk_room(void *server)
{
    return vh_db_room(((vh_server *)server)->db);
}

static vh_status load_shard(vh_server *server)
{
    VH_TRY(vh_db_open(server->reporter.dir, &server->db));
    server->engine = vh_engine_new(&(vh_engine_config){
        send_message, server, server->memory_bytes, .report = report, .room = disk_room,
        .taken_back = server->taken_back, .secret = vh_listener_admit_readers(server->listener),
        .disk = vh_db_disk(server->db)});
    server->reporter.engine = server->engine;
    VH_TRY(vh_db_load(server->db, vh_engine_load, server->engine));
    VH_TRY(vh_engine_finish_loading(server->engine));
    if (vh_engine_is_fresh(server->engine) && vh_directory_is_marked(server->directory))
        return vh_fail(VH_CORRUPT, "the data file has been emptied");

    uint64_t store_id;
    randombytes_buf(&store_id, sizeof store_id);
    vh_engine_start(server->engine, store_id, vh_now());
    VH_TRY(vh_db_commit(server->db, vh_engine_tick(server->engine, vh_now())));
    vh_engine_committed(server->engine, VH_OK, vh_now());
    return vh_directory_mark(server->directory);
}

static vh_status serve_metrics(vh_server *server, const char *address)
{
    VH_TRY(vh_exporter_open(address, wake, server, &server->exporter));
    LOG(server, VH_LOG_NOTICE, "metrics on http://%s/metrics",
        vh_exporter_address(server->exporter));
    return VH_OK;
}

static vh_status open_shard(vh_server *server)
{
    vh_status status = load_shard(server);
    if (status == VH_CORRUPT)
        vh_damage_explain(server->reporter.dir);
    if (status == VH_OK)
        server->committer = vh_committer_new(server->db, wake, server);
    return vh_context(status, "the shard in '%s'", server->reporter.dir);
}

/* Goes back to what the disk has, as after a crash. Clients replay the rest, which is refused. */
static vh_status reopen_shard(vh_server *server)
{
    LOG(server, VH_LOG_WARNING, "going back to the last commit");
    g_autoptr(GArray) earlier = server->taken_back;
    server->taken_back = vh_engine_unconfirmed(server->engine);
    g_clear_pointer(&server->committer, vh_committer_free);
    g_clear_pointer(&server->db, vh_db_free);
    g_clear_pointer(&server->engine, vh_engine_free);
    vh_exporter_set_serving(server->exporter, false); /* A long load is no hang. */
    VH_TRY(open_shard(server));
    vh_exporter_set_serving(server->exporter, true);
    return VH_OK;
}

static vh_status server_init(vh_server *server, const char *dir, const vh_server_options *given)
{
    vh_server_options options;
    VH_TRY(vh_options_read(given, &options, sizeof options));
    VH_TRY(vh_memory_for_engine(options.memory, &server->memory_bytes));
    /* The port first, so that a port in use leaves no new store behind. */
    VH_TRY(vh_listener_open(options.listen ? options.listen : "127.0.0.1:7070", options.key_file,
                            &server->listener));
    if (options.metrics)
        VH_TRY(serve_metrics(server, options.metrics));
    VH_TRY(vh_directory_open(dir, &server->directory));
    double start = vh_now();
    LOG(server, VH_LOG_INFO, "loading the shard");
    VH_TRY(open_shard(server));
    LOG(server, VH_LOG_INFO, "loaded and checked it in %.3f s", vh_now() - start);
    return VH_OK;
}

vh_status vh_server_open(const char *dir, const vh_server_options *options, vh_server **out)
{
    VH_REQUIRE(out);
    *out = NULL;
    VH_REQUIRE(dir && *dir);
    *out = g_new0(vh_server, 1);
    (*out)->reporter = (vh_reporter){.dir = g_strdup(dir), .ranking = vh_ranking_new()};
    vh_status status = server_init(*out, dir, options);
    if (status != VH_OK)
        g_clear_pointer(out, vh_server_free);
    return status;
}

const char *vh_server_address(const vh_server *server)
{
    return vh_listener_address(server->listener);
}

const char *vh_server_metrics_address(const vh_server *server)
{
    return server->exporter ? vh_exporter_address(server->exporter) : NULL;
}

/* A failed commit is tried again and again, so only the first failure is logged. */
static void end_commit(vh_server *server, vh_status status)
{
    if (status != VH_OK && !server->disk_fails)
        LOG(server, VH_LOG_WARNING, "cannot commit, so new writes are refused: %s",
            vh_last_error());
    else if (status == VH_OK)
        LOG(server, server->disk_fails ? VH_LOG_NOTICE : VH_LOG_DEBUG, "%s",
            server->disk_fails ? "commits succeed again" : "committed");
    server->disk_fails = status != VH_OK;
    vh_engine_committed(server->engine, status, vh_now());
}

static void take_event(vh_server *server, vh_event event)
{
    if (event.kind == VH_EVENT_MESSAGE) {
        vh_flow_count(&server->reporter.received, &event.message);
        vh_engine_receive(server->engine, event.peer, event.message, vh_now());
    } else if (event.kind == VH_EVENT_DOWN) {
        LOG(server, VH_LOG_DEBUG, "connection %" G_GUINT64_FORMAT " ended", event.peer);
        vh_engine_disconnected(server->engine, event.peer, vh_now());
    }
}

static vh_status serve(vh_server *server)
{
    for (vh_status status;;) {
        vh_engine *engine = server->engine;
        if (atomic_load(&server->asked_to_stop))
            vh_engine_stop(engine);
        if (vh_committer_take_result(server->committer, &status)) {
            end_commit(server, status);
            if (vh_db_must_reopen(server->db) && !vh_engine_has_ended(engine, &status)) {
                VH_TRY(reopen_shard(server));
                continue;
            }
        }
        const vh_commit *commit = vh_engine_tick(engine, vh_now());
        if (commit)
            vh_committer_start(server->committer, commit);
        if (vh_engine_has_ended(engine, &status))
            return status;
        vh_exporter_attend(server->exporter, &server->reporter);

        double seconds = vh_engine_next_due(engine) - vh_now();
        take_event(server, vh_listener_wait(server->listener, MAX(seconds, 0)));
    }
}

vh_status vh_server_run(vh_server *server)
{
    VH_REQUIRE(server);
    LOG(server, VH_LOG_INFO, "serving on %s", vh_server_address(server));
    vh_exporter_set_serving(server->exporter, true);
    vh_status status = serve(server);
    vh_exporter_set_serving(server->exporter, false);
    if (status == VH_OK)
        LOG(server, VH_LOG_INFO, "stopped, with everything stored");
    return status;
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
    vh_exporter_free(server->exporter);
    vh_committer_free(server->committer);
    vh_db_free(server->db);
    vh_directory_free(server->directory);
    vh_listener_free(server->listener);
    vh_engine_free(server->engine);
    vh_ranking_free(server->reporter.ranking);
    g_free(server->reporter.dir);
    g_clear_pointer(&server->taken_back, g_array_unref);
    g_free(server);
}
