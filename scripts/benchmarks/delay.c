/*
 * A long cable between two network namespaces, which needs no netem in the kernel.
 *
 *     bench-delay MICROSECONDS NAMESPACE NAMESPACE
 *
 * Makes a device eth0 in each, and says "ready". Each packet then arrives that much later at the
 * other end, until the program is stopped.
 */
#include <fcntl.h>
#include <glib.h>
#include <linux/if.h>
#include <linux/if_tun.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "check.h"

#define PACKET_BYTES 65536

typedef struct {
    int64_t due;
    int to;
    size_t size;
    char bytes[PACKET_BYTES];
} packet;

static int make_device(const char *namespace)
{
    int network = open(namespace, O_RDONLY);
    need(network >= 0 && setns(network, CLONE_NEWNET) == 0, "entering a namespace");
    close(network);
    struct ifreq device = {.ifr_name = "eth0", .ifr_flags = IFF_TUN | IFF_NO_PI};
    int fd = open("/dev/net/tun", O_RDWR);
    need(fd >= 0 && ioctl(fd, TUNSETIFF, &device) == 0, "making a device");
    return fd;
}

static packet *take(int from, int to, int64_t delay)
{
    packet *taken = g_new(packet, 1);
    ssize_t size = read(from, taken->bytes, PACKET_BYTES);
    need(size > 0, "reading a packet");
    taken->due = g_get_monotonic_time() + delay;
    taken->to = to;
    taken->size = size;
    return taken;
}

/* Gives the microseconds until the next packet is due. */
static int64_t deliver(GQueue *packets)
{
    for (packet *next; (next = g_queue_peek_head(packets)); g_free(g_queue_pop_head(packets))) {
        int64_t early = next->due - g_get_monotonic_time();
        if (early > 0)
            return early;
        /* EIO: that end is not up yet. */
        need(write(next->to, next->bytes, next->size) >= 0 || errno == EIO, "writing a packet");
    }
    return G_USEC_PER_SEC;
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: bench-delay MICROSECONDS NAMESPACE NAMESPACE\n", stderr);
        return 2;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_TIMERSLACK, 1);
    int64_t delay = g_ascii_strtoll(argv[1], NULL, 10);
    struct pollfd ends[] = {{make_device(argv[2]), POLLIN}, {make_device(argv[3]), POLLIN}};
    puts("ready");
    fflush(stdout);
    for (GQueue packets = G_QUEUE_INIT;;) {
        int64_t wait = deliver(&packets);
        struct timespec timeout = {wait / G_USEC_PER_SEC, wait % G_USEC_PER_SEC * 1000};
        need(ppoll(ends, 2, &timeout, NULL) >= 0, "waiting");
        for (int i = 0; i < 2; i++) {
            if (ends[i].revents)
                g_queue_push_tail(&packets, take(ends[i].fd, ends[1 - i].fd, delay));
        }
    }
}
