/* Short uses of a cluster that between them send every kind of request, and recordings of them. */
#pragma once

#include "tests/fuzz/pieces.h"
#include "worker/client/link/network.h"

#define SCENARIO_SERVERS 2

size_t scenario_count(void);

/**
 * Connects over `network`, which it takes over, and does scenario `number`. The same replies give
 * the same requests, since the client's random numbers are fixed. `options` may be NULL.
 */
vh_status scenario_run(size_t number, vh_network network, const vh_client_options *options);

/** Runs it on real servers, and adds each one's requests, and all replies, to these seeds. */
void scenario_record(size_t number, GByteArray *const *requests, GByteArray *replies);
