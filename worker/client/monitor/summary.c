#include "worker/client/monitor/summary.h"
#include "common/order.h"

#include <stdlib.h>
#include <string.h>

static double number_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static json_t *rate(double change, double seconds)
{
    return json_real(seconds > 0 && change > 0 ? change / seconds : 0);
}

/* By the server's own clock. After a restart, or with no earlier report, they are since its start.
 */
static void add_rates(json_t *server, const json_t *earlier)
{
    if (number_at(server, "starts") != number_at(earlier, "starts"))
        earlier = NULL;
    double seconds = number_at(server, "uptime_seconds") - number_at(earlier, "uptime_seconds");
    json_t *rates = json_object(), *total;
    const char *key;
    json_object_foreach (json_object_get(server, "totals"), key, total) {
        double before = number_at(json_object_get(earlier, "totals"), key);
        json_object_set_new(rates, key, rate(json_number_value(total) - before, seconds));
    }
    json_object_set_new(server, "rates", rates);
}

static void keep_larger(json_t *into, const json_t *other, const char *const *keys)
{
    for (; *keys; keys++) {
        if (number_at(other, *keys) > number_at(into, *keys))
            json_object_set(into, *keys, json_object_get(other, *keys));
    }
}

static void add_up(json_t *into, const json_t *other, const char *const *keys)
{
    for (; *keys; keys++) {
        if (json_object_get(other, *keys))
            json_object_set_new(into, *keys,
                                json_integer(json_integer_value(json_object_get(into, *keys)) +
                                             json_integer_value(json_object_get(other, *keys))));
    }
}

/* A read or write of a variable that is cut reaches several servers, and counts once. */
static void merge_variable(json_t *into, const json_t *other)
{
    add_up(into, other, (const char *[]){"bytes", "rows", NULL});
    keep_larger(into, other, (const char *[]){"reads", "writes", "read_rate", "write_rate", NULL});
}

static void merge_worker(json_t *into, const json_t *other)
{
    keep_larger(into, other, (const char *[]){"step", "staleness", NULL});
    if (json_is_true(json_object_get(other, "connected"))) {
        json_object_set_new(into, "connected", json_true());
        json_object_set(into, "client", json_object_get(other, "client"));
    }
}

static char *variable_key(const json_t *variable)
{
    return g_strdup(text_at(variable, "name"));
}

static char *worker_key(const json_t *worker)
{
    return g_strdup_printf("%s/%.0f", text_at(worker, "job"), number_at(worker, "rank"));
}

static int compare_numbers(double a, double b)
{
    return VH_ORDER(a, b);
}

static int by_size(const void *first, const void *second)
{
    const json_t *a = *(json_t *const *)first, *b = *(json_t *const *)second;
    int order = compare_numbers(number_at(b, "bytes"), number_at(a, "bytes"));
    return order ? order : strcmp(text_at(a, "name"), text_at(b, "name"));
}

static int by_rank(const void *first, const void *second)
{
    const json_t *a = *(json_t *const *)first, *b = *(json_t *const *)second;
    int order = strcmp(text_at(a, "job"), text_at(b, "job"));
    return order ? order : compare_numbers(number_at(a, "rank"), number_at(b, "rank"));
}

typedef struct {
    const char *field;
    char *(*key)(const json_t *item);
    void (*merge)(json_t *into, const json_t *other);
    GCompareFunc order;
} list_kind;

static const list_kind variables = {"variables", variable_key, merge_variable, by_size};
static const list_kind workers = {"workers", worker_key, merge_worker, by_rank};

/* Adds the list of `owner` to an object of items by key. */
static void index_list(const list_kind *kind, const json_t *owner, json_t *index)
{
    size_t i;
    json_t *item;
    json_array_foreach (json_object_get(owner, kind->field), i, item) {
        g_autofree char *key = kind->key(item);
        json_t *known = json_object_get(index, key);
        if (known)
            kind->merge(known, item);
        else
            json_object_set(index, key, item);
    }
}

/* Moves that list out of every server, into one. */
static json_t *gather(const list_kind *kind, const json_t *servers)
{
    g_autoptr(json_t) index = json_object();
    for (size_t i = 0; i < json_array_size(servers); i++) {
        index_list(kind, json_array_get(servers, i), index);
        json_object_del(json_array_get(servers, i), kind->field);
    }
    g_autoptr(GPtrArray) items = g_ptr_array_new();
    const char *key;
    json_t *item, *list = json_array();
    json_object_foreach (index, key, item)
        g_ptr_array_add(items, item);
    g_ptr_array_sort(items, kind->order);
    for (guint i = 0; i < items->len; i++)
        json_array_append(list, items->pdata[i]);
    return list;
}

static void add_lags(const json_t *list)
{
    g_autoptr(json_t) leads = json_object();
    size_t i;
    json_t *worker;
    json_array_foreach (list, i, worker) {
        if (number_at(worker, "step") > number_at(leads, text_at(worker, "job")))
            json_object_set(leads, text_at(worker, "job"), json_object_get(worker, "step"));
    }
    json_array_foreach (list, i, worker) {
        double behind = number_at(leads, text_at(worker, "job")) - number_at(worker, "step");
        json_object_set_new(worker, "behind", json_integer((json_int_t)behind));
    }
}

static void add_step_rates(const json_t *list, const json_t *earlier, double seconds)
{
    g_autoptr(json_t) index = json_object();
    index_list(&workers, earlier, index);
    size_t i;
    json_t *worker;
    json_array_foreach (list, i, worker) {
        g_autofree char *key = worker_key(worker);
        const json_t *before = json_object_get(index, key);
        double steps = before ? number_at(worker, "step") - number_at(before, "step") : 0;
        json_object_set_new(worker, "step_rate", rate(steps, seconds));
    }
}

static void move_waits(json_t *server, json_t *waits)
{
    size_t i;
    json_t *wait;
    json_array_foreach (json_object_get(server, "waits"), i, wait) {
        json_object_set(wait, "server", json_object_get(server, "address"));
        json_array_append(waits, wait);
    }
    json_object_del(server, "waits");
}

/* The time between two reports of any server that has run throughout. 0 if there is none. */
static double seconds_between(const json_t *servers, const json_t *earlier)
{
    for (size_t i = 0; i < json_array_size(servers); i++) {
        const json_t *now = json_array_get(servers, i), *before = json_array_get(earlier, i);
        if (number_at(now, "starts") > 0 && number_at(now, "starts") == number_at(before, "starts"))
            return number_at(now, "uptime_seconds") - number_at(before, "uptime_seconds");
    }
    return 0;
}

json_t *vh_summary_new(json_t *servers, const json_t *earlier)
{
    const json_t *earlier_servers = json_object_get(earlier, "servers");
    json_t *waits = json_array(), *server;
    size_t i;
    json_array_foreach (servers, i, server) {
        if (json_is_true(json_object_get(server, "up")))
            add_rates(server, json_array_get(earlier_servers, i));
        move_waits(server, waits);
    }
    json_t *worker_list = gather(&workers, servers);
    add_lags(worker_list);
    add_step_rates(worker_list, earlier, seconds_between(servers, earlier_servers));
    return json_pack("{so so so so}", "servers", servers, "workers", worker_list, "variables",
                     gather(&variables, servers), "waits", waits);
}
