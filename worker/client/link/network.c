#include "worker/client/link/network.h"

#include <sodium.h>

#include "common/clock.h"
#include "worker/client/link/follower.h"

typedef struct real_network {
    vh_dialer *dialer;
    vh_follower *follower; /* NULL unless the servers came from a file. */
} real_network;

static void send_message(void *context, size_t peer, const vh_message *message)
{
    vh_dialer_send(((real_network *)context)->dialer, peer, message);
}

static vh_event wait_for_event(void *context, double seconds)
{
    real_network *network = context;
    return network->follower ? vh_follower_wait(network->follower, network->dialer, seconds)
                             : vh_dialer_wait(network->dialer, seconds);
}

static void wake(void *context)
{
    vh_dialer_wake(((real_network *)context)->dialer);
}

static const char *trouble(void *context, size_t peer)
{
    return vh_dialer_trouble(((real_network *)context)->dialer, peer);
}

static void free_network(void *context)
{
    real_network *network = context;
    vh_dialer_free(network->dialer);
    vh_follower_free(network->follower);
    g_free(network);
}

static double now(void *)
{
    return vh_now();
}

static uint64_t random_bits(void *)
{
    uint64_t bits;
    randombytes_buf(&bits, sizeof bits);
    return bits;
}

vh_status vh_network_dial(const char *const *addresses, const char *cluster_file,
                          const char *key_file, vh_network *out)
{
    vh_dialer *dialer;
    VH_TRY(vh_dialer_open(addresses, g_strv_length((char **)addresses), key_file, &dialer));
    real_network *network = g_new(real_network, 1);
    *network =
        (real_network){dialer, cluster_file ? vh_follower_new(cluster_file, addresses) : NULL};
    *out = (vh_network){send_message, wait_for_event, wake,   trouble, free_network,
                        now,          random_bits,    network};
    return VH_OK;
}
