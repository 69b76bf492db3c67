#include "worker/client/link/line.h"

#include <math.h>

#include "worker/client/link/pending.h"
#include "worker/client/link/turn.h"

#define MAX_LENGTH 1024
#define MAX_COST ((size_t)256 << 20)

static bool writes(const vh_pending *pending)
{
    return pending->type->order == VH_ORDER_WRITE || pending->type->order == VH_ORDER_ERRAND;
}

static size_t length_of(const vh_line *line)
{
    return line->waiting.length + line->reading.length + line->writing.length;
}

/* `sign` is 1 as it joins, and -1 as it leaves. */
static void count(vh_line *line, const vh_pending *pending, int sign)
{
    line->cost += sign * pending->cost;
    line->writes += sign * writes(pending);
    line->with_rounds += sign * pending->has_rounds;
}

static void move_to(vh_pending *pending, GQueue *queue)
{
    if (pending->queue)
        g_queue_unlink(pending->queue, &pending->place);
    pending->queue = queue;
    if (queue)
        g_queue_push_tail_link(queue, &pending->place);
}

typedef struct {
    const vh_line *line;
    size_t cost;
} room_needed;

static bool has_room(const void *context)
{
    const room_needed *needed = context;
    size_t length = length_of(needed->line);
    return length == 0 || (length < MAX_LENGTH && needed->line->cost + needed->cost <= MAX_COST);
}

vh_status vh_line_make_room(vh_client *client, size_t cost)
{
    if (length_of(&client->line) == 0 || vh_line_is_on_errand(client))
        return VH_OK;
    vh_client_catch_up(client);
    return vh_client_wait(client, has_room, &(room_needed){&client->line, cost});
}

void vh_line_stir(vh_pending *pending)
{
    if (!pending || pending->stirred || !pending->queue)
        return;
    pending->stirred = true;
    g_queue_push_tail_link(&pending->client->line.stirred, &pending->stirred_place);
}

void vh_line_stir_reads(vh_client *client)
{
    for (GList *item = client->line.reading.head; item; item = item->next)
        vh_line_stir(item->data);
}

static void start(vh_line *line, vh_pending *pending)
{
    vh_pending_order order = pending->type->order;
    move_to(pending, order == VH_ORDER_READ   ? &line->reading
                     : order == VH_ORDER_NONE ? &line->following
                                              : &line->writing);
    if (order == VH_ORDER_ERRAND)
        line->errand = pending;
    else
        vh_line_stir(pending);
}

void vh_line_join(vh_pending *pending)
{
    vh_client *client = pending->client;
    count(&client->line, g_atomic_rc_box_acquire(pending), 1);
    if (pending->type->order == VH_ORDER_NONE || vh_line_is_on_errand(client))
        start(&client->line, pending);
    else
        move_to(pending, &client->line.waiting);
    vh_line_advance(client);
}

void vh_line_end(vh_pending *pending, vh_status status)
{
    vh_client *client = pending->client;
    bool joined = pending->queue != NULL;
    vh_failure_keep(&pending->failure, status);
    if (pending->abandoned)
        vh_failure_keep(&client->refusal, status);
    move_to(pending, NULL);
    if (pending->stirred)
        g_queue_unlink(&client->line.stirred, &pending->stirred_place);
    pending->type->clear(pending);
    g_clear_pointer(&pending->arena, vh_arena_free);
    pending->ended = true;
    if (joined) {
        count(&client->line, pending, -1);
        vh_pending_unref(pending);
    }
}

static void advance(vh_line *line, vh_pending *pending)
{
    if (pending->paused_until > 0 && pending->paused_until > vh_client_now(pending->client)) {
        line->wake_at = MIN(line->wake_at, pending->paused_until);
        return;
    }
    line->advancing = pending;
    vh_status status = pending->type->advance(pending);
    line->advancing = NULL;
    if (status != VH_NOT_YET)
        vh_line_end(pending, status);
}

static bool start_next(vh_line *line)
{
    vh_pending *next = g_queue_peek_head(&line->waiting);
    if (!next || line->writing.length > 0 || (writes(next) && line->reading.length > 0))
        return false;
    start(line, next);
    return true;
}

void vh_line_advance(vh_client *client)
{
    vh_line *line = &client->line;
    if (line->wake_at < INFINITY && line->wake_at <= vh_client_now(client)) {
        line->wake_at = INFINITY;
        vh_line_stir_reads(client);
    }
    while (line->stirred.length > 0 || start_next(line)) {
        GList *link = g_queue_pop_head_link(&line->stirred);
        if (link) {
            ((vh_pending *)link->data)->stirred = false;
            advance(line, link->data);
        }
    }
}

bool vh_line_is_clear(const vh_client *client)
{
    return length_of(&client->line) == 0 || vh_line_is_on_errand(client);
}

static bool is_clear(const void *client)
{
    return vh_line_is_clear(client);
}

vh_status vh_line_await_clear(vh_client *client)
{
    return vh_client_wait(client, is_clear, client);
}

static bool has_sent_writes(const void *context)
{
    const vh_client *client = context;
    return client->line.writes == 0 || vh_line_is_on_errand(client);
}

vh_status vh_line_await_writes(vh_client *client)
{
    return vh_client_wait(client, has_sent_writes, client);
}

bool vh_line_needs_attention(const vh_client *client)
{
    const vh_line *line = &client->line;
    return !line->errand && (line->waiting.length > 0 || line->with_rounds > 0);
}

bool vh_line_has_errand_due(const vh_client *client)
{
    return client->line.errand && !client->line.errand_runner;
}

bool vh_line_is_on_errand(const vh_client *client)
{
    return client->line.errand_runner && client->line.errand_runner == g_thread_self();
}

void vh_line_run_errand(vh_client *client)
{
    vh_line *line = &client->line;
    vh_pending *errand = line->errand;
    line->errand_runner = g_thread_self();
    vh_turn_end(client);
    vh_status status = errand->type->advance(errand);
    /* If the client has closed meanwhile, its closer waits for this thread. */
    bool open = vh_turn_insist(client);
    line->errand = NULL;
    line->errand_runner = NULL;
    vh_line_end(errand, status);
    if (open)
        vh_line_advance(client);
    vh_turn_recall(client);
}

void vh_line_clear(vh_client *client)
{
    vh_line *line = &client->line;
    GQueue *queues[] = {&line->following, &line->waiting, &line->reading, &line->writing};
    line->errand = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(queues); i++) {
        while (queues[i]->head)
            vh_line_end(queues[i]->head->data,
                        vh_fail(VH_CANCELLED, "the client was closed before the operation ended"));
    }
}
