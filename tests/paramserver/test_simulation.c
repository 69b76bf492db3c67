/* Promises 1 to 4 and 6, with every call and every fault at once. See tests/support/story.h. */
#include "tests/support/story.h"

#define USUAL_SEEDS 100

static void the_history_keeps_the_promises(void **)
{
    sim_counts total = {0};
    FOR_EACH_SEED (seed, USUAL_SEEDS)
        story_tell(seed, &total);
    int resolved = total.requests[VH_REQUEST(RESOLVE)];
    print_message("%d messages lost, %d repeated, %d reordered; %d connections dropped, %d cut, %d "
                  "echoed; %d crashes, %d of them in a commit; %d commits failed, %d writes met a "
                  "full disk; %d clients died, and %d doubts were resolved\n",
                  total.lost, total.repeated, total.reordered, total.disconnects, total.partitions,
                  total.echoes, total.crashes, total.cut_commits, total.failed_commits,
                  total.full_disks_met, total.deaths, resolved);
    if (seed_count(USUAL_SEEDS) >= USUAL_SEEDS)
        assert_true(total.lost && total.repeated && total.reordered && total.disconnects &&
                    total.partitions && total.echoes && total.cut_commits && total.failed_commits &&
                    total.full_disks_met && total.deaths && resolved);
}

static void a_seed_tells_the_same_story_each_time(void **)
{
    sim_counts total = {0};
    uint64_t digests[10];
    for (int round = 0; round < 2; round++) {
        for (uint32_t i = 0; i < G_N_ELEMENTS(digests); i++) {
            note_seed(first_seed() + i);
            uint64_t digest = story_tell(first_seed() + i, &total);
            assert_true(round == 0 || digest == digests[i]);
            digests[i] = digest;
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_history_keeps_the_promises),
        cmocka_unit_test(a_seed_tells_the_same_story_each_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
