#include "common/transport/address.h"

#include <netinet/in.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "common/transport/context.h"

struct vh_lookup {
    vh_address address;
    vh_endpoints answer;
    atomic_bool done;
};

bool vh_address_is_inproc(const char *text)
{
    return g_str_has_prefix(text, "inproc://");
}

static bool is_host(const char *host, bool bracketed)
{
    const char *marks = bracketed ? ":.%_-" : "._-";
    for (const char *c = host; *c; c++)
        if (!g_ascii_isalnum(*c) && !strchr(marks, *c))
            return false;
    return *host != '\0';
}

vh_status vh_address_parse(const char *text, bool to_listen, vh_address *out)
{
    const char *colon = strrchr(text, ':');
    size_t length = colon ? (size_t)(colon - text) : 0;
    bool bracketed = length >= 2 && text[0] == '[' && text[length - 1] == ']';
    g_autofree char *host = bracketed ? g_strndup(text + 1, length - 2) : g_strndup(text, length);
    if (!colon || !is_host(host, bracketed) ||
        g_strlcpy(out->host, host, sizeof out->host) >= sizeof out->host)
        return vh_fail(VH_INVALID_ARGUMENT,
                       "'%s' is not an address: write HOST:PORT, or [IPV6]:PORT", text);
    guint64 port = 0;
    if (!g_ascii_string_to_unsigned(colon + 1, 10, !to_listen, UINT16_MAX, &port, NULL))
        return vh_fail(VH_INVALID_ARGUMENT, "the port in '%s' is not a number from %d to 65535",
                       text, !to_listen);
    out->port = port;
    return VH_OK;
}

char *vh_address_format(const vh_address *address)
{
    return g_strdup_printf(strchr(address->host, ':') ? "[%s]:%u" : "%s:%u", address->host,
                           address->port);
}

static void add_endpoint(vh_endpoints *list, const struct addrinfo *found, unsigned port)
{
    vh_address numeric = {.port = port};
    if (list->count == G_N_ELEMENTS(list->items) ||
        getnameinfo(found->ai_addr, found->ai_addrlen, numeric.host, sizeof numeric.host, NULL, 0,
                    NI_NUMERICHOST) != 0)
        return;
    vh_endpoint *endpoint = &list->items[list->count++];
    g_autofree char *text = vh_address_format(&numeric);
    g_strlcpy(endpoint->text, text, sizeof endpoint->text);
    memcpy(&endpoint->socket, found->ai_addr, found->ai_addrlen);
    endpoint->size = found->ai_addrlen;
}

static void resolve(const vh_address *address, int flags, vh_endpoints *out)
{
    char port[8];
    snprintf(port, sizeof port, "%u", address->port);
    struct addrinfo hints = {.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found = NULL;
    *out = (vh_endpoints){.error = getaddrinfo(address->host, port, &hints, &found)};
    if (out->error)
        return;
    static const int families[] = {AF_INET, AF_INET6};
    for (size_t i = 0; i < G_N_ELEMENTS(families); i++)
        for (const struct addrinfo *each = found; each; each = each->ai_next)
            if (each->ai_family == families[i])
                add_endpoint(out, each, address->port);
    freeaddrinfo(found);
}

void vh_address_resolve(const vh_address *address, vh_endpoints *out)
{
    resolve(address, 0, out);
}

bool vh_endpoint_is_loopback(const vh_endpoint *endpoint)
{
    const struct sockaddr_in *v4 = (const void *)&endpoint->socket;
    const struct sockaddr_in6 *v6 = (const void *)&endpoint->socket;
    if (endpoint->socket.ss_family == AF_INET)
        return ntohl(v4->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(&v6->sin6_addr);
}

static void *look_up(void *argument)
{
    vh_lookup *lookup = argument;
    vh_address_resolve(&lookup->address, &lookup->answer);
    lookup->done = true;
    vh_lookup_free(lookup);
    return NULL;
}

vh_lookup *vh_lookup_start(const vh_address *address)
{
    vh_lookup *lookup = g_atomic_rc_box_new0(vh_lookup);
    lookup->address = *address;
    resolve(address, AI_NUMERICHOST, &lookup->answer);
    if (lookup->answer.count > 0)
        lookup->done = true;
    else if (!vh_start_background(look_up, g_atomic_rc_box_acquire(lookup)))
        look_up(lookup);
    return lookup;
}

const vh_endpoints *vh_lookup_answer(const vh_lookup *lookup)
{
    return lookup->done ? &lookup->answer : NULL;
}

void vh_lookup_free(vh_lookup *lookup)
{
    if (lookup)
        g_atomic_rc_box_release(lookup);
}
