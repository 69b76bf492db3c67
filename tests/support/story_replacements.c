/* The calls of a story that replace, publish and take snapshots, and the checks on them. */
#include "tests/support/story.h"

#include <math.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_snapshot, vh_snapshot_free)
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_variable_list, vh_variable_list_clear)

/* For a call that another client's, or a restart, may get in the way of. */
static vh_status may_lose_race(vh_status status)
{
    return status == VH_ABORTED || status == VH_NOT_FOUND ? VH_OK : status;
}

static vh_status write_both(story_life *life, int stamp, unsigned flags)
{
    g_autoptr(vh_tensor) value = filled_with((float)stamp, vh_variable_shape(life->left));
    g_autoptr(vh_transaction) transaction = NULL;
    VH_TRY(vh_transaction_begin(life->client, 0, &transaction));
    VH_TRY(vh_transaction_write(transaction, life->left, NULL, value));
    VH_TRY(vh_transaction_write(transaction, life->right, NULL, value));
    return vh_transaction_commit(transaction, flags);
}

vh_status story_stamp_both(story_life *life)
{
    story *s = life->story;
    unsigned flags = life->index < 0 || story_roll(s, 3) ? 0 : VH_NO_WAIT;
    int index = s->stamp_count++;
    story_stamp *stamp = &s->stamps[index];
    *stamp = (story_stamp){sim_now(s->sim), INFINITY, INFINITY};
    vh_status status = write_both(life, index, flags);
    if (status == VH_OK && flags == 0)
        stamp->confirmed = sim_now(s->sim);
    else if (status == VH_OK)
        life->unflushed_stamp = index;
    if (status == VH_IO || status == VH_ABORTED) {
        assert_false(stamp->published);
        stamp->refused = sim_now(s->sim);
    }
    /* Others abort a transaction whose client has lost a connection. */
    life->met_refusal |= status == VH_ABORTED;
    return status == VH_ABORTED ? VH_OK : status;
}

static void check_stamp(story *s, float value, double since)
{
    assert_in_range((int)value, 0, s->stamp_count - 1);
    const story_stamp *stamp = &s->stamps[(int)value];
    /* A crash may take back what others have seen, and its replay may then be refused. */
    if (stamp->refused < since)
        fail_msg("a refused replacement has happened");
    for (int i = 1; i < s->stamp_count; i++) {
        if (s->stamps[i].began > stamp->confirmed && s->stamps[i].confirmed < since)
            fail_msg("a confirmed replacement is lost: %d after %d", (int)value, i);
    }
}

vh_status story_read_both(story_life *life)
{
    double since = sim_now(life->story->sim);
    float value;
    VH_TRY(
        value_of_all(&(vh_variable_list){2, (vh_variable *[]){life->left, life->right}}, &value));
    check_stamp(life->story, value, since);
    return VH_OK;
}

/* Adds one by compare-and-assign, so no two can start from the same value. */
vh_status story_swap(story_life *life)
{
    story *s = life->story;
    int confirmed = s->swaps_confirmed;
    uint64_t earlier_version = s->highest_version;
    vh_variable_state state;
    float value;
    VH_TRY(vh_variable_stat(life->balance, &state));
    assert_true(state.version >= earlier_version);
    s->highest_version = MAX(s->highest_version, state.version);
    VH_TRY(value_of_all(&(vh_variable_list){1, &life->balance}, &value));
    assert_in_range((int)value, confirmed, s->swaps_possible);

    g_autoptr(vh_tensor) next = filled_with(value + 1, vh_variable_shape(life->balance));
    bool assigned = false;
    s->swaps_possible++;
    vh_status status =
        vh_variable_compare_and_assign(life->balance, state.version, next, 0, &assigned);
    s->swaps_possible -= status != VH_CANCELLED && !assigned;
    if (status == VH_OK && assigned) {
        assert_false(s->swapped_from[(int)value]);
        s->swapped_from[(int)value] = true;
        s->swaps_confirmed++;
    }
    return status;
}

static vh_status create_pair(story_life *life, vh_transaction *transaction)
{
    g_autoptr(vh_tensor) value = filled_with((float)life->index, VH_SHAPE(SIM_MAX_SERVERS));
    for (int i = 0; i < 2; i++) {
        g_autoptr(vh_variable) made = NULL;
        vh_variable_spec spec = {i ? "pair/this" : "pair/that",
                                 VH_FLOAT32,
                                 *vh_tensor_shape(value),
                                 {1 + story_roll(life->story, life->story->servers)}};
        VH_TRY(vh_transaction_create(transaction, &spec, NULL, &made));
        VH_TRY(vh_transaction_write(transaction, made, NULL, value));
    }
    return VH_OK;
}

static vh_status change_pair(story_life *life, const vh_variable_list *pair)
{
    if (pair->count > 0)
        VH_TRY(value_of_all(pair, &(float){0}));
    if (pair->count > 0 && story_roll(life->story, 3) == 0) {
        g_autoptr(vh_variable) moved = NULL;
        vh_layout layout = {1 + story_roll(life->story, life->story->servers)};
        return vh_variable_move(pair->items[0], &layout, &moved);
    }
    g_autoptr(vh_transaction) transaction = NULL;
    VH_TRY(vh_transaction_begin(life->client, 0, &transaction));
    for (size_t i = 0; i < pair->count; i++)
        VH_TRY(vh_transaction_delete(transaction, pair->items[i]));
    if (pair->count == 0)
        VH_TRY(create_pair(life, transaction));
    return vh_transaction_commit(transaction, 0);
}

vh_status story_create_or_delete(story_life *life)
{
    g_auto(vh_variable_list) pair;
    VH_TRY(vh_client_list(life->client, "pair/", 0, &pair));
    if (pair.count == 1)
        fail_msg("one of two variables that come and go together is there");
    vh_status status = change_pair(life, &pair);
    return life->index < 0 ? status : may_lose_race(status);
}

vh_status story_publish(story_life *life)
{
    uint64_t version, earlier = life->story->published;
    VH_TRY(vh_client_publish(life->client, "topic",
                             (const vh_variable *[]){life->left, life->right}, 2, &version));
    assert_true(version > earlier);
    life->story->published = MAX(life->story->published, version);
    return VH_OK;
}

vh_status story_watch(story_life *life)
{
    story *s = life->story;
    uint64_t earlier = s->published;
    g_autoptr(vh_snapshot) held = NULL;
    vh_status status = vh_client_watch(life->client, "topic", life->version_seen, 0.005, &held);
    if (status == VH_TIMED_OUT) {
        assert_true(earlier <= life->version_seen);
        return VH_OK;
    }
    VH_TRY(status);
    uint64_t version = life->version_seen = vh_snapshot_version(held);
    assert_in_range(version, earlier, STORY_RECORDS - 1);
    s->published = MAX(s->published, version);
    sim_sleep(s->sim, story_roll(s, 5) * 1e-3);
    float value;
    status = value_of_all(vh_snapshot_variables(held), &value);
    if (status != VH_OK)
        return may_lose_race(status);
    assert_in_range((int)value, 0, s->stamp_count - 1);
    assert_true(s->stamps[(int)value].refused == INFINITY);
    s->stamps[(int)value].published = true;
    if (s->stamp_of_version[version] && s->stamp_of_version[version] != (int)value + 1)
        fail_msg("a version's number is reused");
    s->stamp_of_version[version] = (int)value + 1;
    return VH_OK;
}

static vh_status read_snapshot(story_life *life, const vh_variable_list *shared,
                               const story_moment *since, int own_adds)
{
    float value;
    g_autoptr(vh_tensor) counts = NULL;
    VH_TRY(vh_variable_read(shared->items[1], &counts));
    story_check_counts(life, since, counts, own_adds, true);
    g_autoptr(vh_tensor) ids = story_all_ids(life->story);
    g_autoptr(vh_tensor) totals = NULL;
    VH_TRY(vh_variable_gather(shared->items[5], ids, &totals));
    story_check_counts(life, since, totals, own_adds, true);
    VH_TRY(value_of_all(&(vh_variable_list){2, shared->items + 2}, &value));
    check_stamp(life->story, value, since->time);
    return VH_OK;
}

vh_status story_snapshot(story_life *life)
{
    story_moment since = story_now(life->story);
    int own_adds = life->adds_begun;
    g_autoptr(vh_snapshot) snapshot = NULL;
    VH_TRY(vh_client_snapshot(life->client, "shared/", VH_WITH_TABLES, &snapshot));
    VH_TRY(story_add(life));
    vh_status status = read_snapshot(life, vh_snapshot_variables(snapshot), &since, own_adds);
    return status == VH_ABORTED ? VH_OK : status;
}
