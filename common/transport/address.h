/* "HOST:PORT" as people type it, and the numeric endpoints that it stands for. */
#pragma once

#include <glib.h>
#include <netdb.h>

#include "varhold/status.h"

typedef struct vh_address {
    char host[256]; /**< Without the brackets of an IPv6 address. */
    unsigned port;
} vh_address;

/** One IP address and port. */
typedef struct vh_endpoint {
    struct sockaddr_storage socket;
    socklen_t size;
    char text[80]; /**< "127.0.0.1:7070" or "[::1]:7070". */
} vh_endpoint;

/** What a host name stands for, IPv4 first. */
typedef struct vh_endpoints {
    vh_endpoint items[8];
    size_t count;
    int error; /**< From getaddrinfo(), if there are none. */
} vh_endpoints;

bool vh_address_is_inproc(const char *text);

/** Accepts port 0 only with `to_listen`. */
VH_NODISCARD vh_status vh_address_parse(const char *text, bool to_listen, vh_address *out);

/** "HOST:PORT" again. The caller g_free()s it. */
char *vh_address_format(const vh_address *address);

/** Blocks for as long as the name service takes. */
void vh_address_resolve(const vh_address *address, vh_endpoints *out);

bool vh_endpoint_is_loopback(const vh_endpoint *endpoint);

/** Resolves on a thread of its own, so that a slow name service cannot outlast a deadline. */
typedef struct vh_lookup vh_lookup;
vh_lookup *vh_lookup_start(const vh_address *address);

/** NULL until there is an answer, which for a numeric host is at once. */
const vh_endpoints *vh_lookup_answer(const vh_lookup *lookup);

/** Accepts NULL, and a lookup that still runs. */
void vh_lookup_free(vh_lookup *lookup);
