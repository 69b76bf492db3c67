/* Models, binary or text, through loading and planning; and parcels into a worker's session. */
#include "common/clock.h"
#include "common/wire.h"
#include "tests/fuzz/targets.h"
#include "worker/graph/loading.h"
#include "worker/kernels/op.h"
#include "worker/runtime/remote/guest.h"

/* A graph may loop for ever, or wait for a tensor that never comes. */
#define STEP_SECONDS 0.05
#define SEED_SECONDS 60

static const struct {
    const char *path;
    vh_dtype output; /* Of "y", in those that need no store. */
} models[] = {
    {VH_TEST_SOURCE_DIR "/tests/fuzz/models/functions.pbtxt", VH_BOOL},
    {VH_TEST_SOURCE_DIR "/tests/fuzz/models/frames.pbtxt", VH_INT32},
    {VH_TEST_SOURCE_DIR "/tests/fuzz/models/constants.pbtxt", VH_INT64},
};

static const char *const paths[] = {"x.meta", "x.pb", "saved_model.pb"};

static vh_op_table *all_ops(void)
{
    static vh_op_table *ops;
    if (!ops) {
        ops = vh_op_table_new();
        vh_part_add_ops(ops);
    }
    return ops;
}

static bool is_placeholder(const vh_ir_node *node)
{
    return strcmp(node->op, "Placeholder") == 0;
}

/* Feeds the placeholders, and fetches "y" or else runs every node that may change a variable. */
static vh_status plan(const vh_model *model)
{
    g_autoptr(GArray) feeds = g_array_new(false, false, sizeof(vh_ir_output));
    g_autoptr(GPtrArray) targets = g_ptr_array_new();
    vh_ir_output fetch = {0};
    for (int i = 0; i < model->graph->node_count; i++) {
        vh_ir_node *node = model->graph->nodes[i];
        if (is_placeholder(node))
            g_array_append_vals(feeds, &(vh_ir_output){node}, 1);
        else if (strcmp(node->name, "y") == 0)
            fetch.node = node;
        else if (strstr(node->op, "Apply"))
            g_ptr_array_add(targets, node);
    }
    vh_plan_request request = {
        (vh_ir_output *)feeds->data, &fetch,      (const vh_ir_node **)targets->pdata, feeds->len,
        fetch.node != NULL,          targets->len};
    g_autoptr(vh_runtime) runtime = vh_runtime_new(model, all_ops(), NULL, NULL, 0);
    g_autoptr(vh_plan) planned = NULL;
    return vh_runtime_plan(runtime, &request, &planned);
}

static vh_status run_model(piece_reader *input)
{
    const char *path = paths[pieces_choose(input, G_N_ELEMENTS(paths))];
    pieces_write_file(input, path);
    g_autoptr(vh_model) model = NULL;
    VH_TRY(vh_model_load(path, NULL, all_ops(), &model));
    return plan(model);
}

static vh_model *load(const char *path)
{
    size_t size;
    g_autofree char *contents = contents_of(path, &size);
    given_bytes(paths[0], contents, size);
    vh_model *model;
    assert_ok(vh_model_load(paths[0], NULL, all_ops(), &model));
    return model;
}

static void add_model(GPtrArray *seeds, const char *path)
{
    g_autoptr(vh_model) model = load(path);
    GByteArray *as_given = seed_new(seeds), *binary = seed_new(seeds);
    seed_add_choice(as_given, 0);
    seed_add_file(as_given, path);
    seed_add_choice(binary, 0);
    seed_add_proto(binary, model->meta);
}

static void make_model_seeds(GPtrArray *seeds)
{
    for (size_t i = 0; i < G_N_ELEMENTS(models); i++)
        add_model(seeds, models[i].path);
    add_model(seeds, VH_TEST_SOURCE_DIR "/examples/fashion/model.meta");
}

const fuzz_target fuzz_graphs = {"graphs", run_model, make_model_seeds};

/* The addresses are removed, so that no input makes the worker dial anyone. */
static void deliver(vh_guest *guest, vh_message *message)
{
    vh_parcel *parcel;
    if (vh_parcel_open(message, &parcel) != VH_OK)
        return;
    if (parcel->header->open)
        parcel->header->open->n_servers = parcel->header->open->n_workers = 0;
    vh_guest_deliver(guest, parcel);
}

static vh_status take_results(GAsyncQueue *outbox)
{
    vh_status status = VH_OK;
    for (vh_outgoing *sent; (sent = g_async_queue_try_pop(outbox)); g_free(sent)) {
        g_autoptr(vh_parcel) parcel = NULL;
        assert_ok(vh_parcel_open(&sent->message, &parcel));
        const Vh__Remote__Parcel *header = parcel->header;
        if (header->status != VH_OK && !strstr(header->error, "it knows no request"))
            status = vh_fail(header->status, "%s", header->error);
    }
    return status;
}

static vh_status run_parcels(piece_reader *input)
{
    vh_host host = {all_ops(), .outbox = g_async_queue_new()};
    static vh_listener *listener;
    if (!listener)
        assert_ok(vh_listener_open("inproc://fuzz-worker", NULL, &listener));
    host.listener = listener;
    vh_guest *guest = vh_guest_new(&host, 1);
    piece last;
    vh_message message;
    while (pieces_next_message(input, PIECE_PARCEL, &last, &message))
        deliver(guest, &message);
    Vh__Remote__Parcel farewell = vh_parcel_header(VH_PARCEL(RESULT));
    vh_message_set_header(&message, &farewell);
    deliver(guest, &message);

    double end = vh_now() + (g_getenv("VARHOLD_FUZZ") ? STEP_SECONDS : SEED_SECONDS);
    while (!vh_guest_has_left(guest) && vh_now() < end)
        vh_listener_wait(listener, STEP_SECONDS);
    vh_guest_free(guest);
    g_autoptr(GAsyncQueue) outbox = host.outbox;
    return take_results(outbox);
}

static Vh__Remote__Node *wire_node(vh_arena *arena, const vh_ir_node *node)
{
    Vh__Remote__Node *wire = vh_proto_new(arena, &vh__remote__node__descriptor);
    wire->original = node->id;
    wire->kind = is_placeholder(node) ? VH_PART_NODE(RECEIVE) : VH_PART_NODE(COPY);
    wire->dtype = VH_INT32;
    for (int i = 0; i < node->input_count; i++) {
        VH_WIRE_APPEND(arena, wire, inputs, node->inputs[i].node->id);
        VH_WIRE_APPEND(arena, wire, inputs, node->inputs[i].index);
    }
    for (int i = 0; i < node->control_count; i++)
        VH_WIRE_APPEND(arena, wire, controls, node->controls[i]->id);
    return wire;
}

/* The whole graph as one part, which receives its placeholder and sends "y" home. */
static Vh__Remote__Part *wire_graph(vh_arena *arena, const vh_ir_graph *graph, vh_dtype output)
{
    Vh__Remote__Part *part = vh_proto_new(arena, &vh__remote__part__descriptor);
    for (int i = 0; i < graph->node_count; i++)
        VH_WIRE_APPEND(arena, part, nodes, wire_node(arena, graph->nodes[i]));
    vh_ir_output y = {g_hash_table_lookup(graph->by_name, "y")};
    Vh__Remote__Node *send =
        wire_node(arena, &(vh_ir_node){.op = "", .input_count = 1, .inputs = &y});
    send->kind = VH_PART_NODE(SEND);
    send->dtype = output;
    VH_WIRE_APPEND(arena, part, targets, part->n_nodes);
    VH_WIRE_APPEND(arena, part, nodes, send);
    return part;
}

static void add_session(GByteArray *seed, const vh_model *model, vh_dtype output)
{
    Vh__Remote__Open open = VH__REMOTE__OPEN__INIT;
    open.version = VH_REMOTE_VERSION;
    open.format = model->format;
    open.node_count = model->graph->node_count;
    Vh__Remote__Parcel header = vh_parcel_header(VH_PARCEL(OPEN));
    header.open = &open;
    seed_add_proto(seed, model->meta);
    seed_add_proto(seed, &header);

    header = vh_parcel_header(VH_PARCEL(REGISTER));
    seed_add_proto(seed, wire_graph(model->arena, model->graph, output));
    seed_add_proto(seed, &header);

    g_autoptr(vh_tensor) one = tensor_of(VH_INT32, VH_SCALAR, &(int32_t){1});
    g_auto(vh_message) feed = {0};
    assert_ok(vh_parcel_pack_tensor(vh_parcel_header(VH_PARCEL(TENSOR)), one, &feed));
    seed_add_message(seed, PIECE_PARCEL, 0, &feed);
    header = vh_parcel_header(VH_PARCEL(RUN));
    seed_add_proto(seed, &header);
}

static void make_parcel_seeds(GPtrArray *seeds)
{
    for (size_t i = 0; i < G_N_ELEMENTS(models); i++) {
        g_autoptr(vh_model) model = load(models[i].path);
        add_session(seed_new(seeds), model, models[i].output);
    }
}

const fuzz_target fuzz_parcels = {"parcels", run_parcels, make_parcel_seeds};
