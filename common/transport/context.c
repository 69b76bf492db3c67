#include "common/transport/context.h"

#include <assert.h>
#include <errno.h>
#include <glib.h>
#include <pthread.h>
#include <signal.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>
#include <zmq.h>

#include "common/transport/key.h"

/* Refuse everyone if the handler is gone. Release builds accept the option but do not name it. */
#define ZAP_ENFORCE_DOMAIN 93
#define MAX_SOCKETS 16384
#define DOMAIN_BYTES (2 * crypto_generichash_BYTES + 1)

/* The frames of a request, from ZeroMQ RFC 27. The credential is the last. */
enum {
    ZAP_REQUEST_ID = 1,
    ZAP_DOMAIN = 2,
    ZAP_MECHANISM = 5,
    ZAP_MAX_FRAMES = 8,
};

typedef struct frame {
    char data[256];
    size_t size;
} frame;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *context;
static unsigned generation;

static void before_fork(void)
{
    pthread_mutex_lock(&lock);
}

static void after_fork(void)
{
    pthread_mutex_unlock(&lock);
}

static void after_fork_in_child(void)
{
    context = NULL;
    generation++;
    after_fork();
}

__attribute__((constructor)) static void watch_for_fork(void)
{
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

unsigned vh_context_generation(void)
{
    return generation;
}

bool vh_start_background(void *(*run)(void *), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    errno = pthread_create(&thread, NULL, run, argument);
    bool started = errno == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started)
        pthread_detach(thread);
    return started;
}

/* A listener's domain is the hash of the credential that it wants, so the handler has no state. */
static void domain_of(const void *credential, size_t size, char out[DOMAIN_BYTES])
{
    uint8_t hash[crypto_generichash_BYTES];
    crypto_generichash(hash, sizeof hash, credential, size, NULL, 0);
    sodium_bin2hex(out, DOMAIN_BYTES, hash, sizeof hash);
}

void vh_context_guard(void *socket, const uint8_t *credential)
{
    char domain[DOMAIN_BYTES];
    domain_of(credential, VH_SECRET_BYTES, domain);
    int failed = zmq_setsockopt(socket, ZMQ_ZAP_DOMAIN, domain, strlen(domain));
    assert(!failed);
    zmq_setsockopt(socket, ZAP_ENFORCE_DOMAIN, &(int){1}, sizeof(int));
}

static size_t receive_request(void *socket, frame *frames)
{
    size_t count = 0;
    for (int more = 1; more; count++) {
        frame *next = &frames[MIN(count, ZAP_MAX_FRAMES - 1)];
        int size = TEMP_FAILURE_RETRY(zmq_recv(socket, next->data, sizeof next->data, 0));
        next->size = CLAMP(size, 0, (int)sizeof next->data);
        zmq_getsockopt(socket, ZMQ_RCVMORE, &more, &(size_t){sizeof more});
    }
    return count;
}

static bool is_admitted(const frame *request, size_t count)
{
    if (count <= ZAP_MECHANISM + 1 || count > ZAP_MAX_FRAMES)
        return false;
    char domain[DOMAIN_BYTES];
    domain_of(request[count - 1].data, request[count - 1].size, domain);
    return request[ZAP_DOMAIN].size == strlen(domain) &&
           sodium_memcmp(request[ZAP_DOMAIN].data, domain, strlen(domain)) == 0;
}

static void *check_credentials(void *socket)
{
    for (;;) {
        frame request[ZAP_MAX_FRAMES] = {0};
        bool admitted = is_admitted(request, receive_request(socket, request));
        zmq_send(socket, "1.0", 3, ZMQ_SNDMORE);
        zmq_send(socket, request[ZAP_REQUEST_ID].data, request[ZAP_REQUEST_ID].size, ZMQ_SNDMORE);
        zmq_send(socket, admitted ? "200" : "400", 3, ZMQ_SNDMORE);
        zmq_send(socket, "", 0, ZMQ_SNDMORE); /* Status text, user and metadata. */
        zmq_send(socket, "", 0, ZMQ_SNDMORE);
        zmq_send(socket, "", 0, 0);
    }
    return NULL;
}

static vh_status start_context(void)
{
    void *fresh = sodium_init() >= 0 ? zmq_ctx_new() : NULL;
    void *handler = NULL;
    if (fresh && zmq_ctx_set(fresh, ZMQ_MAX_SOCKETS, MAX_SOCKETS) == 0)
        handler = zmq_socket(fresh, ZMQ_REP);
    if (handler && TEMP_FAILURE_RETRY(zmq_bind(handler, "inproc://zeromq.zap.01")) == 0 &&
        vh_start_background(check_credentials, handler)) {
        context = fresh;
        return VH_OK;
    }
    vh_status status = vh_fail(VH_IO, "cannot start ZeroMQ: %s", zmq_strerror(errno));
    zmq_close(handler);
    zmq_ctx_term(fresh);
    return status;
}

vh_status vh_context_get(void **out)
{
    pthread_mutex_lock(&lock);
    vh_status status = context ? VH_OK : start_context();
    *out = context;
    pthread_mutex_unlock(&lock);
    return status;
}
