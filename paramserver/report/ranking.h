/* A shard's largest and hottest variables. */
#pragma once

#include "common/formats/json.h"
#include "paramserver/engine/engine.h"

/** Remembers earlier counts, from which it works out rates. */
typedef struct vh_ranking vh_ranking;

vh_ranking *vh_ranking_new(void);
void vh_ranking_free(vh_ranking *ranking);

/** Adds "variable_count" and "variables" to `report`. */
void vh_ranking_report(vh_ranking *ranking, const vh_engine *engine, json_t *report);
