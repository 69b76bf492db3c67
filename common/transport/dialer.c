#include <assert.h>

#include "common/clock.h"
#include "common/transport/context.h"
#include "common/transport/link.h"

struct vh_dialer {
    vh_poller poller;
    char *key_path; /* NULL if no address needs a key. */
    vh_link *links;
    size_t count;
};

static void tick_links(void *owner)
{
    vh_dialer *dialer = owner;
    double now = vh_now();
    for (size_t i = 0; i < dialer->count; i++)
        vh_link_tick(&dialer->links[i], now);
}

static vh_status add_link(vh_dialer *dialer, const char *address, const char *key_file)
{
    vh_link *link = &dialer->links[dialer->count];
    *link = (vh_link){.poller = &dialer->poller, .peer = dialer->count++};
    VH_TRY(vh_link_init(link, address));
    if (link->inproc) {
        link->key = vh_key_within_process();
        return VH_OK;
    }
    if (!dialer->key_path)
        dialer->key_path = vh_key_path(key_file);
    link->key_path = dialer->key_path;
    VH_TRY(vh_encryption_is_off(&link->may_skip_encryption));
    return vh_key_load(key_file, false, &link->key);
}

static vh_status dialer_init(vh_dialer *dialer, const char *const *addresses, size_t count,
                             const char *key_file)
{
    VH_TRY(vh_poller_init(&dialer->poller, tick_links, dialer));
    void *context = NULL;
    VH_TRY(vh_context_get(&context));
    dialer->links = g_new0(vh_link, count);
    for (size_t i = 0; i < count; i++)
        VH_TRY(add_link(dialer, addresses[i], key_file));
    tick_links(dialer);
    return VH_OK;
}

vh_status vh_dialer_open(const char *const *addresses, size_t count, const char *key_file,
                         vh_dialer **out)
{
    vh_dialer *dialer = g_new0(vh_dialer, 1);
    vh_status status = dialer_init(dialer, addresses, count, key_file);
    if (status != VH_OK)
        g_clear_pointer(&dialer, vh_dialer_free);
    *out = dialer;
    return status;
}

void vh_dialer_free(vh_dialer *dialer)
{
    if (!dialer)
        return;
    for (size_t i = 0; i < dialer->count && !vh_poller_is_inherited(&dialer->poller); i++)
        vh_link_say_goodbye(&dialer->links[i]);
    for (size_t i = 0; i < dialer->count; i++)
        vh_link_clear(&dialer->links[i]);
    vh_poller_clear(&dialer->poller);
    g_free(dialer->key_path);
    g_free(dialer->links);
    g_free(dialer);
}

vh_event vh_dialer_wait(vh_dialer *dialer, double seconds)
{
    return vh_poller_wait(&dialer->poller, seconds);
}

void vh_dialer_wake(vh_dialer *dialer)
{
    vh_poller_wake(&dialer->poller);
}

void vh_dialer_send(vh_dialer *dialer, size_t peer, const vh_message *message)
{
    assert(peer < dialer->count);
    vh_link *link = &dialer->links[peer];
    if (link->state == VH_LINK_UP && !vh_poller_is_inherited(&dialer->poller))
        vh_channel_send(&link->channel, 0, message);
}

vh_status vh_dialer_redirect(vh_dialer *dialer, size_t peer, const char *address)
{
    assert(peer < dialer->count);
    return vh_link_redirect(&dialer->links[peer], address);
}

const char *vh_dialer_trouble(const vh_dialer *dialer, size_t peer)
{
    assert(peer < dialer->count);
    return dialer->links[peer].trouble;
}
