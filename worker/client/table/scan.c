/* Counting a table's rows, and going through them. */
#include <unistd.h>

#include "worker/client/link/turn.h"
#include "worker/client/link/wait.h"
#include "worker/client/table/page.h"
#include "worker/client/variable/cut.h"

struct vh_table_scan {
    vh_variable *table;
    uint64_t snapshot; /* The table's, or else the scan's own. */
    Vh__Stored__PageForm form;
    vh_table_size size;
    int shard;
    vh_query *next; /* Asked for while the caller uses the last page. NULL at the end. */
};

static vh_query *query_for(const vh_variable *table, int shard, uint64_t snapshot,
                           Vh__Wire__Op__Kind kind)
{
    vh_query *query = vh_query_new(table->client->shards[shard], VH_REQUEST(READ));
    query->request->snapshot = snapshot;
    vh_query_add(query, kind)->part = table->slices[shard].part;
    return query;
}

/* With `pins`, it first pins the table in that snapshot, at one cut. */
static vh_status count_once(const vh_variable *table, uint64_t snapshot, bool pins,
                            vh_table_size *out)
{
    g_autoptr(GPtrArray) queries = vh_queries_new();
    for (int shard = 0; shard < table->slice_count; shard++) {
        vh_query *query =
            query_for(table, shard, snapshot, pins ? VH_WIRE_OP(PIN) : VH_WIRE_OP(COUNT));
        g_ptr_array_add(queries, query);
        if (pins)
            vh_query_add(query, VH_WIRE_OP(COUNT))->part = table->slices[shard].part;
        else
            vh_query_send(query);
    }
    VH_TRY(pins ? vh_cut_ask(table->client, (vh_query *const *)queries->pdata)
                : vh_queries_wait(queries));
    *out = (vh_table_size){0};
    for (guint i = 0; i < queries->len; i++) {
        const vh_reply *reply = ((vh_query *)queries->pdata[i])->reply;
        VH_REQUIRE(reply->n_sizes == 2);
        out->rows += reply->sizes[0];
        out->candidates += reply->sizes[1];
    }
    return VH_OK;
}

/* A published version never changes, so its parts serve as live ones do while they last. */
static vh_status count(const vh_variable *table, uint64_t own_snapshot, vh_table_size *out)
{
    if (table->snapshot) {
        vh_status status = count_once(table, table->snapshot, false, out);
        if (status != VH_ABORTED || !table->published)
            return vh_context(status, "table '%s'", table->name);
    }
    vh_retry retry = {table->client};
    vh_status status;
    do
        status = count_once(table, own_snapshot, own_snapshot != 0, out);
    while (vh_retry_again(&retry, &status));
    if (status == VH_NOT_FOUND && table->published)
        return vh_fail(VH_ABORTED, "a newer version has replaced the one that was held");
    return vh_context(status, "table '%s'", table->name);
}

vh_status vh_table_count(const vh_variable *table, vh_table_size *out)
{
    VH_REQUIRE(out);
    VH_TRY(vh_variable_check_is_table(table));
    VH_TAKE_TURN(table->client);
    return count(table, 0, out);
}

static void ask(vh_table_scan *scan, uint64_t cursor)
{
    scan->next = query_for(scan->table, scan->shard, scan->snapshot, VH_WIRE_OP(SCAN));
    scan->next->request->ops[0]->offset = cursor;
    scan->next->request->ops[0]->form = &scan->form;
    vh_query_send(scan->next);
}

/* In the client's turn, unless the client is closed. */
static void scan_end(vh_table_scan *scan)
{
    vh_client *client = scan->table->client;
    vh_query_free(scan->next);
    if (scan->snapshot != scan->table->snapshot && !client->turns.closed)
        vh_snapshot_release(client, scan->snapshot);
    vh_variable_free(scan->table);
    g_free(scan);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_table_scan, scan_end)

vh_status vh_table_scan_open(const vh_variable *table, unsigned fields, vh_table_scan **out)
{
    VH_REQUIRE(out);
    *out = NULL;
    VH_TRY(vh_variable_check_is_table(table));
    VH_TAKE_TURN(table->client);
    g_autoptr(vh_table_scan) scan = g_new(vh_table_scan, 1);
    *scan = (vh_table_scan){vh_variable_ref(table), table->snapshot, VH__STORED__PAGE_FORM__INIT};
    scan->form.candidates = (fields & VH_PAGE_CANDIDATES) != 0;
    scan->form.ages = fields & VH_PAGE_AGES && vh_table_has_ages(table->table);
    scan->form.planes =
        fields & ((2U << (scan->form.candidates ? 0 : vh_variable_slot_count(table))) - 1);

    /* After a restart, a published version needs pinning anew. */
    vh_status status =
        table->snapshot ? count_once(table, table->snapshot, false, &scan->size) : VH_ABORTED;
    if (status == VH_ABORTED && (!table->snapshot || table->published)) {
        scan->snapshot = ++table->client->last_serial;
        status = count(table, scan->snapshot, &scan->size);
    }
    VH_TRY(status);
    ask(scan, 0);
    *out = g_steal_pointer(&scan);
    return VH_OK;
}

vh_table_size vh_table_scan_size(const vh_table_scan *scan)
{
    return scan->size;
}

static vh_status unpack(const vh_table_scan *scan, const vh_query *answered, vh_table_page *out)
{
    vh_column columns[VH_MAX_COLUMNS];
    vh_payload_reader reader = {&answered->answer};
    int count =
        vh_page_columns(scan->table, &scan->form, (int64_t)answered->reply->sizes[0], out, columns);
    for (const vh_column *c = columns; c < columns + count; c++) {
        VH_TRY(vh_tensor_new(c->dtype, &c->shape, c->tensor));
        VH_TRY(
            vh_payload_take_into(&reader, vh_tensor_bytes(*c->tensor), vh_tensor_data(*c->tensor)));
    }
    return VH_OK;
}

/* A failure leaves the scan where it was. */
static vh_status take_page(vh_table_scan *scan, vh_table_page *out)
{
    VH_TRY(vh_query_wait(scan->next));
    const vh_reply *reply = scan->next->reply;
    VH_REQUIRE(reply->n_sizes == 2);
    if (reply->sizes[0] > 0)
        VH_TRY(unpack(scan, scan->next, out));
    uint64_t cursor = reply->sizes[1];
    g_clear_pointer(&scan->next, vh_query_free);
    if (cursor > 0 || ++scan->shard < scan->table->slice_count)
        ask(scan, cursor);
    return VH_OK;
}

vh_status vh_table_scan_next(vh_table_scan *scan, vh_table_page *out)
{
    VH_REQUIRE(scan && out);
    *out = (vh_table_page){0};
    VH_TAKE_TURN(scan->table->client);
    vh_status status = VH_OK;
    while (status == VH_OK && scan->next && !out->ids)
        status = take_page(scan, out);
    if (status != VH_OK)
        vh_table_page_clear(out);
    return vh_context(status, "table '%s'", scan->table->name);
}

void vh_table_scan_free(vh_table_scan *scan)
{
    if (!scan || scan->table->client->process != getpid())
        return;
    vh_client *client = vh_client_ref(scan->table->client);
    bool open = vh_turn_insist(client);
    scan_end(scan);
    if (open)
        vh_turn_end(client);
    vh_client_unref(client);
}
