/*
 * Promises 2 and 6 over real TCP. Clients and servers are in two network namespaces of the test's
 * own, and the only way between them is a process that carries packets, and drops some.
 */
#include "tests/support/namespace.h"
#include "tests/support/seeds.h"
#include "tests/support/store.h"
#include "tests/support/writers.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define SERVERS 2
#define WRITERS 4
#define SERVER_HOST "10.0.0.1"
#define CLIENT_HOST "10.0.0.2"

typedef struct {
    int space, device;
} side;

/* Shared with the carrier. */
static struct {
    _Atomic double loss[2]; /* From the servers, and to them. */
    atomic_long dropped;
} *wire;

static side servers_side, clients_side;

static void set_address(int control, unsigned long which, const char *address)
{
    struct ifreq request = {.ifr_name = "wire"};
    struct sockaddr_in value = {AF_INET, .sin_addr.s_addr = inet_addr(address)};
    memcpy(&request.ifr_addr, &value, sizeof value);
    assert_int_equal(ioctl(control, which, &request), 0);
}

/* In the namespace that the process is in. */
static side make_side(const char *own, const char *other)
{
    side made = {open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC),
                 open("/dev/net/tun", O_RDWR | O_CLOEXEC)};
    struct ifreq request = {.ifr_name = "wire", .ifr_flags = IFF_TUN | IFF_NO_PI};
    assert_int_equal(ioctl(made.device, TUNSETIFF, &request), 0);
    int control = socket(AF_INET, SOCK_DGRAM, 0);
    set_address(control, SIOCSIFADDR, own);
    set_address(control, SIOCSIFDSTADDR, other);
    request.ifr_flags = IFF_UP | IFF_POINTOPOINT;
    assert_int_equal(ioctl(control, SIOCSIFFLAGS, &request), 0);
    close(control);
    return made;
}

static void go_to(side where)
{
    assert_int_equal(setns(where.space, CLONE_NEWNET), 0);
}

static void carry_packets(void)
{
    GRand *dice = g_rand_new_with_seed(first_seed());
    struct pollfd ends[] = {{servers_side.device, POLLIN}, {clients_side.device, POLLIN}};
    static char packet[1 << 16];
    while (poll(ends, 2, -1) > 0) {
        for (int from = 0; from < 2; from++) {
            ssize_t size = ends[from].revents ? read(ends[from].fd, packet, sizeof packet) : 0;
            if (size > 0 &&
                (g_rand_double(dice) < wire->loss[from] || write(ends[!from].fd, packet, size) < 0))
                wire->dropped++;
        }
    }
}

static pid_t lay_wire(void)
{
    wire = mmap(NULL, sizeof *wire, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    clients_side = make_side(CLIENT_HOST, SERVER_HOST);
    assert_int_equal(unshare(CLONE_NEWNET), 0);
    servers_side = make_side(SERVER_HOST, CLIENT_HOST);
    pid_t carrier = fork();
    if (carrier == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        carry_packets();
        _exit(1);
    }
    return carrier;
}

static void set_loss(double from_servers, double to_servers)
{
    wire->loss[0] = from_servers;
    wire->loss[1] = to_servers;
}

static void restart_unheard(test_cluster *cluster, int server)
{
    go_to(servers_side);
    cluster_restart(cluster, server);
    go_to(clients_side);
}

static void make_trouble(test_cluster *cluster, GRand *dice, uint32_t round)
{
    if (round % 4 == 0)
        set_loss(0.1, 0.1);
    else
        set_loss(round % 4 != 1, round % 4 != 2);
    long before = wire->dropped;
    for (int naps = 0; wire->dropped == before; naps++) {
        assert_true(naps < 60000);
        g_usleep(1000);
    }
    g_usleep(g_rand_int_range(dice, 0, 400000));
    if (round % 4 == 3 || g_rand_boolean(dice))
        restart_unheard(cluster, g_rand_int_range(dice, 0, SERVERS));
    set_loss(0.002, 0.002);
}

static test_cluster *start_cluster(void **state)
{
    if (!*state)
        skip();
    go_to(servers_side);
    test_cluster *cluster = cluster_start_at(SERVERS, NULL, SERVER_HOST);
    go_to(clients_side);
    return cluster;
}

static void no_add_is_lost_or_doubled_by_lost_packets_and_partitions(void **state)
{
    test_cluster *cluster = start_cluster(state);
    test_writers *writers = writers_start(cluster, WRITERS);
    g_autoptr(GRand) dice = g_rand_new_with_seed(first_seed());
    for (uint32_t round = 0; round < seed_count(4); round++) {
        writers_await_progress(writers);
        make_trouble(cluster, dice, round);
    }
    set_loss(0, 0);
    writers_end(writers);
    for (int i = 0; i < SERVERS; i++)
        restart_unheard(cluster, i);
    int64_t adds = writers_check(writers, cluster);
    print_message("%ld packets dropped, %" PRId64 " adds\n", (long)wire->dropped, adds);
    cluster_end(cluster);
}

static void a_call_across_a_partition_ends_and_flush_settles_it(void **state)
{
    test_cluster *cluster = start_cluster(state);
    vh_client *client = cluster_connect(cluster);
    g_autoptr(vh_variable) w = given_variable(client, "w", 4, SERVERS);
    set_loss(1, 0);
    vh_client_set_timeout(client, 0.3);
    assert_fails(add_to_all(w, 1, 0), VH_UNAVAILABLE, SERVER_HOST);

    set_loss(0, 0);
    vh_client_set_timeout(client, 0);
    assert_ok(vh_client_flush(client));
    assert_true(value_of(w) == 1);
    assert_ok(vh_client_close(client));
    cluster_end(cluster);
}

int main(int argc, char **argv)
{
    cluster_serve_if_asked(argc, argv);
    bool allowed = access("/dev/net/tun", R_OK | W_OK) == 0 && enter_namespaces(CLONE_NEWNET);
    pid_t carrier = allowed ? lay_wire() : 0;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(no_add_is_lost_or_doubled_by_lost_packets_and_partitions, wire),
        cmocka_unit_test_prestate(a_call_across_a_partition_ends_and_flush_settles_it, wire),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    if (carrier > 0 && kill(carrier, SIGKILL) == 0)
        waitpid(carrier, NULL, 0);
    return failures;
}
