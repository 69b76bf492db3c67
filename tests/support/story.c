#include "tests/support/story.h"

#include <math.h>

#include "common/crc.h"

/* Simulated seconds, after which the story counts as hung. */
#define LONGEST_STORY 900

static vh_status (*const calls[])(story_life *) = {
    story_add,        story_add,         story_add,
    story_flush,      story_read_counts, story_read_ahead_of_a_write,
    story_stamp_both, story_read_both,   story_take_ticket,
    story_swap,       story_snapshot,    story_create_or_delete,
    story_publish,    story_watch,       story_gather_totals,
};

/* Each seed has only some of the calls and faults, so that those meet each other more often. */
typedef struct {
    story story;
    guint32 calls;
    bool crashes, partitions;
} telling;

int story_roll(const story *s, int sides)
{
    return g_rand_int_range(sim_dice(s->sim), 0, sides);
}

story_moment story_now(const story *s)
{
    story_moment now = {sim_now(s->sim)};
    for (int i = 0; i < s->life_count; i++)
        now.adds_confirmed[i] = s->lives[i].adds_confirmed;
    return now;
}

bool story_accepts(const story *s, const vh_client *client, vh_status status)
{
    if (status == VH_CANCELLED && sim_is_dead(client))
        return false;
    if (status != VH_IO || !s->disks_misbehave)
        assert_ok(status);
    return true;
}

static void open_life(story *s, story_life *life)
{
    life->story = s;
    life->away_at = -INFINITY;
    life->client = sim_connect(s->sim);
    vh_variable_list list;
    assert_ok(vh_client_list(life->client, "shared/", VH_WITH_TABLES, &list));
    vh_variable **handles[] = {&life->balance, &life->counts, &life->left,
                               &life->right,   &life->ticket, &life->totals};
    assert_int_equal(list.count, G_N_ELEMENTS(handles));
    for (size_t i = 0; i < list.count; i++)
        *handles[i] = vh_variable_ref(list.items[i]);
    vh_variable_list_clear(&list);
}

static void end_life(story_life *life)
{
    vh_variable *handles[] = {life->balance, life->counts, life->left,
                              life->right,   life->ticket, life->totals};
    for (size_t i = 0; i < G_N_ELEMENTS(handles); i++)
        vh_variable_free(handles[i]);
    if (sim_was_away(life->story->sim, life->client, 0))
        life->away_at = sim_now(life->story->sim);
    sim_end_client(g_steal_pointer(&life->client));
}

static bool make_call(story_life *life, vh_status (*call)(story_life *))
{
    vh_status status = call(life);
    bool abandoned = status == VH_ABORTED && strstr(vh_last_error(), "an earlier write");
    life->met_refusal |= status == VH_IO || abandoned;
    return abandoned || story_accepts(life->story, life->client, status);
}

static void live(const telling *t, story_life *life)
{
    const story *s = &t->story;
    if (s->clients_die && story_roll(s, 2))
        sim_kill_after(s->sim, life->client, 1 + story_roll(s, 50));
    for (int left = 1 + story_roll(s, STORY_CALLS); left > 0;) {
        int call = story_roll(s, G_N_ELEMENTS(calls));
        if (!(t->calls >> call & 1))
            continue;
        if (!make_call(life, calls[call]))
            return;
        sim_sleep(s->sim, story_roll(s, 3) * 1e-3);
        left--;
    }
    make_call(life, story_flush);
}

static void act(vh_sim *, void *context)
{
    telling *t = context;
    story *s = &t->story;
    for (int lives = 1 + story_roll(s, STORY_LIVES / STORY_ACTORS); lives > 0; lives--) {
        story_life *life = &s->lives[s->life_count];
        life->index = s->life_count++;
        open_life(s, life);
        live(t, life);
        end_life(life);
    }
    s->working--;
}

/* Mostly short, and now and then long enough for the servers to give a client up. */
static double outage(const story *s)
{
    return story_roll(s, 4) ? story_roll(s, 50) * 1e-3 : story_roll(s, 40) * 0.1;
}

static void cut_a_client_off(const story *s)
{
    const vh_client *client = s->lives[story_roll(s, MAX(s->life_count, 1))].client;
    double seconds = outage(s);
    for (int server = 0; client && server < s->servers; server++) {
        if (story_roll(s, 3))
            sim_cut_link(s->sim, client, server, seconds);
    }
}

static void spoil_a_disk(const story *s)
{
    void (*set)(vh_sim *, int, bool) = story_roll(s, 2) ? sim_set_disk_full : sim_set_disk_failing;
    int server = story_roll(s, s->servers);
    set(s->sim, server, true);
    sim_sleep(s->sim, story_roll(s, 20) * 1e-3);
    set(s->sim, server, false);
}

static void cut_the_power(const story *s)
{
    for (int server = 0; server < s->servers; server++)
        sim_crash(s->sim, server, outage(s));
    for (int i = 0; s->clients_die && i < s->life_count; i++) {
        if (s->lives[i].ticket && s->lives[i].client && story_roll(s, 2))
            sim_kill_after(s->sim, s->lives[i].client, 0);
    }
}

/* The faults that come with time, and not with a message. It pauses longer as the story drags. */
static void make_trouble(vh_sim *sim, void *context)
{
    const telling *t = context;
    const story *s = &t->story;
    while (s->working > 0) {
        assert_true(sim_now(sim) < LONGEST_STORY);
        sim_sleep(sim, g_rand_double(sim_dice(sim)) * (0.04 + sim_now(sim) / 2));
        int kind = story_roll(s, 7);
        if (kind < 2 && t->crashes)
            sim_crash(sim, story_roll(s, s->servers), outage(s));
        else if (kind == 2 && t->crashes)
            cut_the_power(s);
        else if (kind >= 3 && kind < 5 && t->partitions)
            cut_a_client_off(s);
        else if (kind >= 5 && s->disks_misbehave)
            spoil_a_disk(s);
    }
}

static double chance(const story *s, double most)
{
    return story_roll(s, 2) ? most * g_rand_double(sim_dice(s->sim)) : 0;
}

static void choose_faults(telling *t)
{
    story *s = &t->story;
    sim_faults *faults = sim_faults_of(s->sim);
    faults->lose = chance(s, 0.004);
    faults->repeat = chance(s, 0.02);
    faults->reorder = chance(s, 0.02);
    faults->disconnect = chance(s, 0.01);
    faults->crash = chance(s, 0.008);
    faults->echo = chance(s, 1);
    t->crashes = story_roll(s, 2);
    t->partitions = story_roll(s, 2);
    s->disks_misbehave = story_roll(s, 4) == 0;
    faults->failed_commit = s->disks_misbehave ? chance(s, 0.05) : 0;
    faults->full_disk = s->disks_misbehave ? chance(s, 0.1) : 0;
    s->clients_die = story_roll(s, 3) > 0;
    t->calls = g_rand_int(sim_dice(s->sim)) | 1U << story_roll(s, G_N_ELEMENTS(calls));
}

static void create_variables(const story *s)
{
    vh_client *client = sim_connect(s->sim);
    int some = 1 + story_roll(s, s->servers);
    vh_table_settings zeros = vh_table_defaults();
    zeros.scale = 0;
    const vh_variable_spec specs[] = {
        {"shared/totals", VH_FLOAT32, {2, {0, 1}}, .table = &zeros},
        {"shared/counts", VH_FLOAT32, {2, {s->servers, STORY_LIVES}}, {s->servers}},
        {"shared/ticket", VH_FLOAT32},
        {"shared/left", VH_FLOAT32, {1, {SIM_MAX_SERVERS}}, {s->servers}},
        {"shared/right", VH_FLOAT32, {1, {SIM_MAX_SERVERS}}, {some}},
        {"shared/balance", VH_FLOAT32, {1, {SIM_MAX_SERVERS}}, {some}},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(specs); i++)
        assert_ok(vh_client_create(client, &specs[i], NULL, 0, NULL));
    assert_ok(vh_client_flush(client));
    sim_end_client(client);
}

/* With every client gone and every server restarted, only the disks can have kept anything. */
static void check_the_end(story *s)
{
    *sim_faults_of(s->sim) = (sim_faults){.echo = sim_faults_of(s->sim)->echo};
    sim_sleep(s->sim, story_roll(s, 2) * 2);
    for (int server = 0; server < s->servers; server++)
        sim_crash(s->sim, server, 0);
    story_life last = {.index = -1};
    open_life(s, &last);
    assert_ok(story_read_counts(&last));
    assert_ok(story_gather_totals(&last));
    assert_ok(story_read_both(&last));
    assert_ok(story_watch(&last));
    assert_ok(story_swap(&last));
    assert_ok(story_take_ticket(&last));
    assert_ok(story_stamp_both(&last));
    assert_ok(story_read_both(&last));
    assert_ok(story_create_or_delete(&last));
    story_check_training(s, last.client);
    end_life(&last);
}

uint64_t story_tell(uint32_t seed, sim_counts *total)
{
    int servers = seed % 8 ? 2 + (int)(seed % 2) : 1;
    g_autoptr(vh_sim) sim = sim_new(servers, seed);
    telling t = {{sim, servers, .working = STORY_ACTORS + 1, .stamps = {{.refused = INFINITY}},
                  .stamp_count = 1}};
    create_variables(&t.story);
    choose_faults(&t);
    for (int i = 0; i < STORY_ACTORS; i++)
        sim_enlist(sim, (sim_actor){act, &t});
    sim_enlist(sim, (sim_actor){story_train, &t.story});
    sim_enlist(sim, (sim_actor){make_trouble, &t});
    if (!t.story.disks_misbehave && story_roll(&t.story, 3) == 0)
        story_run_with_rounds(&t.story, t.crashes || sim_faults_of(sim)->crash > 0);
    else
        sim_run(sim, NULL, 0);
    sim_counts_add(total, sim_counts_of(sim));
    check_the_end(&t.story);
    double end = sim_now(sim);
    return (uint64_t)vh_crc32c(0, &end, sizeof end) << 32 | g_rand_int(sim_dice(sim));
}
