/* Promise 3 in a story: a job whose workers and servers die ends with the bits of a calm one. */
#include "tests/support/story.h"

#include "common/crc.h"
#include "tests/support/workers.h"

#define STEPS 10
#define WIDTH 16
#define ROWS 800 /* Enough for each slice to be stored by patches and updates. */

typedef struct {
    vh_variable *dense, *table;
} model;

static void model_clear(model *m)
{
    vh_variable_free(m->dense);
    vh_variable_free(m->table);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(model, model_clear)

static vh_status open_model(vh_client *client, model *m)
{
    vh_optimizer adam = vh_optimizer_defaults(VH_ADAM);
    vh_table_settings settings = vh_table_defaults();
    vh_variable_spec dense = {
        "dense", VH_FLOAT32, {2, {ROWS, WIDTH}}, {vh_client_shard_count(client)}, &adam};
    vh_variable_spec table = {"table", VH_FLOAT32, {2, {0, WIDTH}}, {0}, &adam, .table = &settings};
    VH_TRY(vh_client_create(client, &dense, NULL, 0, &m->dense));
    return vh_client_create(client, &table, NULL, 0, &m->table);
}

static vh_status make_step(const model *m, uint64_t step, unsigned flags)
{
    int64_t rows[] = {(int64_t)step % 3, ROWS / 2 + (int64_t)step % 2, ROWS - 1};
    g_autoptr(vh_tensor) ids = tensor_of(VH_INT64, VH_SHAPE(3), rows);
    g_autoptr(vh_tensor) gradient = filled_with((float)step - 4.5F, VH_SHAPE(3, WIDTH));
    vh_update updates[] = {{step % 4 ? VH_PUSH : VH_SUBTRACT, {m->dense}, gradient, ids},
                           {VH_PUSH, {m->table}, gradient, ids}};
    return vh_client_update(m->dense->client, updates, 2, &(vh_progress){"solo", step}, flags);
}

static vh_status train(story *s, vh_client *client)
{
    g_auto(model) m = {0};
    uint64_t step;
    VH_TRY(open_model(client, &m));
    VH_TRY(vh_client_claim_progress(client, "solo", &step));
    assert_in_range(step, s->steps_confirmed, STEPS);
    while (step++ < STEPS) {
        VH_TRY(make_step(&m, step, story_roll(s, 4) ? VH_NO_WAIT : 0));
        sim_sleep(s->sim, story_roll(s, 8) * 1e-3);
    }
    VH_TRY(vh_client_flush(client));
    s->steps_confirmed = STEPS;
    return VH_OK;
}

void story_train(vh_sim *sim, void *context)
{
    story *s = context;
    for (int deaths = 0; s->steps_confirmed < STEPS;) {
        vh_client *client = sim_connect(sim);
        if (s->clients_die && deaths++ < 3 && story_roll(s, 2))
            sim_kill_after(sim, client, 1 + story_roll(s, 40));
        vh_status status = train(s, client);
        if (status != VH_ABORTED)
            story_accepts(s, client, status);
        sim_end_client(client);
    }
    s->working--;
}

static uint32_t trained_bits(vh_client *client)
{
    g_auto(model) m = {0};
    assert_ok(open_model(client, &m));
    int64_t rows[] = {0, 1, 2, ROWS / 2, ROWS / 2 + 1, ROWS - 1};
    g_autoptr(vh_tensor) ids = tensor_of(VH_INT64, VH_SHAPE(G_N_ELEMENTS(rows)), rows);
    vh_read reads[] = {{m.dense}, {m.table, .ids = ids}};
    assert_ok(vh_client_read(client, reads, 2, VH_PER_SERVER));
    uint32_t sum = 0;
    for (int i = 0; i < 2; i++) {
        g_autoptr(vh_tensor) value = reads[i].value;
        sum = vh_crc32c(sum, vh_tensor_data(value), vh_tensor_bytes(value));
    }
    return sum;
}

static uint32_t train_undisturbed(int servers)
{
    g_autoptr(vh_sim) sim = sim_new(servers, 0);
    story calm = {sim};
    vh_client *client = sim_connect(sim);
    assert_ok(train(&calm, client));
    return trained_bits(client);
}

void story_check_training(const story *s, vh_client *client)
{
    static uint32_t undisturbed[SIM_MAX_SERVERS + 1];
    if (!undisturbed[s->servers])
        undisturbed[s->servers] = train_undisturbed(s->servers);
    if (trained_bits(client) != undisturbed[s->servers])
        fail_msg("the faults have changed the result of training");
}

static sim_job job_of(vh_consistency consistency)
{
    sim_job job = {3, 4, consistency, .any_share = true};
    job.consistency.wait = 30;
    for (int rank = 0; rank < job.workers; rank++)
        job.ranks[rank].step_seconds = 0.005 * (1 + rank);
    return job;
}

static void check_synchronous_bits(const sim_job *job)
{
    static sim_job undisturbed;
    if (undisturbed.workers == 0) {
        g_autoptr(vh_sim) sim = sim_new(1, 0);
        undisturbed = job_of(job->consistency);
        sim_job_run(sim, &undisturbed, NULL);
    }
    assert_memory_equal(job->weights[0], undisturbed.weights[0], sizeof job->weights[0]);
}

void story_run_with_rounds(const story *s, bool servers_crash)
{
    static const vh_consistency modes[] = {{VH_SYNCHRONOUS},
                                           {VH_SYNCHRONOUS},
                                           {VH_SYNCHRONOUS, .quorum = 2},
                                           {VH_BOUNDED, .staleness = 1},
                                           {VH_ASYNCHRONOUS}};
    sim_job job = job_of(modes[story_roll(s, G_N_ELEMENTS(modes))]);
    sim_worker *mortal = &job.ranks[story_roll(s, job.workers)];
    if (s->clients_die && story_roll(s, 2)) {
        mortal->dies_after = 1 + story_roll(s, 40);
        mortal->restarts_after = 0.1;
    }
    sim_job_run(s->sim, &job, NULL);

    /* What a worker and a server both lose is lost. */
    if (mortal->died && servers_crash)
        return;
    assert_int_equal(job.most, 1);
    assert_in_range(job.missing, 0, mortal->died ? job.servers - 1 : 0);
    if (mortal->died || job.consistency.mode != VH_SYNCHRONOUS)
        return;
    assert_true(sim_job_servers_agree(&job));
    if (job.consistency.quorum == 0)
        check_synchronous_bits(&job);
}
