#include "http/module.h"

#include <fcntl.h>
#include <microhttpd.h>
#include <string.h>

#define MAX_CONNECTIONS 64U
#define IDLE_SECONDS 10U

static vh_http_answer find_answer(const vh_http_site *site, const char *method, const char *path)
{
    if (strcmp(method, MHD_HTTP_METHOD_GET) == 0 || strcmp(method, MHD_HTTP_METHOD_HEAD) == 0)
        return site->handler(site->context, path);
    return (vh_http_answer){MHD_HTTP_METHOD_NOT_ALLOWED, "text/plain", strdup("use GET\n")};
}

static enum MHD_Result respond(void *site, struct MHD_Connection *connection, const char *path,
                               const char *method, const char *, const char *, size_t *, void **)
{
    vh_http_answer answer = find_answer(site, method, path);
    struct MHD_Response *response =
        answer.text ? MHD_create_response_from_buffer(strlen(answer.text), answer.text,
                                                      MHD_RESPMEM_MUST_FREE)
                    : NULL;
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, answer.type);
    MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    enum MHD_Result result = MHD_queue_response(connection, answer.code, response);
    MHD_destroy_response(response);
    return result;
}

/* A thread for each connection, so that a scrape that waits holds up no probe. */
static void *start(vh_http_site *site)
{
    int socket = fcntl(site->socket, F_DUPFD_CLOEXEC, 0);
    if (socket < 0)
        return NULL;
    return MHD_start_daemon(
        MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC, 0, NULL, NULL,
        respond, site, MHD_OPTION_LISTEN_SOCKET, socket, MHD_OPTION_CONNECTION_LIMIT,
        MAX_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_END);
}

static void stop(void *daemon)
{
    MHD_stop_daemon(daemon);
}

const vh_http_module vh_http_functions = {start, stop};
