/*
 * The C side of _feature_cases.py, which fills the store and the current folder.
 *
 *     bench-features CLUSTER CALL IDS
 *
 * Makes one call on all that the store holds, or on IDS rows of its table. Prints the call's
 * seconds.
 */
#include "check.h"
#include "timing.h"
#include "varhold/checkpoint.h"
#include "varhold/session.h"
#include "varhold/snapshot.h"
#include "varhold/table.h"

enum {
    BAG_IDS = 10,
    MODEL_BATCH = 1024,
    WIDTH = 32
};

typedef struct {
    vh_client *client;
    const vh_variable *const *variables;
    size_t count;
    vh_tensor *ids; /* NULL unless the store holds a table. */
    double began;
} job;

/* Starts the clock anew, since making the operand is not part of the call. */
static vh_tensor *operand(job *j, const vh_shape *shape)
{
    vh_tensor *made;
    check(vh_tensor_new(VH_FLOAT32, shape, &made));
    memset(vh_tensor_data(made), 0x3c, vh_tensor_bytes(made)); /* About 0.01. */
    j->began = now();
    return made;
}

static vh_tensor *multiples(int64_t count, uint64_t step)
{
    vh_tensor *made;
    check(vh_tensor_new(VH_INT64, VH_SHAPE(count), &made));
    for (int64_t i = 0; i < count; i++)
        ((uint64_t *)vh_tensor_data(made))[i] = i * step;
    return made;
}

static void read_all(job *j, const vh_bags *bags)
{
    g_autofree vh_read *reads = g_new(vh_read, j->count);
    for (size_t i = 0; i < j->count; i++)
        reads[i] = (vh_read){j->variables[i], .ids = j->ids, .bags = bags};
    check(vh_client_read(j->client, reads, j->count, 0));
    for (size_t i = 0; i < j->count; i++)
        vh_tensor_free(reads[i].value);
}

static void fetch(job *j)
{
    read_all(j, NULL);
}

static void pool(job *j)
{
    vh_tensor *offsets = multiples(vh_tensor_count(j->ids) / BAG_IDS, BAG_IDS);
    read_all(j, &(vh_bags){offsets});
    vh_tensor_free(offsets);
}

static void update_all(job *j, vh_rule rule)
{
    vh_tensor *value = operand(j, j->ids ? VH_SHAPE(vh_tensor_count(j->ids), WIDTH)
                                         : vh_variable_shape(j->variables[0]));
    g_autofree vh_update *updates = g_new(vh_update, j->count);
    for (size_t i = 0; i < j->count; i++)
        updates[i] = (vh_update){rule, {j->variables[i]}, value, j->ids};
    check(vh_client_update(j->client, updates, j->count, NULL, 0));
    vh_tensor_free(value);
}

static void assign(job *j)
{
    update_all(j, VH_ASSIGN);
}

static void push(job *j)
{
    update_all(j, VH_PUSH);
}

static void scan(job *j)
{
    vh_table_scan *rows;
    check(vh_table_scan_open(j->variables[0], VH_PAGE_VALUES, &rows));
    for (bool more = true; more;) {
        vh_table_page page;
        check(vh_table_scan_next(rows, &page));
        more = page.ids != NULL;
        vh_table_page_clear(&page);
    }
    vh_table_scan_free(rows);
}

static void publish(job *j)
{
    check(vh_client_publish(j->client, "topic", j->variables, j->count, NULL));
}

static void snapshot(job *j)
{
    vh_snapshot *taken;
    check(vh_client_snapshot(j->client, "", VH_WITH_TABLES, &taken));
    vh_snapshot_free(taken);
}

static void save(job *j)
{
    check(vh_client_save(j->client, "from-c", NULL, NULL));
}

static void restore(job *j)
{
    check(vh_client_restore(j->client, "from-c", NULL, NULL));
}

static void load(job *j)
{
    vh_tensor *x = operand(j, VH_SHAPE(MODEL_BATCH, WIDTH)), *loss;
    vh_session *session;
    check(vh_session_open(j->client, "model.meta", NULL, &session));
    vh_run run = {&(vh_named_tensor){"x", x}, 1, (const char *[]){"loss"}, 1};
    check(vh_session_run(session, &run, &loss));
    vh_session_free(session);
    vh_tensor_free(loss);
    vh_tensor_free(x);
}

#define CALL(name) {#name, name}
static const struct {
    const char *name;
    void (*make)(job *);
} calls[] = {CALL(fetch),   CALL(pool),     CALL(assign), CALL(push),    CALL(scan),
             CALL(publish), CALL(snapshot), CALL(save),   CALL(restore), CALL(load)};

static void time_call(void (*make)(job *), const char *cluster, int64_t id_count)
{
    job j = {.ids = id_count > 0 ? multiples(id_count, 0xd1342543de82ef95U) : NULL};
    vh_variable_list all;
    check(vh_client_connect(cluster, NULL, &j.client));
    check(vh_client_list(j.client, "", VH_WITH_TABLES, &all));
    j.variables = (const vh_variable *const *)all.items;
    j.count = all.count;
    j.began = now();
    make(&j);
    check(vh_client_flush(j.client));
    printf("%.9f\n", now() - j.began);
    vh_tensor_free(j.ids);
    vh_variable_list_clear(&all);
    check(vh_client_close(j.client));
}

int main(int argc, char **argv)
{
    for (size_t i = 0; argc == 4 && i < G_N_ELEMENTS(calls); i++) {
        if (strcmp(argv[2], calls[i].name) == 0) {
            time_call(calls[i].make, argv[1], strtol(argv[3], NULL, 10));
            return 0;
        }
    }
    fputs("usage: bench-features CLUSTER CALL IDS\n", stderr);
    return 2;
}
