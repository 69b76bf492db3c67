#include "common/transport/backlog.h"

#define MAX_UNSENT_BYTES ((uint64_t)64 << 20)
#define MARK_EVERY_BYTES ((uint64_t)4 << 20) /* So that small messages cost one addition. */
#define BYTES_FOR_EACH_FRAME 128             /* What it takes to keep one, however small. */

typedef struct {
    _Atomic uint64_t *left;
    uint64_t sent;
} mark;

void vh_backlog_init(vh_backlog *backlog)
{
    *backlog = (vh_backlog){.left = g_atomic_rc_box_alloc0(sizeof *backlog->left)};
}

static void free_message(void *message)
{
    vh_message_clear(message);
    g_free(message);
}

void vh_backlog_clear(vh_backlog *backlog)
{
    g_queue_clear_full(&backlog->kept, free_message);
    g_atomic_rc_box_release((void *)backlog->left);
}

static size_t cost_of(const vh_message *message)
{
    return vh_message_bytes(message) + BYTES_FOR_EACH_FRAME * (2 + vh_message_frame_count(message));
}

static void note_leaving(void *context)
{
    mark *passed = context;
    *passed->left = passed->sent;
    g_atomic_rc_box_release((void *)passed->left);
    g_free(passed);
}

bool vh_backlog_send(vh_backlog *backlog, vh_channel *channel, vh_route route,
                     const vh_message *message)
{
    backlog->sent += cost_of(message);
    if (!vh_channel_send(channel, route, message))
        return false;
    if (backlog->sent - backlog->marked < MARK_EVERY_BYTES || !channel->is_tcp)
        return true;
    backlog->marked = backlog->sent;
    mark *added = g_new(mark, 1);
    *added = (mark){g_atomic_rc_box_acquire((void *)backlog->left), backlog->sent};
    return vh_channel_send_mark(channel, route, note_leaving, added);
}

static bool is_full(const vh_backlog *backlog)
{
    return backlog->marked - *backlog->left > MAX_UNSENT_BYTES;
}

bool vh_backlog_keeps(vh_backlog *backlog, vh_message message)
{
    if (backlog->kept.length == 0 && !is_full(backlog))
        return false;
    backlog->kept_bytes += cost_of(&message);
    g_queue_push_tail(&backlog->kept, g_memdup2(&message, sizeof message));
    return true;
}

bool vh_backlog_release(vh_backlog *backlog, vh_message *out)
{
    if (backlog->kept.length == 0 || is_full(backlog))
        return false;
    g_autofree vh_message *oldest = g_queue_pop_head(&backlog->kept);
    backlog->kept_bytes -= cost_of(oldest);
    *out = *oldest;
    return true;
}
