/* A server's HTTP endpoint: /metrics, /healthz and /readyz, on threads of its own. */
#pragma once

#include "paramserver/report/report.h"

typedef struct vh_exporter vh_exporter;

/**
 * `address` is "HOST:PORT", or a port of loopback. `wake` asks the engine's thread, from another,
 * to call vh_exporter_attend().
 */
VH_NODISCARD vh_status vh_exporter_open(const char *address, void (*wake)(void *), void *context,
                                        vh_exporter **out);
void vh_exporter_free(vh_exporter *exporter);

/** "HOST:PORT", with the port that was picked. */
const char *vh_exporter_address(const vh_exporter *exporter);

/* For the engine's thread. They accept NULL. */

void vh_exporter_set_serving(vh_exporter *exporter, bool serving);

/** Does what the endpoint has asked for. If that is nothing, it costs one load. */
void vh_exporter_attend(vh_exporter *exporter, vh_reporter *reporter);
