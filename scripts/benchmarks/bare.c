/*
 * The machine's limits, with no varhold in them. Prints as timing.h does.
 *
 *     bench-bare tcp|zmq ASK_BYTES ANSWER_BYTES BURST SECONDS [HOST NAMESPACE]
 *     bench-bare lmdb BYTES FOLDER SECONDS
 *
 * A child answers once for every BURST questions, from HOST in the network NAMESPACE, a file.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <lmdb.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zmq.h>

#include "check.h"
#include "timing.h"

/* As varhold does it. */
#define PIECE_BYTES ((size_t)1 << 20)
#define QUEUED_BYTES (8 * PIECE_BYTES)
#define SHARED_FROM_BYTES 8192
#define POLL_SECONDS 500e-6

typedef struct line line;

typedef struct {
    int (*listen)(line *, const char *host); /* Gives the port. */
    void (*connect)(line *, const char *host, int port);
    void (*send)(line *, size_t bytes);
    void (*receive)(line *, size_t bytes);
} transport;

struct line {
    const transport *via;
    size_t ask_bytes, answer_bytes;
    long burst;
    char *out, *in;
    int listener, socket;
    void *zmq;
};

static char *filled(size_t bytes)
{
    return memset(g_malloc(bytes), 1, bytes);
}

static struct sockaddr_in address_of(const char *host, int port)
{
    return (struct sockaddr_in){AF_INET, htons(port), {inet_addr(host)}};
}

static void use_socket(line *l, int socket)
{
    need(socket >= 0 && setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0,
         "connecting");
    l->socket = socket;
}

static int tcp_listen(line *l, const char *host)
{
    struct sockaddr_in address = address_of(host, 0);
    socklen_t size = sizeof address;
    l->listener = socket(AF_INET, SOCK_STREAM, 0);
    need(l->listener >= 0 && bind(l->listener, (void *)&address, size) == 0 &&
             listen(l->listener, 1) == 0 && getsockname(l->listener, (void *)&address, &size) == 0,
         "listening");
    return ntohs(address.sin_port);
}

static void tcp_connect(line *l, const char *host, int port)
{
    struct sockaddr_in address = address_of(host, port);
    use_socket(l, socket(AF_INET, SOCK_STREAM, 0));
    need(connect(l->socket, (void *)&address, sizeof address) == 0, "connecting");
}

static void tcp_send(line *l, size_t bytes)
{
    need(send(l->socket, l->out, bytes, 0) == (ssize_t)bytes, "sending");
}

static void tcp_receive(line *l, size_t bytes)
{
    if (!l->socket)
        use_socket(l, accept(l->listener, NULL, NULL));
    need(recv(l->socket, l->in, bytes, MSG_WAITALL) == (ssize_t)bytes, "receiving");
}

/* A long queue of large pieces would fall out of the caches. */
static void open_queue(line *l)
{
    size_t piece = MIN(MAX(l->ask_bytes, l->answer_bytes), PIECE_BYTES);
    int pieces = (int)(QUEUED_BYTES / MAX(piece, SHARED_FROM_BYTES));
    l->zmq = zmq_socket(zmq_ctx_new(), ZMQ_DEALER);
    need(zmq_setsockopt(l->zmq, ZMQ_RCVHWM, &pieces, sizeof pieces) == 0, "opening a socket");
}

static int queue_listen(line *l, const char *host)
{
    char endpoint[64];
    size_t size = sizeof endpoint;
    g_snprintf(endpoint, size, "tcp://%s:*", host);
    open_queue(l);
    need(zmq_bind(l->zmq, endpoint) == 0 &&
             zmq_getsockopt(l->zmq, ZMQ_LAST_ENDPOINT, endpoint, &size) == 0,
         "listening");
    return (int)strtol(strrchr(endpoint, ':') + 1, NULL, 10);
}

static void queue_connect(line *l, const char *host, int port)
{
    g_autofree char *endpoint = g_strdup_printf("tcp://%s:%d", host, port);
    open_queue(l);
    need(zmq_connect(l->zmq, endpoint) == 0, "connecting");
}

static void queue_send(line *l, size_t bytes)
{
    for (size_t done = 0, size; done < bytes; done += size) {
        zmq_msg_t piece;
        size = MIN(bytes - done, PIECE_BYTES);
        need(size < SHARED_FROM_BYTES
                 ? zmq_send(l->zmq, l->out + done, size, 0) >= 0
                 : zmq_msg_init_data(&piece, l->out + done, size, NULL, NULL) == 0 &&
                       zmq_msg_send(&piece, l->zmq, 0) >= 0,
             "sending");
    }
}

static void queue_receive(line *l, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        double sleep_at = now() + POLL_SECONDS;
        int size;
        while ((size = zmq_recv(l->zmq, l->in + done, bytes - done,
                                now() < sleep_at ? ZMQ_DONTWAIT : 0)) < 0) {
            need(errno == EAGAIN, "receiving");
            sched_yield(); /* ZeroMQ's own thread may need this core. */
        }
        done += size;
    }
}

static const transport tcp = {tcp_listen, tcp_connect, tcp_send, tcp_receive};
static const transport queue = {queue_listen, queue_connect, queue_send, queue_receive};

static void make_buffers(line *l)
{
    l->out = filled(MAX(l->ask_bytes, l->answer_bytes));
    l->in = filled(MAX(l->ask_bytes, l->answer_bytes));
}

[[noreturn]] static void answer(line *l, const char *host, const char *namespace, int port_pipe)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (namespace)
        need(setns(open(namespace, O_RDONLY), CLONE_NEWNET) == 0, "entering the namespace");
    make_buffers(l);
    int port = l->via->listen(l, host);
    need(write(port_pipe, &port, sizeof port) == sizeof port, "telling the port");
    for (;; l->via->send(l, l->answer_bytes)) {
        for (long i = 0; i < l->burst; i++)
            l->via->receive(l, l->ask_bytes);
    }
}

static void ask(void *context)
{
    line *l = context;
    for (long i = 0; i < l->burst; i++)
        l->via->send(l, l->ask_bytes);
    l->via->receive(l, l->answer_bytes);
}

static void time_line(line *l, double seconds, const char *host, const char *namespace)
{
    int ends[2], port;
    need(pipe(ends) == 0, "making a pipe");
    pid_t child = fork();
    need(child >= 0, "forking");
    if (child == 0)
        answer(l, host, namespace, ends[1]);
    close(ends[1]);
    make_buffers(l);
    need(read(ends[0], &port, sizeof port) == sizeof port, "starting the server");
    l->via->connect(l, host, port);
    print_timing(ask, l, l->burst, seconds);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
}

typedef struct {
    MDB_env *env;
    MDB_val value;
} store;

static void commit(void *context)
{
    store *s = context;
    MDB_txn *txn;
    MDB_dbi table;
    need(mdb_txn_begin(s->env, NULL, 0, &txn) == 0 && mdb_dbi_open(txn, NULL, 0, &table) == 0 &&
             mdb_put(txn, table, &(MDB_val){1, "w"}, &s->value, 0) == 0 && mdb_txn_commit(txn) == 0,
         "committing");
}

static void time_lmdb(size_t bytes, const char *folder, double seconds)
{
    store s = {.value = {bytes, filled(bytes)}};
    need(mdb_env_create(&s.env) == 0 && mdb_env_set_mapsize(s.env, (size_t)1 << 36) == 0 &&
             mdb_env_open(s.env, folder, 0, 0600) == 0,
         "opening LMDB");
    for (int i = 0; i < 3; i++) /* Until it reuses pages, each commit grows the file. */
        commit(&s);
    print_timing(commit, &s, 1, seconds);
    mdb_env_close(s.env);
    g_free(s.value.mv_data);
}

int main(int argc, char **argv)
{
    if (argc == 5 && strcmp(argv[1], "lmdb") == 0) {
        time_lmdb(strtoull(argv[2], NULL, 10), argv[3], strtod(argv[4], NULL));
    } else if (argc == 6 || argc == 8) {
        line l = {strcmp(argv[1], "zmq") == 0 ? &queue : &tcp, strtoull(argv[2], NULL, 10),
                  strtoull(argv[3], NULL, 10), strtol(argv[4], NULL, 10)};
        time_line(&l, strtod(argv[5], NULL), argc == 8 ? argv[6] : "127.0.0.1",
                  argc == 8 ? argv[7] : NULL);
    } else {
        fputs("bench-bare: see the top of bare.c for its arguments\n", stderr);
        return 2;
    }
    return 0;
}
