/* A shard's workers, and who waits for whom. */
#pragma once

#include "common/formats/json.h"
#include "paramserver/engine/engine.h"

/** A list of every job's workers, those that are connected first. */
json_t *vh_report_workers(vh_engine *engine);

/** A list of the clients that wait. */
json_t *vh_report_waits(vh_engine *engine);
