/* A shard's workers, and who waits for whom. */
#pragma once

#include "common/formats/json.h"
#include "paramserver/engine/engine.h"

/** A list of the workers that have progress here, those that are connected first. */
json_t *vh_report_workers(const vh_engine *engine);

/** A list of the clients that wait. */
json_t *vh_report_waits(const vh_engine *engine);
