/*
 * What a server says about itself, as the JSON that docs/monitoring.md describes. This folder reads
 * the engine's state, on the engine's thread, and never changes it.
 */
#pragma once

#include "paramserver/report/ranking.h"

typedef struct vh_flow {
    uint64_t messages, bytes;
} vh_flow;

static inline void vh_flow_count(vh_flow *flow, const vh_message *message)
{
    flow->messages++;
    flow->bytes += vh_message_bytes(message);
}

/** What a report is made from. Its owner fills and frees the members. */
typedef struct vh_reporter {
    vh_engine *engine;
    char *dir;
    vh_ranking *ranking;
    vh_flow received, sent;
} vh_reporter;

json_t *vh_report_new(vh_reporter *reporter);
