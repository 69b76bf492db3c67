#include "worker/runtime/train/job.h"

#include "common/crc.h"
#include "worker/kernels/op.h"
#include "worker/runtime/session/record.h"

/* The settings, and what a message says when one differs. */
static const struct {
    const char *key, *difference;
    bool shows_values;
} compared[] = {
    {"batch", "another batch size", true},
    {"workers", "another number of workers", true},
    {"seed", "another seed", true},
    {"graph", "another graph, or other constants in it such as optimizer settings", false},
};

static uint64_t digest_node(const vh_ir_node *node)
{
    uint64_t digest = vh_mix_text(0, node->op);
    const Vh__Tf__AttrValue *value = vh_ir_attr(node, "value", VH__TF__ATTR_VALUE__VALUE_TENSOR);
    if (value && value->tensor && value->tensor->dtype != VH_STRING) {
        g_autoptr(vh_arena) arena = vh_arena_new();
        ProtobufCBinaryData packed = vh_proto_pack(arena, value->tensor);
        digest = vh_mix(vh_mix_text(digest, node->name), vh_crc32c(0, packed.data, packed.len));
    }
    for (int i = 0; i < node->body_count; i++)
        for (int id = 0; id < node->bodies[i]->node_count; id++)
            digest += digest_node(node->bodies[i]->nodes[id]);
    return vh_mix(digest, vh_node_flag(node, "use_nesterov", false));
}

/* A sum over the nodes that the targets need, so that their order in the file does not matter. */
static uint64_t digest_graph(const vh_step_query *query)
{
    const vh_ir_graph *graph = query->session->model->graph;
    g_autofree bool *is_needed = g_new0(bool, graph->node_count);
    for (guint i = 0; i < query->targets->len; i++)
        is_needed[((const vh_ir_node *)query->targets->pdata[i])->id] = true;
    uint64_t digest = 0;
    for (int id = graph->node_count - 1; id >= 0; id--) {
        const vh_ir_node *node = graph->nodes[id];
        if (!is_needed[id])
            continue;
        digest += digest_node(node);
        for (int i = 0; i < node->input_count; i++)
            is_needed[node->inputs[i].node->id] = true;
        for (int i = 0; i < node->control_count; i++)
            is_needed[node->controls[i]->id] = true;
    }
    return digest;
}

static json_t *describe(const vh_job *job, const vh_batches *batches, int64_t batch)
{
    json_t *data = json_object();
    for (size_t i = 0; i < batches->count; i++) {
        vh_ir_output feed = g_array_index(batches->query.feeds, vh_ir_output, i);
        g_autofree char *name = g_strdup_printf("%s:%d", feed.node->name, feed.index);
        json_object_set_new(
            data, name, json_sprintf("%016" PRIx64, vh_source_fingerprint(&batches->sources[i])));
    }
    return json_pack("{ss so so so so so}", "variable", job->cell->variable->name, "batch",
                     json_sprintf("%" PRId64, batch), "workers", json_sprintf("%d", job->workers),
                     "seed", json_sprintf("%" PRIu64, job->session->runtime->seed), "graph",
                     json_sprintf("%016" PRIx64, digest_graph(&batches->query)), "data", data);
}

vh_status vh_job_init(vh_job *job, const vh_batches *batches, const vh_train_options *options)
{
    const vh_step_query *query = &batches->query;
    *job = (vh_job){query->session, options->rank, options->workers};
    VH_CHECK(vh_plan_writes(query->plan, &job->cell) && job->session->runtime->cells.count > 0,
             "the step changes no variable, so there is nothing to train");
    if (!job->cell)
        job->cell = job->session->runtime->cells.items;
    const vh_ir_node *target = query->targets->pdata[0];
    job->name = g_strconcat(query->signature ? query->signature->key : target->name, "@",
                            job->cell->variable->name, NULL);
    g_autofree char *key = g_strconcat("train/", job->name, NULL);
    job->key = vh_scoped_name(job->session->scope, key);
    job->settings = describe(job, batches, options->loop.batch);
    VH_CHECK(job->settings && g_utf8_validate(job->name, -1, NULL), "a name is not UTF-8");
    return VH_OK;
}

void vh_job_clear(vh_job *job)
{
    g_free(job->name);
    g_free(job->key);
    vh_member_free(job->member);
    json_decref(job->settings);
}

static vh_status compare(const vh_job *job, const json_t *stored)
{
    for (size_t i = 0; i < G_N_ELEMENTS(compared); i++) {
        const char *old = vh_record_text(stored, compared[i].key);
        const char *now = vh_record_text(job->settings, compared[i].key);
        if (strcmp(old, now) == 0)
            continue;
        g_autofree char *values = g_strdup_printf(" (%s, not %s)", old, now);
        return vh_fail(VH_MISMATCH, "the store was trained with %s%s; " VH_WAYS_OUT,
                       compared[i].difference, compared[i].shows_values ? values : "");
    }
    const char *feed;
    json_t *print;
    json_object_foreach (json_object_get(job->settings, "data"), feed, print) {
        if (!json_equal(print, json_object_get(json_object_get(stored, "data"), feed)))
            return vh_fail(VH_MISMATCH,
                           "the store was trained on other data for '%s'; " VH_WAYS_OUT, feed);
    }
    return VH_OK;
}

/* Ranks that the record does not know may have progress from a job whose variables are gone. */
static vh_status store_settings(const vh_job *job, vh_record *record, int known_ranks)
{
    g_autoptr(vh_transaction) transaction = NULL;
    VH_TRY(vh_transaction_begin(job->session->client, 0, &transaction));
    VH_TRY(vh_transaction_reset_job(transaction, job->key, known_ranks, job->workers));
    json_object_set(record->jobs, job->name, job->settings);
    return vh_record_commit(record, transaction);
}

static vh_status join(const vh_job *job, vh_record *record)
{
    const json_t *stored = json_object_get(record->jobs, job->name);
    if (!stored)
        return store_settings(job, record, 0);
    vh_status status = compare(job, stored);
    if (status == VH_OK || job->session->conflict != VH_KEEP)
        return status;
    gint64 known_ranks = 0;
    g_ascii_string_to_signed(vh_record_text(stored, "workers"), 10, 0, INT_MAX, &known_ranks, NULL);
    return store_settings(job, record, (int)known_ranks);
}

static vh_status forget(const vh_job *job, vh_record *record)
{
    g_autoptr(vh_transaction) transaction = NULL;
    VH_TRY(vh_transaction_begin(job->session->client, 0, &transaction));
    json_object_del(record->jobs, job->name);
    return vh_record_commit(record, transaction);
}

static vh_status edit_record(const vh_job *job, vh_status (*edit)(const vh_job *, vh_record *))
{
    vh_status status;
    int attempts = 0;
    do {
        g_auto(vh_record) record = {0};
        status = vh_record_read(job->session->client, job->session->scope, &record);
        if (status == VH_OK)
            status = edit(job, &record);
    } while (vh_should_retry(status, &attempts));
    return status;
}

vh_status vh_job_join(vh_job *job, const vh_consistency *consistency, uint64_t steps)
{
    VH_TRY(edit_record(job, join));
    vh_member_options options = {sizeof options, job->key, job->rank,        job->workers,
                                 *consistency,   steps,    .any_share = true};
    return vh_member_join(job->session->client, &options, &job->member);
}

vh_status vh_job_forget(vh_job *job)
{
    return edit_record(job, forget);
}

vh_status vh_job_is_recorded(const vh_job *job, bool *out)
{
    g_auto(vh_record) record = {0};
    vh_status status = vh_record_read(job->session->client, job->session->scope, &record);
    *out = status == VH_OK && json_object_get(record.jobs, job->name);
    return status == VH_ABORTED ? VH_OK : status;
}
