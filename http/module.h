/*
 * libvarhold-http, which a server loads only to serve metrics. libmicrohttpd brings GnuTLS, which
 * would otherwise be in every process that uses varhold.
 */
#pragma once

#include "varhold/status.h"

typedef struct vh_http_answer {
    unsigned code;
    const char *type;
    char *text; /**< The module free()s it. */
} vh_http_answer;

/** Called from several threads at once. */
typedef vh_http_answer vh_http_handler(void *context, const char *path);

typedef struct vh_http_site {
    int socket; /**< It listens already. The module takes a copy. */
    vh_http_handler *handler;
    void *context;
} vh_http_site;

typedef struct vh_http_module {
    /** Borrows `site` until stop(). NULL on failure. */
    void *(*start)(vh_http_site *site);
    void (*stop)(void *daemon);
} vh_http_module;

VH_API extern const vh_http_module vh_http_functions;
