#include "paramserver/report/http.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "common/transport/address.h"

#define MODULE_FILE "libvarhold-http.so"

struct vh_http {
    vh_http_site site;
    const vh_http_module *module;
    void *daemon;
    char *address;
};

/* It lies beside this library, and stays loaded. */
static vh_status load_module(const vh_http_module **out)
{
    Dl_info library = {.dli_fname = ""};
    dladdr((void *)load_module, &library);
    g_autofree char *folder = g_path_get_dirname(library.dli_fname);
    g_autofree char *path = g_build_filename(folder, MODULE_FILE, NULL);
    void *module = dlopen(path, RTLD_NOW);
    *out = module ? dlsym(module, "vh_http_functions") : NULL;
    return *out ? VH_OK : vh_fail(VH_UNSUPPORTED, "cannot load the HTTP server: %s", dlerror());
}

static bool listen_on(int socket, vh_endpoint *endpoint)
{
    struct sockaddr *address = (struct sockaddr *)&endpoint->socket;
    return setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
           bind(socket, address, endpoint->size) == 0 && listen(socket, SOMAXCONN) == 0 &&
           getsockname(socket, address, &endpoint->size) == 0;
}

/* Our own socket, since the library does not tell why it cannot make one. */
static vh_status open_socket(vh_http *http, const char *text)
{
    vh_address address;
    vh_endpoints found;
    VH_TRY(vh_address_parse(text, true, &address));
    vh_address_resolve(&address, &found);
    if (found.count == 0)
        return vh_fail(VH_INVALID_ARGUMENT, "cannot listen on %s: %s", text,
                       gai_strerror(found.error));
    vh_endpoint *endpoint = &found.items[0];
    http->site.socket =
        socket(endpoint->socket.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (http->site.socket < 0 || !listen_on(http->site.socket, endpoint)) {
        int error = errno;
        return vh_fail(error == EADDRINUSE ? VH_BUSY : VH_IO, "cannot listen on %s: %s", text,
                       g_strerror(error));
    }
    /* IPv6 has its port in the same place. */
    address.port = ntohs(((struct sockaddr_in *)&endpoint->socket)->sin_port);
    http->address = vh_address_format(&address);
    return VH_OK;
}

static vh_status http_init(vh_http *http, const char *address)
{
    bool is_port = *address && !address[strspn(address, G_CSET_DIGITS)];
    g_autofree char *whole = g_strconcat(is_port ? "127.0.0.1:" : "", address, NULL);
    VH_TRY(load_module(&http->module));
    VH_TRY(open_socket(http, whole));
    http->daemon = http->module->start(&http->site);
    return http->daemon ? VH_OK : vh_fail(VH_IO, "cannot start the HTTP server on %s", whole);
}

vh_status vh_http_open(const char *address, vh_http_handler *handler, void *context, vh_http **out)
{
    *out = g_new(vh_http, 1);
    **out = (vh_http){{-1, handler, context}};
    vh_status status = http_init(*out, address);
    if (status != VH_OK)
        g_clear_pointer(out, vh_http_free);
    return status;
}

void vh_http_free(vh_http *http)
{
    if (!http)
        return;
    if (http->daemon)
        http->module->stop(http->daemon);
    if (http->site.socket >= 0)
        close(http->site.socket);
    g_free(http->address);
    g_free(http);
}

const char *vh_http_address(const vh_http *http)
{
    return http->address;
}
