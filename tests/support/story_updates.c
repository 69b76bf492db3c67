/* The calls of a story that update, and the checks on what they leave. */
#include "tests/support/story.h"

#include "varhold/pending.h"

typedef vh_pending started_read;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(started_read, vh_pending_free)

static void check_column(const story_life *writer, const story_moment *since, const float *column,
                         bool at_one_cut)
{
    const story *s = writer->story;
    for (int row = 0; row < s->servers; row++) {
        int count = (int)column[row * STORY_LIVES];
        if (count < since->adds_confirmed[writer->index])
            fail_msg("a confirmed add is lost: %d of %d", count,
                     since->adds_confirmed[writer->index]);
        if (count > writer->adds_begun)
            fail_msg("an add is doubled: %d of %d", count, writer->adds_begun);
    }
    /* A full disk refuses on one server only, and a cut does not wait for the dead. */
    bool excused = s->disks_misbehave || writer->away_at >= 0 ||
                   (writer->client && sim_was_away(s->sim, writer->client, since->time));
    for (int row = 1; at_one_cut && !excused && row < s->servers; row++) {
        if (column[row * STORY_LIVES] != column[0])
            fail_msg("a cut has half of an add");
    }
}

void story_check_counts(const story_life *reader, const story_moment *since,
                        const vh_tensor *counts, int own_adds, bool at_one_cut)
{
    const story *s = reader->story;
    const float *values = vh_tensor_data(counts);
    for (int i = 0; i < s->life_count; i++) {
        if (s->lives[i].story)
            check_column(&s->lives[i], since, values + i, at_one_cut);
    }
    for (int row = 0; reader->index >= 0 && row < s->servers; row++) {
        int count = (int)values[row * STORY_LIVES + reader->index];
        if (count > own_adds || (count < own_adds && !s->disks_misbehave))
            fail_msg("a client reads %d of its own %d adds", count, own_adds);
    }
}

static vh_status add(story_life *life, unsigned flags)
{
    const story *s = life->story;
    g_autoptr(vh_tensor) ones = filled_with(0, vh_variable_shape(life->counts));
    for (int row = 0; row < s->servers; row++)
        ((float *)vh_tensor_data(ones))[row * STORY_LIVES + life->index] = 1;
    g_autoptr(vh_tensor) rows = tensor_of(VH_INT32, VH_SHAPE(s->servers), (int32_t[]){0, 1, 2, 3});
    int64_t own[SIM_MAX_SERVERS];
    for (int row = 0; row < s->servers; row++)
        own[row] = row * STORY_LIVES + life->index;
    g_autoptr(vh_tensor) ids = tensor_of(VH_INT64, VH_SHAPE(s->servers), own);
    g_autoptr(vh_tensor) column = filled_with(1, VH_SHAPE(s->servers, 1));
    vh_update updates[] = {{VH_ADD, {life->counts}, ones, story_roll(s, 2) ? rows : NULL},
                           {VH_ADD, {life->totals}, column, ids}};
    life->adds_begun++;
    vh_status status = vh_client_update(life->client, updates, 2, NULL, flags);
    life->adds_begun -=
        status == VH_ABORTED; /* It reports an earlier refusal, and sends nothing. */
    VH_TRY(status);
    life->adds_confirmed += flags == 0;
    life->adds_unflushed += flags != 0;
    return VH_OK;
}

vh_status story_add(story_life *life)
{
    return add(life, story_roll(life->story, 3) ? VH_NO_WAIT : 0);
}

vh_status story_flush(story_life *life)
{
    VH_TRY(vh_client_flush(life->client));
    if (!life->met_refusal) {
        life->adds_confirmed += life->adds_unflushed;
        if (life->unflushed_stamp)
            life->story->stamps[life->unflushed_stamp].confirmed = sim_now(life->story->sim);
    }
    life->adds_unflushed = life->unflushed_stamp = 0;
    life->met_refusal = false;
    return VH_OK;
}

vh_status story_read_counts(story_life *life)
{
    story_moment since = story_now(life->story);
    unsigned flags = story_roll(life->story, 4) ? 0 : VH_PER_SERVER;
    vh_read read = {life->counts};
    VH_TRY(vh_client_read(life->client, &read, 1, flags));
    g_autoptr(vh_tensor) counts = read.value;
    story_check_counts(life, &since, counts, life->adds_begun, flags == 0);
    return VH_OK;
}

vh_tensor *story_all_ids(const story *s)
{
    int64_t ids[SIM_MAX_SERVERS * STORY_LIVES];
    for (size_t i = 0; i < G_N_ELEMENTS(ids); i++)
        ids[i] = (int64_t)i;
    return tensor_of(VH_INT64, VH_SHAPE(s->servers, STORY_LIVES), ids);
}

vh_status story_gather_totals(story_life *life)
{
    story_moment since = story_now(life->story);
    g_autoptr(vh_tensor) ids = story_all_ids(life->story);
    vh_read read = {life->totals, .ids = ids, .read_only = story_roll(life->story, 2)};
    VH_TRY(vh_client_read(life->client, &read, 1, VH_PER_SERVER));
    g_autoptr(vh_tensor) totals = read.value;
    story_check_counts(life, &since, totals, life->adds_begun, false);
    return VH_OK;
}

vh_status story_read_ahead_of_a_write(story_life *life)
{
    story_moment since = story_now(life->story);
    unsigned flags = story_roll(life->story, 2) ? 0 : VH_PER_SERVER;
    int own_adds = life->adds_begun;
    g_autoptr(started_read) read = NULL;
    VH_TRY(vh_client_start_read(life->client, &(vh_read){life->counts}, 1, flags, &read));
    VH_TRY(add(life, VH_NO_WAIT));
    VH_TRY(vh_pending_wait(read, G_MAXDOUBLE));
    story_check_counts(life, &since, vh_pending_tensor(read, 0), own_adds, flags == 0);
    return VH_OK;
}

vh_status story_take_ticket(story_life *life)
{
    story *s = life->story;
    g_autoptr(vh_tensor) one = filled_with(1, VH_SCALAR);
    g_autoptr(vh_tensor) result = NULL;
    int earlier = s->highest_ticket;
    s->tickets_begun++;
    VH_TRY(vh_variable_increment(life->ticket, one, &result));
    int ticket = (int)uniform_value(result);
    if (ticket <= earlier || ticket > s->tickets_begun || s->ticket_given[ticket])
        fail_msg("a counter gives %d after %d, in %d calls", ticket, earlier, s->tickets_begun);
    s->ticket_given[ticket] = true;
    s->highest_ticket = MAX(s->highest_ticket, ticket);
    return VH_OK;
}
