#include "paramserver/report/exporter.h"

#include <stdatomic.h>

#include "common/clock.h"
#include "paramserver/report/http.h"
#include "paramserver/report/metrics.h"

/* Seconds that a scrape waits for the engine, and after which a silent engine is taken for hung. */
#define REPORT_PATIENCE 5
#define HUNG_AFTER 60.0

/* Scrapes need no key, so each report is reused for this many times as long as it took to make. */
#define REUSE_FACTOR 20

enum {
    HTTP_OK = 200,
    HTTP_NOT_FOUND = 404,
    HTTP_UNAVAILABLE = 503,
};

struct vh_exporter {
    vh_http *http;
    void (*wake)(void *);
    void *context;

    GMutex lock;
    GCond attended;
    atomic_bool asked;
    double asked_at;
    bool serving, wants_report;
    json_t *report;
    uint64_t reports;
    double fresh_until;
};

static void ask_engine(vh_exporter *exporter)
{
    if (!exporter->asked)
        exporter->asked_at = vh_now();
    exporter->asked = true;
    exporter->wake(exporter->context);
}

static vh_http_answer say(unsigned code, const char *text)
{
    return (vh_http_answer){code, "text/plain", g_strconcat(text, "\n", NULL)};
}

/* It never waits: each probe leaves a question, and a later one finds whether it was taken. */
static vh_http_answer check_health(vh_exporter *exporter)
{
    if (!exporter->serving)
        return say(HTTP_OK, "alive");
    bool is_hung = exporter->asked && vh_now() - exporter->asked_at > HUNG_AFTER;
    ask_engine(exporter);
    return is_hung ? say(HTTP_UNAVAILABLE, "hung") : say(HTTP_OK, "alive");
}

static bool await_report(vh_exporter *exporter)
{
    uint64_t earlier = exporter->reports;
    gint64 deadline = g_get_monotonic_time() + REPORT_PATIENCE * G_TIME_SPAN_SECOND;
    exporter->wants_report = true;
    ask_engine(exporter);
    while (exporter->serving && exporter->reports == earlier) {
        if (!g_cond_wait_until(&exporter->attended, &exporter->lock, deadline))
            return false;
    }
    return true;
}

/* `*report` stays NULL unless the server is serving. */
static bool get_report(vh_exporter *exporter, json_t **report)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&exporter->lock);
    if (exporter->serving && vh_now() >= exporter->fresh_until && !await_report(exporter))
        return false;
    *report = exporter->serving ? json_incref(exporter->report) : NULL;
    return true;
}

static vh_http_answer scrape(vh_exporter *exporter)
{
    g_autoptr(json_t) report = NULL;
    if (!get_report(exporter, &report))
        return say(HTTP_UNAVAILABLE, "too busy to report");
    return (vh_http_answer){HTTP_OK, VH_METRICS_TYPE, vh_metrics_text(report)};
}

static vh_http_answer answer(void *context, const char *path)
{
    vh_exporter *exporter = context;
    if (strcmp(path, "/metrics") == 0)
        return scrape(exporter);
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&exporter->lock);
    if (strcmp(path, "/healthz") == 0)
        return check_health(exporter);
    if (strcmp(path, "/readyz") == 0)
        return exporter->serving ? say(HTTP_OK, "ready") : say(HTTP_UNAVAILABLE, "not serving");
    return say(HTTP_NOT_FOUND, "try /metrics, /healthz or /readyz");
}

vh_status vh_exporter_open(const char *address, void (*wake)(void *), void *context,
                           vh_exporter **out)
{
    vh_exporter *exporter = *out = g_new(vh_exporter, 1);
    *exporter = (vh_exporter){.wake = wake, .context = context};
    g_mutex_init(&exporter->lock);
    g_cond_init(&exporter->attended);
    vh_status status = vh_http_open(address, answer, exporter, &exporter->http);
    if (status != VH_OK)
        g_clear_pointer(out, vh_exporter_free);
    return vh_context(status, "the metrics endpoint");
}

void vh_exporter_free(vh_exporter *exporter)
{
    if (!exporter)
        return;
    vh_http_free(exporter->http);
    json_decref(exporter->report);
    g_mutex_clear(&exporter->lock);
    g_cond_clear(&exporter->attended);
    g_free(exporter);
}

const char *vh_exporter_address(const vh_exporter *exporter)
{
    return vh_http_address(exporter->http);
}

void vh_exporter_set_serving(vh_exporter *exporter, bool serving)
{
    if (!exporter)
        return;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&exporter->lock);
    exporter->serving = serving;
    g_cond_broadcast(&exporter->attended);
}

void vh_exporter_attend(vh_exporter *exporter, vh_reporter *reporter)
{
    if (!exporter || !exporter->asked)
        return;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&exporter->lock);
    exporter->asked = false;
    if (!exporter->wants_report)
        return;
    double start = vh_now();
    json_decref(exporter->report);
    exporter->report = vh_report_new(reporter);
    exporter->fresh_until = start + REUSE_FACTOR * (vh_now() - start);
    exporter->reports++;
    exporter->wants_report = false;
    g_cond_broadcast(&exporter->attended);
}
