#include "worker/client/link/network.h"

#include <sodium.h>

#include "common/clock.h"

static void send_message(void *dialer, size_t peer, const vh_message *message)
{
    vh_dialer_send(dialer, peer, message);
}

static vh_event wait_for_event(void *dialer, double seconds)
{
    return vh_dialer_wait(dialer, seconds);
}

static void wake(void *dialer)
{
    vh_dialer_wake(dialer);
}

static const char *trouble(void *dialer, size_t peer)
{
    return vh_dialer_trouble(dialer, peer);
}

static void free_dialer(void *dialer)
{
    vh_dialer_free(dialer);
}

static double now(void *dialer)
{
    (void)dialer;
    return vh_now();
}

static uint64_t random_bits(void *dialer)
{
    (void)dialer;
    uint64_t bits;
    randombytes_buf(&bits, sizeof bits);
    return bits;
}

vh_status vh_network_dial(const char *const *addresses, const char *key_file, vh_network *out)
{
    vh_dialer *dialer;
    VH_TRY(vh_dialer_open(addresses, g_strv_length((char **)addresses), key_file, &dialer));
    *out = (vh_network){send_message, wait_for_event, wake,  trouble, free_dialer,
                        now,          random_bits,    dialer};
    return VH_OK;
}
