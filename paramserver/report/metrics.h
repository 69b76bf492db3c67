/* A server's report in Prometheus's text format. */
#pragma once

#include "common/formats/json.h"

#define VH_METRICS_TYPE "text/plain; version=0.0.4; charset=utf-8"

/** A NULL `report` is a server that is not serving. The caller g_free()s the text. */
char *vh_metrics_text(const json_t *report);
