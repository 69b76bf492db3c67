/* A cluster's status, from its servers' reports. docs/monitoring.md lists the fields. */
#pragma once

#include "common/formats/json.h"

/** Enough for microseconds of CPU time after weeks. */
#define VH_SUMMARY_DIGITS 13

/** Takes over `servers`. Rates are since the status `earlier`, which may be NULL. */
json_t *vh_summary_new(json_t *servers, const json_t *earlier);
