/* Asks every server for its report. */
#include "varhold/monitor.h"

#include "common/clock.h"
#include "common/cluster.h"
#include "common/options.h"
#include "common/transport/transport.h"
#include "common/wire.h"
#include "worker/client/monitor/summary.h"

#define DEFAULT_INTERVAL 1.0
#define DEFAULT_TIMEOUT 2.0
#define CHECK_INTERVAL 0.1

typedef struct {
    bool connected, refused;
    bool was_silent; /* It has had its time already, so it is not waited for until it is back. */
    bool is_asked;   /* A stalled server gets one question, and no queue of them. */
    json_t *report;  /* Since the survey began. */
} watched;

struct vh_monitor {
    vh_monitor_options options;
    vh_cluster cluster;
    size_t count;
    watched *servers;
    vh_dialer *dialer;
    bool is_surveying;
    json_t *last; /* The last status. */
    double last_time;
};

static void ask(vh_monitor *monitor, size_t index)
{
    watched *server = &monitor->servers[index];
    if (!server->connected || server->is_asked)
        return;
    vh_request request = VH__WIRE__REQUEST__INIT;
    request.kind = VH_REQUEST(STATUS);
    g_auto(vh_message) message = {0};
    vh_message_set_header(&message, &request);
    vh_dialer_send(monitor->dialer, index, &message);
    server->is_asked = true;
}

static void take_report(watched *server, const vh_message *message)
{
    g_autoptr(vh_arena) arena = vh_arena_new();
    g_autoptr(json_t) report = NULL;
    vh_reply *reply;
    if (vh_proto_parse(arena, &vh__wire__reply__descriptor, message->header.data,
                       message->header.size, &reply) != VH_OK ||
        vh_json_parse(reply->report, strlen(reply->report), 0, &report) != VH_OK ||
        !json_is_object(report))
        return;
    json_decref(server->report);
    server->report = g_steal_pointer(&report);
    server->is_asked = server->was_silent = false;
}

static void handle(vh_monitor *monitor, vh_event event)
{
    watched *server = &monitor->servers[event.peer];
    if (event.kind == VH_EVENT_MESSAGE) {
        take_report(server, &event.message);
        vh_message_clear(&event.message);
        return;
    }
    server->connected = event.kind == VH_EVENT_UP;
    server->refused = event.kind == VH_EVENT_REFUSED;
    server->was_silent = event.kind == VH_EVENT_DOWN;
    server->is_asked = false;
    if (monitor->is_surveying)
        ask(monitor, event.peer);
}

static bool is_survey_complete(const vh_monitor *monitor)
{
    for (size_t i = 0; i < monitor->count; i++) {
        const watched *server = &monitor->servers[i];
        if (!server->report && !server->refused && !server->was_silent)
            return false;
    }
    return monitor->is_surveying;
}

static vh_status wait_until(vh_monitor *monitor, double deadline)
{
    const vh_monitor_options *options = &monitor->options;
    for (double left; !is_survey_complete(monitor) && (left = deadline - vh_now()) > 0;) {
        vh_event event = vh_dialer_wait(monitor->dialer, MIN(left, CHECK_INTERVAL));
        if (event.kind != VH_EVENT_NONE)
            handle(monitor, event);
        if (options->interrupted && options->interrupted(options->context))
            return vh_fail(VH_CANCELLED, "interrupted");
    }
    return VH_OK;
}

static json_t *describe_server(vh_monitor *monitor, size_t index)
{
    watched *server = &monitor->servers[index];
    json_t *description =
        json_pack("{so sb}", "address", vh_json_from_text(monitor->cluster.servers[index]), "up",
                  server->report != NULL);
    server->was_silent = !server->report;
    if (server->report)
        json_object_update_new(description, g_steal_pointer(&server->report));
    else
        json_object_set_new(description, "error",
                            vh_json_from_text(server->connected
                                                  ? "it is connected, but stalled"
                                                  : vh_dialer_trouble(monitor->dialer, index)));
    return description;
}

static vh_status survey(vh_monitor *monitor)
{
    double start = vh_now();
    for (size_t i = 0; i < monitor->count; i++)
        ask(monitor, i);
    monitor->is_surveying = true;
    vh_status status = wait_until(monitor, start + monitor->options.timeout);
    monitor->is_surveying = false;
    VH_TRY(status);

    json_t *servers = json_array();
    for (size_t i = 0; i < monitor->count; i++)
        json_array_append_new(servers, describe_server(monitor, i));
    g_autoptr(json_t) earlier = monitor->last;
    monitor->last = vh_summary_new(servers, earlier);
    monitor->last_time = start;
    return VH_OK;
}

/* Takes what has happened since the last call, and drops the answers that came too late. */
static void catch_up(vh_monitor *monitor)
{
    for (vh_event event; (event = vh_dialer_wait(monitor->dialer, 0)).kind != VH_EVENT_NONE;)
        handle(monitor, event);
    for (size_t i = 0; i < monitor->count; i++)
        g_clear_pointer(&monitor->servers[i].report, json_decref);
}

vh_status vh_monitor_look(vh_monitor *monitor, char **json)
{
    VH_REQUIRE(json);
    *json = NULL;
    VH_REQUIRE(monitor);
    if (!monitor->last)
        VH_TRY(survey(monitor));
    VH_TRY(wait_until(monitor, monitor->last_time + monitor->options.interval));
    catch_up(monitor);
    VH_TRY(survey(monitor));
    *json = json_dumps(monitor->last, JSON_REAL_PRECISION(VH_SUMMARY_DIGITS));
    return *json ? VH_OK : vh_fail(VH_NO_MEMORY, "no memory for the status");
}

static vh_status monitor_init(vh_monitor *monitor, const char *cluster,
                              const vh_monitor_options *given)
{
    vh_monitor_options *options = &monitor->options;
    VH_TRY(vh_options_read(given, options, sizeof *options));
    VH_REQUIRE(options->interval >= 0 && options->timeout >= 0);
    options->interval = options->interval > 0 ? options->interval : DEFAULT_INTERVAL;
    options->timeout = options->timeout > 0 ? options->timeout : DEFAULT_TIMEOUT;
    VH_TRY(vh_cluster_parse(cluster, &monitor->cluster));
    monitor->count = g_strv_length(monitor->cluster.servers);
    monitor->servers = g_new0(watched, monitor->count);
    return vh_dialer_open((const char *const *)monitor->cluster.servers, monitor->count,
                          options->key_file, &monitor->dialer);
}

vh_status vh_monitor_open(const char *cluster, const vh_monitor_options *options, vh_monitor **out)
{
    VH_REQUIRE(out);
    *out = g_new0(vh_monitor, 1);
    vh_status status = monitor_init(*out, cluster, options);
    if (status != VH_OK)
        g_clear_pointer(out, vh_monitor_free);
    return status;
}

void vh_monitor_free(vh_monitor *monitor)
{
    if (!monitor)
        return;
    vh_dialer_free(monitor->dialer);
    for (size_t i = 0; i < monitor->count; i++)
        json_decref(monitor->servers[i].report);
    g_free(monitor->servers);
    vh_cluster_clear(&monitor->cluster);
    json_decref(monitor->last);
    g_free(monitor);
}
