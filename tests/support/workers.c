#include "tests/support/workers.h"

#include <math.h>

#include "tests/support/store.h"

typedef struct {
    sim_worker *worker;
    vh_client *client;
    vh_member *member;
    vh_variable *weights, *tally;
} process;

static vh_status open_variables(process *p, const sim_job *job)
{
    int servers = vh_client_shard_count(p->client);
    vh_optimizer adam = vh_optimizer_defaults(VH_ADAM);
    adam.lr = 0.05;
    vh_variable_spec weights = {
        "weights", VH_FLOAT32, *VH_SHAPE(servers, SIM_WEIGHTS), {servers}, &adam};
    vh_variable_spec tally = {
        "tally", VH_INT32, *VH_SHAPE(job->workers * (int64_t)job->steps, servers), {servers, 1}};
    VH_TRY(vh_client_create(p->client, &weights, NULL, 0, &p->weights));
    return vh_client_create(p->client, &tally, NULL, 0, &p->tally);
}

static void close_variables(process *p)
{
    g_clear_pointer(&p->weights, vh_variable_free);
    g_clear_pointer(&p->tally, vh_variable_free);
}

static int times_applied(const vh_tensor *tally, uint64_t batch, int server)
{
    const int32_t *counts = vh_tensor_data(tally);
    return counts[batch * vh_tensor_shape(tally)->dims[1] + server];
}

static void note_staleness(sim_worker *worker, const vh_tensor *tally, uint64_t step)
{
    for (int server = 0; server < vh_tensor_shape(tally)->dims[1]; server++) {
        for (int share = 0; share < worker->job->workers; share++) {
            uint64_t seen = 0;
            while (seen + 1 < step &&
                   times_applied(tally, share * worker->job->steps + seen, server) > 0)
                seen++;
            worker->staleness = MAX(worker->staleness, step - 1 - seen);
        }
    }
}

/* Every row gets the same gradient, which depends on all of them. */
static void make_gradient(const sim_job *job, vh_assignment next, vh_tensor *weights)
{
    float (*rows)[SIM_WEIGHTS] = vh_tensor_data(weights);
    int batches = MAX(job->batches_at_once, 1);
    for (int i = 0; i < SIM_WEIGHTS; i++) {
        float least = INFINITY, most = -INFINITY, sum = 0;
        for (int server = 0; server < job->servers; server++) {
            least = MIN(least, rows[server][i]);
            most = MAX(most, rows[server][i]);
        }
        for (int share = next.share; share < next.share + batches; share++)
            sum += tanhf((least + most) / 2 - (float)i -
                         sinf((float)(next.step * SIM_MAX_WORKERS + share)));
        for (int server = 0; server < job->servers; server++)
            rows[server][i] = sum / (float)batches;
    }
}

static vh_status make_step(vh_sim *sim, process *p, vh_assignment next)
{
    sim_worker *worker = p->worker;
    vh_read reads[] = {{p->weights}, {p->tally}};
    VH_TRY(vh_client_read(p->client, reads, 2, VH_PER_SERVER));
    g_autoptr(vh_tensor) gradient = reads[0].value;
    g_autoptr(vh_tensor) tally = reads[1].value;
    note_staleness(worker, tally, next.step);
    make_gradient(worker->job, next, gradient);
    sim_sleep(sim, ++worker->steps == worker->freezes_after
                       ? worker->frozen_seconds
                       : worker->step_seconds * g_rand_double_range(sim_dice(sim), 0.9, 1.1));

    int64_t row = (int64_t)(next.share * worker->job->steps + next.step - 1);
    g_autoptr(vh_tensor) ids = tensor_of(VH_INT64, VH_SHAPE(1), &row);
    g_autoptr(vh_tensor) one = tensor_of(VH_INT32, VH_SCALAR, &(int32_t){1});
    vh_update updates[] = {{VH_PUSH, {p->weights}, gradient}, {VH_ADD, {p->tally}, one, ids}};
    return vh_member_update(p->member, updates, 2, VH_NO_WAIT);
}

static vh_status work(vh_sim *sim, process *p)
{
    sim_worker *worker = p->worker;
    const sim_job *job = worker->job;
    vh_member_options options = {
        sizeof options, "job",         (int)(worker - job->ranks), job->workers, job->consistency,
        job->steps,     job->any_share};
    VH_TRY(open_variables(p, job));
    VH_TRY(vh_member_join(p->client, &options, &p->member));
    if (worker->dies_after > 0 && !worker->died)
        sim_kill_after(sim, p->client, worker->dies_after);
    while (worker->leaves_after == 0 || worker->steps < worker->leaves_after) {
        vh_assignment next;
        VH_TRY(vh_member_next(p->member, 0, &next));
        if (next.step == 0)
            break;
        VH_TRY(make_step(sim, p, next));
    }
    worker->dropped = vh_member_dropped(p->member);
    return vh_member_leave(g_steal_pointer(&p->member), NULL);
}

static vh_status run_process(vh_sim *sim, sim_worker *worker)
{
    process p = {worker, sim_connect(sim)};
    vh_status status = work(sim, &p);
    vh_member_free(p.member);
    close_variables(&p);
    sim_kill_after(sim, p.client, 0);
    return status;
}

static void run_worker(vh_sim *sim, void *context)
{
    sim_worker *worker = context;
    sim_sleep(sim, worker->starts_at);
    vh_status status = run_process(sim, worker);
    worker->died = status == VH_CANCELLED && worker->dies_after > 0;
    if (worker->died && worker->restarts_after > 0) {
        sim_sleep(sim, worker->restarts_after);
        assert_ok(run_process(sim, worker));
    } else if (!worker->died) {
        assert_ok(status);
    }
    worker->ended_at = sim_now(sim);
}

static void take_stock(process *p, sim_job *job)
{
    g_autoptr(vh_tensor) weights = NULL;
    g_autoptr(vh_tensor) tally = NULL;
    assert_ok(vh_variable_read(p->weights, &weights));
    assert_ok(vh_variable_read(p->tally, &tally));
    memcpy(job->weights, vh_tensor_data(weights), vh_tensor_bytes(weights));
    job->fewest = INT_MAX;
    job->most = job->missing = 0;
    for (int server = 0; server < job->servers; server++) {
        for (uint64_t batch = 0; batch < job->workers * job->steps; batch++) {
            int times = times_applied(tally, batch, server);
            job->fewest = MIN(job->fewest, times);
            job->most = MAX(job->most, times);
            job->missing += times == 0;
        }
    }
}

void sim_job_run(vh_sim *sim, sim_job *job, const sim_actor *extra)
{
    assert_true(job->workers <= SIM_MAX_WORKERS);
    process observer = {.client = sim_connect(sim)};
    assert_ok(open_variables(&observer, job));
    job->servers = vh_client_shard_count(observer.client);
    sim_actor actors[SIM_MAX_WORKERS + 1];
    for (int rank = 0; rank < job->workers; rank++) {
        job->ranks[rank].job = job;
        job->ranks[rank].ended_at = 0;
        actors[rank] = (sim_actor){run_worker, &job->ranks[rank]};
    }
    if (extra)
        actors[job->workers] = *extra;
    sim_run(sim, actors, job->workers + (extra != NULL));
    *sim_faults_of(sim) = (sim_faults){0};
    take_stock(&observer, job);
    close_variables(&observer);
}

bool sim_job_has_ended(const sim_job *job)
{
    for (int rank = 0; rank < job->workers; rank++) {
        if (job->ranks[rank].ended_at == 0)
            return false;
    }
    return true;
}

static bool have_same_bits(const void *weights, const void *others)
{
    return memcmp(weights, others, SIM_WEIGHTS * sizeof(float)) == 0;
}

bool sim_job_servers_agree(const sim_job *job)
{
    for (int server = 1; server < job->servers; server++) {
        if (!have_same_bits(job->weights[server], job->weights[0]))
            return false;
    }
    return true;
}

bool sim_jobs_agree(const sim_job *job, const sim_job *other)
{
    return sim_job_servers_agree(job) && have_same_bits(job->weights[0], other->weights[0]);
}
