/*
 * The C side of _store_cases.py, which makes the variables and says what each operation is.
 *
 *     bench-store CLUSTER OPERATION VARIABLE IDS BURST SECONDS [wait]
 *
 * Prints as timing.h does. A BURST above 1 pipelines that many calls, takes their results and
 * flushes. With "wait", it says that it is ready, and starts when its standard input ends.
 */
#include <glib.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "timing.h"
#include "varhold/pending.h"
#include "varhold/snapshot.h"

enum {
    DRAWS = 1024
};

typedef struct job {
    void (*run)(struct job *);
    long burst;
    vh_variable_list small;
    vh_client *client;
    vh_variable *variable;
    vh_tensor *value, *ids, *draws;
    size_t calls;
    unsigned flags;
    GQueue started;
} job;

static void read_new(job *j)
{
    vh_tensor *value = NULL;
    check(j->ids ? vh_variable_gather(j->variable, j->ids, &value)
                 : vh_variable_read(j->variable, &value));
    vh_tensor_free(value);
}

static void read_into(job *j)
{
    check(vh_variable_read(j->variable, &j->value));
}

static void assign(job *j)
{
    check(j->ids ? vh_variable_scatter(j->variable, VH_ASSIGN, j->ids, j->value, j->flags)
                 : vh_variable_assign(j->variable, j->value, j->flags));
}

static void add(job *j)
{
    check(j->ids ? vh_variable_scatter(j->variable, VH_ADD, j->ids, j->value, j->flags)
                 : vh_variable_add(j->variable, j->value, j->flags));
}

static void push(job *j)
{
    check(vh_variable_push(j->variable, j->ids, j->value, j->flags));
}

static void read_many(job *j)
{
    if (j->small.count == 0)
        check(vh_client_list(j->client, "each/", 0, &j->small));
    g_autofree vh_read *reads = g_new0(vh_read, j->small.count);
    for (size_t i = 0; i < j->small.count; i++)
        reads[i].variable = j->small.items[i];
    check(vh_client_read(j->client, reads, j->small.count, 0));
    for (size_t i = 0; i < j->small.count; i++)
        vh_tensor_free(reads[i].value);
}

static void read_assign(job *j)
{
    read_new(j);
    check(vh_variable_assign(j->variable, j->value, VH_NO_WAIT));
}

static void swap(job *j)
{
    vh_variable_state state;
    check(vh_variable_stat(j->variable, &state));
    check(vh_variable_compare_and_assign(j->variable, state.version, j->value, 0, NULL));
}

static void count(job *j)
{
    vh_tensor *total = NULL;
    check(vh_variable_increment(j->variable, j->value, &total));
    vh_tensor_free(total);
}

static void create_delete(job *j)
{
    vh_variable *made;
    check(vh_client_create(j->client, &(vh_variable_spec){"passing"}, j->value, 0, &made));
    check(vh_variable_delete(made, 0));
    vh_variable_free(made);
}

static void publish(job *j)
{
    check(vh_client_publish(j->client, "topic", &(const vh_variable *){j->variable}, 1, NULL));
}

static void list(job *j)
{
    vh_variable_list found;
    check(vh_client_list(j->client, "", 0, &found));
    vh_variable_list_clear(&found);
}

static void start_read(job *j)
{
    vh_pending *pending;
    check(vh_client_start_read(j->client, &(vh_read){j->variable, .ids = j->ids}, 1,
                               j->ids ? VH_PER_SERVER : 0, &pending));
    g_queue_push_tail(&j->started, pending);
}

static void start_count(job *j)
{
    vh_pending *pending;
    check(vh_variable_start_increment(j->variable, j->value, &pending));
    g_queue_push_tail(&j->started, pending);
}

static void start_list(job *j)
{
    vh_pending *pending;
    check(vh_client_start_list(j->client, "", 0, &pending));
    g_queue_push_tail(&j->started, pending);
}

static void start_read_push(job *j)
{
    start_read(j);
    push(j);
}

static void end_burst(job *j)
{
    for (vh_pending *pending; (pending = g_queue_pop_head(&j->started)); vh_pending_free(pending))
        check(vh_pending_wait(pending, INFINITY));
    check(vh_client_flush(j->client));
}

#define OPERATION(name) {#name, name}
static const struct {
    const char *name;
    void (*run)(job *);
} operations[] = {OPERATION(read_new),   OPERATION(read_into),
                  OPERATION(assign),     OPERATION(add),
                  OPERATION(push),       OPERATION(swap),
                  OPERATION(count),      OPERATION(create_delete),
                  OPERATION(publish),    OPERATION(list),
                  OPERATION(start_read), OPERATION(start_count),
                  OPERATION(start_list), OPERATION(start_read_push),
                  OPERATION(read_many),  OPERATION(read_assign)};

/* Takes the next batch of the ids that were drawn beforehand. */
static void draw_ids(job *j)
{
    size_t bytes = vh_tensor_bytes(j->ids);
    memcpy(vh_tensor_data(j->ids), (char *)vh_tensor_data(j->draws) + j->calls++ % DRAWS * bytes,
           bytes);
}

static void run_burst(void *context)
{
    job *j = context;
    for (long i = 0; i < j->burst; i++) {
        if (j->ids)
            draw_ids(j);
        j->run(j);
    }
    if (j->burst > 1)
        end_burst(j);
}

/* So that many clients can start together. */
static void wait_for_start(void)
{
    puts("ready");
    fflush(stdout);
    getchar();
}

static void make_operands(job *j, int64_t id_count)
{
    vh_shape shape = *vh_variable_shape(j->variable);
    if (id_count > 0) {
        check(vh_tensor_new(VH_INT64, VH_SHAPE(id_count), &j->ids));
        check(vh_tensor_new(VH_INT64, VH_SHAPE(DRAWS, id_count), &j->draws));
        int64_t *draws = vh_tensor_data(j->draws);
        for (int64_t i = 0; i < DRAWS * id_count; i++)
            draws[i] = g_random_int_range(0, (int)shape.dims[0]);
        shape.dims[0] = id_count;
    }
    check(vh_tensor_new(vh_variable_dtype(j->variable), &shape, &j->value));
    memset(vh_tensor_data(j->value), 0x3c, vh_tensor_bytes(j->value)); /* About 0.01 as float32. */
}

int main(int argc, char **argv)
{
    for (size_t i = 0; argc >= 7 && i < G_N_ELEMENTS(operations); i++) {
        if (strcmp(argv[2], operations[i].name) != 0)
            continue;
        long burst = strtol(argv[5], NULL, 10);
        job j = {operations[i].run, burst, .flags = burst > 1 ? VH_NO_WAIT : 0};
        check(vh_client_connect(argv[1], NULL, &j.client));
        check(vh_client_find(j.client, argv[3], &j.variable));
        make_operands(&j, strtol(argv[4], NULL, 10));
        if (argc > 7)
            wait_for_start();
        print_timing(run_burst, &j, burst, strtod(argv[6], NULL));
        vh_variable_list_clear(&j.small);
        vh_tensor_free(j.value);
        vh_tensor_free(j.ids);
        vh_tensor_free(j.draws);
        vh_variable_free(j.variable);
        check(vh_client_close(j.client));
        return 0;
    }
    fputs("usage: bench-store CLUSTER OPERATION VARIABLE IDS BURST SECONDS [wait]\n", stderr);
    return 2;
}
