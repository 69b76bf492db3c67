/*
 * The client of tables.py: one worker that gathers rows of 32 floats and pushes to Adagrad.
 *
 *     bench-tables CLUSTER fill ROWS             makes that many rows
 *     bench-tables CLUSTER read ROWS             reads them all, and changes nothing
 *     bench-tables CLUSTER train ROWS SECONDS    trains on Zipf ids
 *     bench-tables CLUSTER churn ROWS SECONDS    trains on new ids, of which ROWS stay unexpired
 *
 * Prints the ids that it named, and the seconds through its flush.
 */
#include <glib.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "timing.h"
#include "varhold/table.h"

enum {
    DIM = 32,
    STEP_IDS = 4096,
    BULK_IDS = 65536
};

#define ZIPF_EXPONENT 1.05

/* Row `number`, in the order of their making, has an id anywhere in int64. */
static int64_t id_of(uint64_t number)
{
    return (int64_t)(number * 0xd1342543de82ef95U);
}

/* Inverts the continuous distribution. Ranks are then scattered, so hot rows are no neighbours. */
static void draw_zipf(int64_t *ids, uint64_t rows, GRand *dice)
{
    const double power = 1 - ZIPF_EXPONENT, first = pow(0.5, power);
    const double span = pow((double)rows + 0.5, power) - first;
    for (int i = 0; i < STEP_IDS; i++) {
        uint64_t rank = (uint64_t)(pow(first + g_rand_double(dice) * span, 1 / power) - 0.5);
        ids[i] = id_of(rank * 2654435761U % rows);
    }
}

static vh_variable *open_table(vh_client *client, const char *name, int64_t lifetime)
{
    vh_optimizer adagrad = vh_optimizer_defaults(VH_ADAGRAD);
    vh_table_settings settings = vh_table_defaults();
    settings.expire_after_steps = lifetime;
    vh_variable_spec spec = {name, VH_FLOAT32, *VH_SHAPE(0, DIM), .optimizer = &adagrad,
                             .table = &settings};
    vh_variable *table;
    check(vh_client_create(client, &spec, NULL, 0, &table));
    return table;
}

static uint64_t gather_all(vh_client *client, const vh_variable *table, uint64_t rows,
                           bool read_only)
{
    for (uint64_t first = 0; first < rows; first += BULK_IDS) {
        vh_tensor *ids;
        check(vh_tensor_new(VH_INT64, VH_SHAPE((int64_t)MIN(rows - first, BULK_IDS)), &ids));
        for (int64_t i = 0; i < vh_tensor_count(ids); i++)
            ((int64_t *)vh_tensor_data(ids))[i] = id_of(first + i);
        vh_read read = {table, .ids = ids, .read_only = read_only};
        check(vh_client_read(client, &read, 1, VH_PER_SERVER));
        vh_tensor_free(read.value);
        vh_tensor_free(ids);
    }
    return rows;
}

/* The rows are their own gradient. With `rows` 0, every id is new. */
static uint64_t train(const vh_variable *table, uint64_t rows, double until)
{
    g_autoptr(GRand) dice = g_rand_new();
    uint64_t named = 0, fresh = (uint64_t)g_rand_int(dice) << 32;
    vh_tensor *ids, *values = NULL;
    check(vh_tensor_new(VH_INT64, VH_SHAPE(STEP_IDS), &ids));
    for (int64_t *id = vh_tensor_data(ids); now() < until; named += STEP_IDS) {
        for (int i = 0; rows == 0 && i < STEP_IDS; i++)
            id[i] = id_of(fresh++);
        if (rows > 0)
            draw_zipf(id, rows, dice);
        check(vh_variable_gather(table, ids, &values));
        check(vh_variable_push(table, ids, values, VH_NO_WAIT));
    }
    vh_tensor_free(values);
    vh_tensor_free(ids);
    return named;
}

int main(int argc, char **argv)
{
    if (argc < 4) {
        fprintf(stderr, "usage: bench-tables CLUSTER fill|read|train|churn ROWS [SECONDS]\n");
        return 2;
    }
    const char *work = argv[2];
    uint64_t rows = g_ascii_strtoull(argv[3], NULL, 10), named;
    bool churns = strcmp(work, "churn") == 0;
    vh_client *client;
    check(vh_client_connect(argv[1], NULL, &client));
    vh_variable *table = churns ? open_table(client, "churn", (int64_t)(rows / STEP_IDS) + 1)
                                : open_table(client, "rows", 0);
    double start = now();
    if (argc > 4)
        named = train(table, churns ? 0 : rows, start + g_ascii_strtod(argv[4], NULL));
    else
        named = gather_all(client, table, rows, strcmp(work, "read") == 0);
    check(vh_client_flush(client));
    printf("{\"ids\": %" G_GUINT64_FORMAT ", \"seconds\": %g}\n", named, now() - start);
    vh_variable_free(table);
    check(vh_client_close(client));
    return 0;
}
