/* The four modes, with workers and servers that come and go. */
#include <math.h>

#include "tests/support/store.h"
#include "tests/support/workers.h"

#define STEPS 30
#define STEP_SECONDS 0.01
#define WAIT 5.0

static const vh_consistency asynchronous = {VH_ASYNCHRONOUS, .wait = WAIT};
static const vh_consistency bounded = {VH_BOUNDED, .staleness = 2, .wait = WAIT};
static const vh_consistency synchronous = {VH_SYNCHRONOUS, .wait = WAIT};
static const vh_consistency quorum = {VH_SYNCHRONOUS, .quorum = 3, .wait = WAIT};
static const vh_consistency *const modes[] = {&asynchronous, &bounded, &synchronous, &quorum};

static const sim_faults rough = {
    .lose = 0.002, .repeat = 0.01, .disconnect = 0.004, .crash = 0.004};

#define EACH_SEED(seed, count) for (uint32_t seed = 0; seed < seed_count(count); seed++)
#define assert_for(seed, condition)                      \
    do {                                                 \
        if (!(condition))                                \
            fail_msg("seed %u: %s", (seed), #condition); \
    } while (0)

static sim_job four_workers(const vh_consistency *consistency)
{
    sim_job job = {4, STEPS, *consistency, true};
    for (int rank = 0; rank < job.workers; rank++)
        job.ranks[rank].step_seconds = STEP_SECONDS;
    return job;
}

static void run_calmly(sim_job *job)
{
    g_autoptr(vh_sim) sim = sim_new(3, 1);
    sim_job_run(sim, job, NULL);
}

static double last_end(const sim_job *job)
{
    double end = 0;
    for (int rank = 0; rank < job->workers; rank++)
        end = MAX(end, job->ranks[rank].ended_at);
    return end;
}

static bool trained_each_batch_once(const sim_job *job)
{
    return job->fewest == 1 && job->most == 1;
}

static void four_workers_follow_one_at_four_times_the_batch(void **)
{
    sim_job four = four_workers(&synchronous), one = {1, STEPS, .batches_at_once = 4};
    run_calmly(&four);
    run_calmly(&one);
    assert_true(trained_each_batch_once(&four) && one.weights[0][SIM_WEIGHTS - 1] > 1);
    for (int i = 0; i < SIM_WEIGHTS; i++)
        assert_true(fabsf(four.weights[0][i] - one.weights[0][i]) < 1e-6F);
}

static void synchronous_bits_are_the_same_whatever_servers_and_network_do(void **)
{
    sim_job calm = four_workers(&synchronous);
    run_calmly(&calm);
    int crashes = 0;
    EACH_SEED(seed, 12)
    {
        g_autoptr(vh_sim) sim = sim_new(1 + (int)seed % 3, seed);
        sim_job job = four_workers(&synchronous);
        job.consistency.wait = 30;
        *sim_faults_of(sim) = rough;
        sim_job_run(sim, &job, NULL);
        assert_for(seed, sim_jobs_agree(&job, &calm) && trained_each_batch_once(&job));
        crashes += sim_counts_of(sim)->crashes;
    }
    assert_true(crashes > 12);
}

static void take_a_server_away(vh_sim *sim, void *server)
{
    sim_sleep(sim, 0.1 + g_rand_double(sim_dice(sim)) * 0.1);
    sim_crash(sim, *(int *)server, 6 * WAIT);
}

static void a_server_that_is_away_for_long_makes_no_worker_count_as_missing(void **)
{
    sim_job calm = four_workers(&synchronous);
    run_calmly(&calm);
    EACH_SEED(seed, 6)
    {
        g_autoptr(vh_sim) sim = sim_new(3, seed);
        sim_job job = four_workers(&synchronous);
        sim_job_run(sim, &job, &(sim_actor){take_a_server_away, &(int){(int)seed % 3}});
        assert_for(seed, sim_jobs_agree(&job, &calm) && last_end(&job) > 6 * WAIT);
    }
}

static void a_synchronous_step_takes_one_round_trip_and_no_commit(void **)
{
    sim_counts counts[2];
    double seconds[2];
    for (int i = 0; i < 2; i++) {
        g_autoptr(vh_sim) sim = sim_new(3, 1);
        sim_job job = four_workers(&synchronous);
        job.steps = 20 + 100 * i;
        for (int rank = 0; rank < job.workers; rank++)
            job.ranks[rank].step_seconds = 0;
        sim_job_run(sim, &job, NULL);
        counts[i] = *sim_counts_of(sim);
        seconds[i] = last_end(&job);
    }
    assert_true(seconds[1] > seconds[0] && counts[1].commits - counts[0].commits < 10);
    assert_int_equal(counts[1].requests[VH_REQUEST(GROUP_NOW)],
                     counts[0].requests[VH_REQUEST(GROUP_NOW)]);
    assert_int_equal(counts[1].requests[VH_REQUEST(WRITE)] - counts[0].requests[VH_REQUEST(WRITE)],
                     100 * 4 * 3);
}

static void servers_agree_on_every_quorum_across_crashes(void **)
{
    uint64_t dropped = 0;
    EACH_SEED(seed, 16)
    {
        g_autoptr(vh_sim) sim = sim_new(2 + (int)seed % 2, seed);
        sim_job job = four_workers(&quorum);
        job.consistency.quorum = 1 + seed % 3;
        job.consistency.wait = 30;
        job.any_share = seed % 4 > 0;
        *sim_faults_of(sim) = rough;
        sim_job_run(sim, &job, NULL);
        assert_for(seed, sim_job_servers_agree(&job));
        assert_for(seed, trained_each_batch_once(&job));
        dropped += job.ranks[0].dropped;
    }
    assert_true(dropped > 16);
}

static void a_quorum_keeps_its_pace_with_a_slow_worker_and_trains_on_its_share(void **)
{
    sim_job all = four_workers(&synchronous), slowed = four_workers(&quorum);
    all.steps = slowed.steps = 100;
    slowed.ranks[2].step_seconds *= 10;
    run_calmly(&all);
    run_calmly(&slowed);
    assert_true(trained_each_batch_once(&slowed) && slowed.ranks[2].dropped > 5);
    assert_true(0.65 * last_end(&slowed) < last_end(&all));
}

static void staleness_reaches_its_bound_and_never_exceeds_it(void **)
{
    EACH_SEED(seed, 12)
    {
        g_autoptr(vh_sim) sim = sim_new(1 + (int)seed % 3, seed);
        sim_job job = four_workers(&bounded);
        job.consistency = (vh_consistency){VH_BOUNDED, seed % 4, .wait = 30};
        job.ranks[3].step_seconds *= 10;
        *sim_faults_of(sim) = rough;
        sim_job_run(sim, &job, NULL);
        uint64_t worst = 0;
        for (int rank = 0; rank < job.workers; rank++)
            worst = MAX(worst, job.ranks[rank].staleness);
        assert_for(seed, worst == job.consistency.staleness && trained_each_batch_once(&job));
    }
}

static void without_a_bound_a_slow_worker_holds_up_no_one(void **)
{
    sim_job job = four_workers(&asynchronous);
    job.ranks[3].step_seconds *= 10;
    run_calmly(&job);
    assert_true(job.ranks[0].staleness > 20 && trained_each_batch_once(&job));
    assert_int_equal(job.ranks[3].steps, STEPS);
}

static sim_worker *doom(vh_sim *sim, sim_job *job)
{
    sim_worker *victim = &job->ranks[g_rand_int_range(sim_dice(sim), 0, job->workers)];
    victim->dies_after = g_rand_int_range(sim_dice(sim), 1, 4 * STEPS);
    return victim;
}

/* A round that the dead worker had sent to only some servers lacks its batch on the others. */
static void the_others_train_on_the_share_of_a_killed_worker(void **)
{
    EACH_SEED(seed, 16)
    {
        g_autoptr(vh_sim) sim = sim_new(3, seed);
        sim_job job = four_workers(modes[seed % 4]);
        const sim_worker *victim = doom(sim, &job);
        sim_job_run(sim, &job, NULL);
        assert_for(seed, victim->died && last_end(&job) < 2 * WAIT + 4);
        assert_for(seed, job.most == 1);
        assert_for(seed, job.missing <= (job.consistency.mode == VH_SYNCHRONOUS ? 2 : 0));
        assert_for(seed, job.missing > 0 || job.consistency.mode != VH_SYNCHRONOUS ||
                             sim_job_servers_agree(&job));
    }
}

static void a_restarted_rank_resumes_without_anyone_waiting_it_out(void **)
{
    EACH_SEED(seed, 16)
    {
        g_autoptr(vh_sim) sim = sim_new(3, seed);
        sim_job job = four_workers(modes[seed % 4]);
        job.any_share = seed % 8 < 4;
        sim_worker *victim = doom(sim, &job);
        victim->restarts_after = 0.1;
        sim_job_run(sim, &job, NULL);
        assert_for(seed, victim->died && trained_each_batch_once(&job));
        assert_for(seed, last_end(&job) < WAIT);
    }
}

static void workers_and_servers_that_die_together_hang_no_mode(void **)
{
    EACH_SEED(seed, 16)
    {
        g_autoptr(vh_sim) sim = sim_new(2 + (int)seed / 8 % 2, seed);
        sim_job job = four_workers(modes[seed % 4]);
        job.any_share = seed % 8 < 4;
        doom(sim, &job)->restarts_after = g_rand_int_range(sim_dice(sim), 0, 3) * WAIT * 0.7;
        doom(sim, &job);
        *sim_faults_of(sim) = rough;
        sim_job_run(sim, &job, NULL);
        assert_for(seed, last_end(&job) < 30 * WAIT);
        if (job.consistency.mode != VH_SYNCHRONOUS)
            assert_for(seed, job.most == 1 && (!job.any_share || job.fewest == 1));
    }
}

static void a_worker_that_freezes_is_left_out_and_let_in_again(void **)
{
    EACH_SEED(seed, 8)
    {
        g_autoptr(vh_sim) sim = sim_new(3, seed);
        sim_job job = four_workers(modes[seed % 4]);
        job.any_share = seed % 8 < 4;
        job.ranks[1].freezes_after = 5;
        job.ranks[1].frozen_seconds = WAIT + g_rand_double(sim_dice(sim)) * 0.2;
        sim_job_run(sim, &job, NULL);
        assert_for(seed, trained_each_batch_once(&job));
        assert_for(seed, job.consistency.mode != VH_SYNCHRONOUS || sim_job_servers_agree(&job));
    }
}

static void a_worker_that_leaves_is_not_waited_for(void **)
{
    for (size_t i = 0; i < G_N_ELEMENTS(modes); i++) {
        sim_job job = four_workers(modes[i]);
        job.ranks[0].leaves_after = 7;
        run_calmly(&job);
        assert_true(trained_each_batch_once(&job) && last_end(&job) < WAIT / 2);
        assert_int_equal(job.ranks[0].steps, 7);
    }
}

static void a_worker_that_comes_late_gets_work(void **)
{
    for (size_t i = 0; i < G_N_ELEMENTS(modes); i++) {
        sim_job job = four_workers(modes[i]);
        job.steps = 100;
        job.consistency.wait = 0.2;
        job.ranks[3].starts_at = 0.6;
        run_calmly(&job);
        assert_true(trained_each_batch_once(&job));
        assert_in_range(job.ranks[3].steps, 20, 99);
    }
}

static void stopping_everyone_and_resuming_gives_the_same_bits(void **)
{
    sim_job calm = four_workers(&synchronous);
    run_calmly(&calm);
    g_autoptr(vh_sim) sim = sim_new(3, 5);
    sim_job first = four_workers(&synchronous), rest = first;
    for (int rank = 0; rank < first.workers; rank++) {
        first.ranks[rank].leaves_after = 10 + rank % 2;
        rest.ranks[rank].starts_at = rank;
    }
    sim_job_run(sim, &first, NULL);
    assert_int_equal(first.missing, 3 * 4 * (STEPS - 10));
    sim_job_run(sim, &rest, NULL);
    assert_true(sim_jobs_agree(&rest, &calm));
}

static void read_at_cuts(vh_sim *sim, void *job)
{
    vh_client *client = sim_connect(sim);
    g_autoptr(vh_variable) weights = found(client, "weights");
    int reads = 0;
    for (; !sim_job_has_ended(job); reads++) {
        g_autoptr(vh_tensor) value = NULL;
        assert_ok(vh_variable_read(weights, &value));
        const float *rows = vh_tensor_data(value);
        assert_memory_equal(rows, rows + SIM_WEIGHTS, 2 * SIM_WEIGHTS * sizeof *rows);
        sim_sleep(sim, 0.003);
    }
    assert_true(reads > STEPS);
}

static void a_cut_falls_between_rounds(void **)
{
    EACH_SEED(seed, 4)
    {
        g_autoptr(vh_sim) sim = sim_new(3, seed);
        sim_job job = four_workers(seed % 2 ? &quorum : &synchronous);
        sim_job_run(sim, &job, &(sim_actor){read_at_cuts, &job});
        assert_for(seed, last_end(&job) < 2);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(four_workers_follow_one_at_four_times_the_batch),
        cmocka_unit_test(synchronous_bits_are_the_same_whatever_servers_and_network_do),
        cmocka_unit_test(a_server_that_is_away_for_long_makes_no_worker_count_as_missing),
        cmocka_unit_test(a_synchronous_step_takes_one_round_trip_and_no_commit),
        cmocka_unit_test(servers_agree_on_every_quorum_across_crashes),
        cmocka_unit_test(a_quorum_keeps_its_pace_with_a_slow_worker_and_trains_on_its_share),
        cmocka_unit_test(staleness_reaches_its_bound_and_never_exceeds_it),
        cmocka_unit_test(without_a_bound_a_slow_worker_holds_up_no_one),
        cmocka_unit_test(the_others_train_on_the_share_of_a_killed_worker),
        cmocka_unit_test(a_restarted_rank_resumes_without_anyone_waiting_it_out),
        cmocka_unit_test(workers_and_servers_that_die_together_hang_no_mode),
        cmocka_unit_test(a_worker_that_freezes_is_left_out_and_let_in_again),
        cmocka_unit_test(a_worker_that_leaves_is_not_waited_for),
        cmocka_unit_test(a_worker_that_comes_late_gets_work),
        cmocka_unit_test(stopping_everyone_and_resuming_gives_the_same_bits),
        cmocka_unit_test(a_cut_falls_between_rounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
