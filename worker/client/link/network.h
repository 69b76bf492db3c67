/* What a client needs of the world, so that tests can supply a simulated one. */
#pragma once

#include "common/transport/transport.h"
#include "varhold/client.h"

/** The first five are as for a dialer. */
typedef struct vh_network {
    void (*send)(void *context, size_t peer, const vh_message *message);
    vh_event (*wait)(void *context, double seconds);
    void (*wake)(void *context);
    const char *(*trouble)(void *context, size_t peer);
    void (*free)(void *context);
    double (*now)(void *context);
    uint64_t (*random)(void *context);
    void *context;
    bool simulated; /**< Then no thread works for the client between its calls. */
} vh_network;

/** The real one. If `addresses` came from a `cluster_file`, it follows changes to that. */
VH_NODISCARD vh_status vh_network_dial(const char *const *addresses, const char *cluster_file,
                                       const char *key_file, vh_network *out);

/** Takes over `network`, even on failure. `names` stand for its peers in messages. */
VH_NODISCARD vh_status vh_client_start(vh_network network, const char *const *names,
                                       const vh_client_options *options, vh_client **out);
