#include "paramserver/report/ranking.h"

#include "paramserver/engine/state.h"
#include "varhold/variable.h"

#define RANKED 20

/* Rates are over the time since an earlier report. One just before would make them noise. */
#define SHORTEST_WINDOW 0.2

typedef struct {
    uint64_t bytes, reads, writes;
    double read_rate, write_rate;
    uint64_t rows; /* Of a table, without its published versions. */
    bool is_table, listed;
    char name[];
} usage;

typedef struct {
    GHashTable *usages; /* By name. NULL before the first report. */
    double time;
} sample;

struct vh_ranking {
    sample older, newer;
};

vh_ranking *vh_ranking_new(void)
{
    return g_new0(vh_ranking, 1);
}

void vh_ranking_free(vh_ranking *ranking)
{
    if (!ranking)
        return;
    g_clear_pointer(&ranking->older.usages, g_hash_table_unref);
    g_clear_pointer(&ranking->newer.usages, g_hash_table_unref);
    g_free(ranking);
}

static usage *usage_of(GHashTable *usages, const char *name)
{
    usage *found = g_hash_table_lookup(usages, name);
    if (!found) {
        size_t size = strlen(name) + 1;
        found = g_malloc0(sizeof *found + size);
        g_hash_table_insert(usages, memcpy(found->name, name, size), found);
    }
    return found;
}

/* One read or write of a variable touches several of its slices and slots, and counts once. */
static void add_part(void *, void *value, void *usages)
{
    const vh_part *part = value;
    if (g_str_has_prefix(part->name, VH_HIDDEN_PREFIX))
        return;
    usage *sum = usage_of(usages, part->name);
    sum->bytes += part->value->bytes;
    if (part->table) {
        size_t rows = part->table->sets[VH_ROWS]->count;
        sum->is_table = true;
        sum->rows += part->table->is_copy ? 0 : rows;
        sum->bytes += rows * part->table->sets[VH_ROWS]->geometry.row_bytes;
    }
    sum->reads = MAX(sum->reads, part->reads);
    sum->writes = MAX(sum->writes, part->value->version);
}

/* A count falls if the variable is deleted and made again. */
static double rate(uint64_t now, uint64_t before, double seconds)
{
    return (double)(now >= before ? now - before : now) / seconds;
}

static void set_rates(usage *now, const sample *older, double time)
{
    static const usage unused;
    const usage *before = g_hash_table_lookup(older->usages, now->name);
    before = before ? before : &unused;
    now->read_rate = rate(now->reads, before->reads, time - older->time);
    now->write_rate = rate(now->writes, before->writes, time - older->time);
}

static double size_of(const usage *variable)
{
    return (double)variable->bytes;
}

static double heat_of(const usage *variable)
{
    return variable->read_rate + variable->write_rate;
}

typedef struct {
    double (*score)(const usage *);
    usage *best[RANKED + 1];
    int count;
} podium;

static bool beats(const podium *p, const usage *a, const usage *b)
{
    return p->score(a) != p->score(b) ? p->score(a) > p->score(b) : strcmp(a->name, b->name) < 0;
}

/* Most are turned down by one comparison, where a sort would hold up the server. */
static void consider(podium *p, usage *variable)
{
    int place = p->count;
    for (; place > 0 && beats(p, variable, p->best[place - 1]); place--)
        p->best[place] = p->best[place - 1];
    p->best[place] = variable;
    p->count = MIN(p->count + 1, RANKED);
}

static void list(const podium *p, json_t *variables)
{
    for (int i = 0; i < p->count; i++) {
        usage *variable = p->best[i];
        if (variable->listed)
            continue;
        variable->listed = true;
        json_array_append_new(
            variables,
            json_pack("{so sI sI sI sf sf}", "name", vh_json_from_text(variable->name), "bytes",
                      (json_int_t)variable->bytes, "reads", (json_int_t)variable->reads, "writes",
                      (json_int_t)variable->writes, "read_rate", variable->read_rate, "write_rate",
                      variable->write_rate));
        if (variable->is_table)
            json_object_set_new(json_array_get(variables, json_array_size(variables) - 1), "rows",
                                json_integer((json_int_t)variable->rows));
    }
}

static void remember(vh_ranking *ranking, GHashTable *usages, double time)
{
    if (ranking->newer.usages && time - ranking->newer.time < SHORTEST_WINDOW)
        return;
    g_clear_pointer(&ranking->older.usages, g_hash_table_unref);
    ranking->older = ranking->newer;
    ranking->newer = (sample){g_hash_table_ref(usages), time};
}

void vh_ranking_report(vh_ranking *ranking, const vh_engine *engine, json_t *report)
{
    g_autoptr(GHashTable) usages = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    g_hash_table_foreach(engine->parts, add_part, usages);
    remember(ranking, usages, engine->now);

    podium largest = {size_of}, hottest = {heat_of};
    GHashTableIter each;
    g_hash_table_iter_init(&each, usages);
    for (void *variable; g_hash_table_iter_next(&each, NULL, &variable);) {
        if (ranking->older.usages)
            set_rates(variable, &ranking->older, engine->now);
        consider(&largest, variable);
        if (heat_of(variable) > 0)
            consider(&hottest, variable);
    }
    json_t *variables = json_array();
    list(&largest, variables);
    list(&hottest, variables);
    json_object_set_new(report, "variable_count", json_integer(g_hash_table_size(usages)));
    json_object_set_new(report, "variables", variables);
}
