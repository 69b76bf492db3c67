/* An HTTP server for GET and HEAD. It loads its library only when one is opened. */
#pragma once

#include "http/module.h"

typedef struct vh_http vh_http;

/** `address` is "HOST:PORT", or a port of loopback. @retval VH_BUSY The port is in use. */
VH_NODISCARD vh_status vh_http_open(const char *address, vh_http_handler *handler, void *context,
                                    vh_http **out);

/** Waits for the handler's calls to end. */
void vh_http_free(vh_http *http);

/** "HOST:PORT", with the port that was picked. */
const char *vh_http_address(const vh_http *http);
