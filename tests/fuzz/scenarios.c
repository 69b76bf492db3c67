#include "tests/fuzz/scenarios.h"

#include "tests/support/store.h"
#include "varhold/round.h"
#include "varhold/server.h"
#include "varhold/snapshot.h"
#include "varhold/table.h"

#define ROWS VH_SHAPE(4, 2)

static vh_status create(vh_client *client, vh_variable_spec spec, vh_variable **out)
{
    spec.dtype = VH_FLOAT32;
    spec.shape = *ROWS;
    g_autoptr(vh_tensor) ones = filled_with(1, ROWS);
    return vh_client_create(client, &spec, ones, 0, out);
}

static vh_status read_back(const vh_variable *variable)
{
    g_autoptr(vh_tensor) value = NULL;
    VH_TRY(vh_variable_read(variable, &value));
    return vh_variable_stat(variable, &(vh_variable_state){0});
}

static vh_status update_rows(vh_client *client)
{
    vh_optimizer adam = vh_optimizer_defaults(VH_ADAM);
    g_autoptr(vh_variable) w = NULL;
    g_autoptr(vh_tensor) ids = tensor_of(VH_INT64, VH_SHAPE(4), (int64_t[]){3, 0, 3, 1});
    g_autoptr(vh_tensor) rows = filled_with(2, ROWS), gathered = NULL, corner = NULL;
    VH_TRY(create(client, (vh_variable_spec){"w", .layout = {2}, .optimizer = &adam}, &w));
    VH_TRY(vh_variable_push(w, NULL, rows, VH_NO_WAIT));
    VH_TRY(vh_variable_push(w, ids, rows, VH_NO_WAIT));
    VH_TRY(vh_variable_scatter(w, VH_MAX, ids, rows, 0));
    VH_TRY(vh_variable_set_learning_rate(w, 0.5, 0));
    VH_TRY(vh_variable_gather(w, ids, &gathered));
    VH_TRY(vh_variable_read_box(w, &(vh_box){{1, 1}, {2, {2, 1}}}, &corner));
    return read_back(w);
}

static vh_status train_a_step(vh_client *client)
{
    static const vh_instruction program[] = {
        {VH_DO_LOAD}, {VH_DO_OPERAND}, {VH_DO_MULTIPLY, 0, 1}, {VH_DO_STORE, 0, 2}};
    g_autoptr(vh_variable) w = NULL, m = NULL;
    g_autoptr(vh_tensor) rows = filled_with(2, ROWS);
    VH_TRY(create(client, (vh_variable_spec){"w"}, &w));
    VH_TRY(create(client, (vh_variable_spec){"m", .layout.beside = w}, &m));
    vh_progress progress = {"job"};
    VH_TRY(vh_client_claim_progress(client, "job", &progress.step));
    progress.step++;
    vh_update updates[] = {
        {VH_PROGRAM, {w}, rows, .program = program, .program_length = G_N_ELEMENTS(program)},
        {VH_TF_MOMENTUM, {w, m}, rows, .scalars = (double[]){0.1, 0.9, 0}, .scalar_count = 3},
    };
    return vh_client_update(client, updates, G_N_ELEMENTS(updates), &progress, 0);
}

static vh_status replace_values(vh_client *client)
{
    g_autoptr(vh_variable) w = NULL, moved = NULL;
    g_autoptr(vh_tensor) rows = filled_with(2, ROWS);
    vh_variable_state state;
    VH_TRY(create(client, (vh_variable_spec){"w", .layout = {2, 1}}, &w));
    VH_TRY(vh_variable_assign(w, rows, 0));
    VH_TRY(vh_variable_stat(w, &state));
    VH_TRY(vh_variable_compare_and_assign(w, state.version, rows, 0, &(bool){0}));
    VH_TRY(vh_variable_move(w, &(vh_layout){3}, &moved));
    return vh_variable_delete(moved, 0);
}

static vh_status count_and_keep_strings(vh_client *client)
{
    g_autoptr(vh_variable) counter = NULL, words = NULL, again = NULL;
    g_autoptr(vh_tensor) one = tensor_of(VH_INT64, VH_SCALAR, &(int64_t){1}), sum = NULL;
    g_autoptr(vh_tensor) text =
        tensor_of(VH_STRING, VH_SHAPE(2), (vh_string[]){{"one", 3}, {"three", 5}});
    VH_TRY(vh_client_create(client, &(vh_variable_spec){"counter"}, one, 0, &counter));
    VH_TRY(vh_variable_increment(counter, one, &sum));
    VH_TRY(vh_client_create(client, &(vh_variable_spec){"words"}, text, 0, &words));
    VH_TRY(vh_client_find(client, "words", &again));
    return read_back(again);
}

static vh_status read_and_free(vh_snapshot *snapshot)
{
    const vh_variable_list *list = vh_snapshot_variables(snapshot);
    vh_status status = VH_OK;
    for (size_t i = 0; status == VH_OK && i < list->count; i++)
        status = read_back(list->items[i]);
    vh_snapshot_free(snapshot);
    return status;
}

static vh_status publish_and_watch(vh_client *client)
{
    g_autoptr(vh_variable) w = NULL;
    vh_snapshot *snapshot;
    VH_TRY(create(client, (vh_variable_spec){"w", .layout = {2}}, &w));
    VH_TRY(vh_client_publish(client, "topic", (const vh_variable *[]){w}, 1, NULL));
    VH_TRY(vh_client_watch(client, "topic", 0, 60, &snapshot));
    VH_TRY(read_and_free(snapshot));
    VH_TRY(add_to_all(w, 1, VH_NO_WAIT));
    VH_TRY(vh_client_snapshot(client, "", VH_WITH_HIDDEN, &snapshot));
    return read_and_free(snapshot);
}

/* Rows of a variable this large are stored as patches, and with slots as the updates themselves. */
static vh_status change_few_rows(vh_client *client)
{
    vh_optimizer adam = vh_optimizer_defaults(VH_ADAM);
    vh_variable_spec spec = {"w", VH_FLOAT32, *VH_SHAPE(512, 16), .optimizer = &adam};
    g_autoptr(vh_variable) w = NULL;
    g_autoptr(vh_tensor) ids = tensor_of(VH_INT64, VH_SHAPE(4), (int64_t[]){300, 0, 7, 511});
    g_autoptr(vh_tensor) rows = filled_with(2, VH_SHAPE(4, 16));
    VH_TRY(vh_client_create(client, &spec, NULL, 0, &w));
    VH_TRY(vh_variable_push(w, ids, rows, 0));
    VH_TRY(vh_variable_scatter(w, VH_ADD, ids, rows, 0));
    return vh_variable_push(w, ids, rows, 0);
}

static vh_status create_table(vh_client *client, int64_t admit_after, vh_variable **out)
{
    vh_optimizer adagrad = vh_optimizer_defaults(VH_ADAGRAD);
    vh_table_settings settings = vh_table_defaults();
    settings.admit_after = admit_after;
    settings.expire_after_steps = admit_after > 1 ? 2 : 0;
    vh_variable_spec spec = {"t", VH_FLOAT32, *VH_SHAPE(0, 2), .optimizer = &adagrad,
                             .table = &settings};
    return vh_client_create(client, &spec, NULL, 0, out);
}

static vh_tensor *table_ids(void)
{
    return tensor_of(VH_INT64, VH_SHAPE(4), (int64_t[]){-5, 1 << 30, -5, 6});
}

static vh_status use_bags(vh_client *client)
{
    g_autoptr(vh_variable) table = NULL;
    g_autoptr(vh_tensor) ids = table_ids(), rows = filled_with(2, ROWS);
    g_autoptr(vh_tensor) weights = filled_with(3, VH_SHAPE(4));
    g_autoptr(vh_tensor) offsets = tensor_of(VH_INT64, VH_SHAPE(4), (int64_t[]){0, 0, 1, 3});
    vh_bags bags = {offsets, weights};
    VH_TRY(create_table(client, 2, &table));
    vh_read read = {table, .ids = ids, .bags = &bags};
    VH_TRY(vh_client_read(client, &read, 1, 0));
    vh_tensor_free(read.value);
    VH_TRY(vh_client_update(client, &(vh_update){VH_PUSH, {table}, rows, ids, .bags = &bags}, 1,
                            NULL, 0));
    VH_TRY(vh_variable_push(table, ids, rows, 0));
    VH_TRY(vh_table_remove(table, ids, 0));
    return vh_table_count(table, &(vh_table_size){0});
}

static vh_status copy_pages(vh_table_scan *scan, vh_transaction *into, const vh_variable *table)
{
    vh_variable_spec spec = {"copy", VH_FLOAT32, *VH_SHAPE(0, 2),
                             .table = vh_variable_table(table)};
    g_autoptr(vh_variable) copy = NULL;
    VH_TRY(vh_transaction_create(into, &spec, NULL, &copy));
    for (vh_table_page page;;) {
        VH_TRY(vh_table_scan_next(scan, &page));
        if (!page.ids)
            return vh_transaction_commit(into, 0);
        vh_status status = vh_transaction_write_page(into, copy, &page);
        vh_table_page_clear(&page);
        VH_TRY(status);
    }
}

static vh_status copy_a_table(vh_client *client)
{
    g_autoptr(vh_variable) table = NULL;
    g_autoptr(vh_tensor) ids = table_ids(), rows = filled_with(2, ROWS), gathered = NULL;
    VH_TRY(create_table(client, 1, &table));
    VH_TRY(vh_variable_push(table, ids, rows, 0));
    VH_TRY(vh_client_publish(client, "topic", (const vh_variable *[]){table}, 1, NULL));
    VH_TRY(vh_variable_gather(table, ids, &gathered));
    vh_table_scan *scan;
    vh_transaction *transaction;
    VH_TRY(vh_table_scan_open(table, VH_SCAN_VALUES, &scan));
    vh_status status = vh_transaction_begin(client, 0, &transaction);
    if (status == VH_OK)
        status = copy_pages(scan, transaction, table);
    vh_transaction_free(transaction);
    vh_table_scan_free(scan);
    return status;
}

static vh_status take_steps(vh_member *member, const vh_variable *w)
{
    g_autoptr(vh_tensor) ids = tensor_of(VH_INT64, VH_SHAPE(4), (int64_t[]){3, 0, 3, 1});
    g_autoptr(vh_tensor) rows = filled_with(2, ROWS);
    for (int step = 0; step < 2; step++) {
        VH_TRY(vh_member_next(member, 0, &(vh_assignment){0}));
        VH_TRY(vh_member_update(member, &(vh_update){VH_PUSH, {w}, rows, step ? ids : NULL}, 1, 0));
    }
    return VH_OK;
}

static vh_status train_as(vh_client *client, vh_consistency consistency)
{
    vh_optimizer sgd = vh_optimizer_defaults(VH_SGD);
    g_autoptr(vh_variable) w = NULL;
    VH_TRY(create(client, (vh_variable_spec){"w", .layout = {2}, .optimizer = &sgd}, &w));
    vh_member *member;
    vh_member_options options = {sizeof options, "job", 0, 1, consistency, .steps = 2};
    VH_TRY(vh_member_join(client, &options, &member));
    vh_status status = take_steps(member, w);
    if (status == VH_OK)
        return vh_member_leave(member, NULL);
    vh_member_free(member);
    return status;
}

static vh_status train_in_rounds(vh_client *client)
{
    return train_as(client, (vh_consistency){VH_SYNCHRONOUS});
}

static vh_status train_within_a_bound(vh_client *client)
{
    return train_as(client, (vh_consistency){VH_BOUNDED, .staleness = 1});
}

/* The inputs in tests/fuzz/found pick these by number, so add to the end. */
static vh_status (*const scenarios[])(vh_client *) = {
    update_rows,     train_a_step, replace_values, count_and_keep_strings, publish_and_watch,
    change_few_rows, use_bags,     copy_a_table,   train_in_rounds,        train_within_a_bound,
};

size_t scenario_count(void)
{
    return G_N_ELEMENTS(scenarios);
}

static const char *const addresses[] = {"inproc://fuzz-0", "inproc://fuzz-1", NULL};
static uint64_t draws;

static uint64_t draw(void *)
{
    return ++draws * 0x9e3779b97f4a7c15U;
}

vh_status scenario_run(size_t number, vh_network network, const vh_client_options *options)
{
    draws = 0;
    network.random = draw;
    network.simulated = true;
    vh_client *client;
    VH_TRY(vh_client_start(network, addresses, options, &client));
    vh_status status = scenarios[number](client);
    vh_client_free(client);
    return status;
}

static struct {
    vh_network real;
    GByteArray *const *requests, *replies;
} tap;

static void send_tapped(void *context, size_t peer, const vh_message *message)
{
    seed_add_message(tap.requests[peer], PIECE_REQUEST, 0, message);
    tap.real.send(context, peer, message);
}

static vh_event wait_tapped(void *context, double seconds)
{
    vh_event event = seconds > 0 ? tap.real.wait(context, 60) : (vh_event){0};
    if (event.kind == VH_EVENT_MESSAGE)
        seed_add_message(tap.replies, PIECE_REPLY, event.peer, &event.message);
    else if (event.kind == VH_EVENT_UP)
        seed_add_choice(tap.replies, event.peer);
    return event;
}

/* A client whose clock stands still sends no pings, which a replay would lack. */
static double never_later(void *)
{
    return 1;
}

static void *serve(void *server)
{
    return GINT_TO_POINTER(vh_server_run(server));
}

void scenario_record(size_t number, GByteArray *const *requests, GByteArray *replies)
{
    vh_server *servers[SCENARIO_SERVERS];
    GThread *threads[SCENARIO_SERVERS];
    char *folders[SCENARIO_SERVERS];
    for (int i = 0; i < SCENARIO_SERVERS; i++) {
        folders[i] = make_scratch();
        vh_server_options options = {sizeof options, addresses[i]};
        assert_ok(vh_server_open(folders[i], &options, &servers[i]));
        threads[i] = g_thread_new("server", serve, servers[i]);
    }
    tap.requests = requests;
    tap.replies = replies;
    assert_ok(vh_network_dial(addresses, NULL, NULL, &tap.real));
    vh_network tapped = tap.real;
    tapped.send = send_tapped;
    tapped.wait = wait_tapped;
    tapped.now = never_later;
    assert_ok(scenario_run(number, tapped, NULL));
    for (int i = 0; i < SCENARIO_SERVERS; i++) {
        vh_server_stop(servers[i]);
        assert_null(g_thread_join(threads[i]));
        vh_server_free(servers[i]);
        remove_scratch(folders[i]);
    }
}
