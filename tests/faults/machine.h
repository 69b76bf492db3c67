/*
 * A treacherous disk and allocator beneath the real LMDB.
 *
 * The program that includes this, once, replaces the C library's calls that LMDB writes with. What
 * is written stays undoable until it is synced. The test and the servers that it starts share the
 * controls.
 */
#pragma once

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "tests/support/testing.h"

#define SECTOR 512

/* Smaller blocks have sizes that the program chose, and it aborts without them. */
#define SMALLEST_FAILING_BLOCK 4096

typedef enum {
    POWER_LOSS,
    FAILED_WRITE,
    SERVER_OUT_OF_MEMORY,
    CLIENT_OUT_OF_MEMORY,
} mishap;

static struct {
    _Atomic mishap mishap;
    atomic_int countdown; /* It happens at the call that takes this from 1 to 0. */
    atomic_uint seed;
    atomic_bool syncs_lie;
    atomic_long discarded_sectors;
} *machine;

typedef struct {
    off_t offset;
    char bytes[SECTOR];
} old_sector;

static bool is_server;
static GArray *unsynced; /* Of old_sector. Only the thread that commits writes to the file. */
static int data_fd = -1;
static off_t synced_length = -1;

/** Call first in main(). */
static void machine_start(void)
{
    const char *inherited = g_getenv("VARHOLD_TEST_MACHINE");
    is_server = inherited != NULL;
    int fd = inherited ? open(inherited, O_RDWR) : memfd_create("machine", 0);
    assert_int_equal(syscall(SYS_ftruncate, fd, sizeof *machine), 0);
    machine = mmap(NULL, sizeof *machine, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    g_autofree char *path = g_strdup_printf("/proc/%d/fd/%d", getpid(), fd);
    g_setenv("VARHOLD_TEST_MACHINE", path, FALSE);
    unsynced = g_array_new(FALSE, FALSE, sizeof(old_sector));
}

static bool is_due(mishap kind)
{
    return machine && machine->mishap == kind && machine->countdown > 0 &&
           atomic_fetch_sub(&machine->countdown, 1) == 1;
}

static bool is_data_file(int fd)
{
    char link[32], path[PATH_MAX] = "";
    g_snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (!is_server || readlink(link, path, sizeof path - 1) < 0 ||
        !g_str_has_suffix(path, "/data.mdb"))
        return false;
    if (data_fd < 0)
        data_fd = open(path, O_RDWR | O_CLOEXEC);
    return true;
}

/* The disk has got any of the sectors, in any order; or all, or none. */
static void discard_unsynced(void)
{
    g_autoptr(GRand) dice = g_rand_new_with_seed(machine->seed);
    double share = g_rand_int_range(dice, 0, 5) / 4.0;
    for (guint i = unsynced->len; i-- > 0;) {
        const old_sector *old = &g_array_index(unsynced, old_sector, i);
        if (g_rand_double(dice) < share) {
            syscall(SYS_pwrite64, data_fd, old->bytes, SECTOR, old->offset);
            machine->discarded_sectors++;
        }
    }
    g_array_set_size(unsynced, 0);
}

/* Gives whether the call fails. */
static bool meets_mishap(void)
{
    if (is_due(POWER_LOSS)) {
        discard_unsynced();
        if (synced_length >= 0 && machine->seed % 2)
            syscall(SYS_ftruncate, data_fd, synced_length);
        raise(SIGKILL);
    }
    if (!is_due(FAILED_WRITE))
        return false;
    errno = EIO;
    return true;
}

static void keep_old_sectors(off_t offset, size_t size)
{
    for (off_t at = offset - offset % SECTOR; at < offset + (off_t)size; at += SECTOR) {
        old_sector old = {at};
        if (pread(data_fd, old.bytes, SECTOR, at) >= 0)
            g_array_append_val(unsynced, old);
    }
}

/* The names of the parameters are the C library's own business. */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

ssize_t pwrite(int fd, const void *data, size_t size, off_t offset)
{
    if (is_data_file(fd)) {
        if (meets_mishap())
            return -1;
        if (!(fcntl(fd, F_GETFL) & O_DSYNC) || machine->syncs_lie)
            keep_old_sectors(offset, size);
    }
    return syscall(SYS_pwrite64, fd, data, size, offset);
}

ssize_t writev(int fd, const struct iovec *pieces, int count)
{
    if (is_data_file(fd)) {
        if (meets_mishap()) /* A short write. */
            return count > 1 ? syscall(SYS_writev, fd, pieces, count / 2) : -1;
        size_t size = 0;
        for (int i = 0; i < count; i++)
            size += pieces[i].iov_len;
        keep_old_sectors(lseek(fd, 0, SEEK_CUR), size);
    }
    return syscall(SYS_writev, fd, pieces, count);
}

int ftruncate(int fd, off_t length)
{
    return is_data_file(fd) && meets_mishap() ? -1 : (int)syscall(SYS_ftruncate, fd, length);
}

/* As on Linux, a sync that fails has dropped what it could not write. */
int fdatasync(int fd)
{
    if (!is_data_file(fd))
        return (int)syscall(SYS_fdatasync, fd);
    if (meets_mishap()) {
        discard_unsynced();
        errno = EIO;
        return -1;
    }
    if (!machine->syncs_lie) {
        g_array_set_size(unsynced, 0);
        synced_length = lseek(data_fd, 0, SEEK_END);
    }
    return 0;
}

int posix_memalign(void **out, size_t alignment, size_t size)
{
    static int (*_Atomic real)(void **, size_t, size_t);
    if (!real)
        real = (int (*)(void **, size_t, size_t))dlsym(RTLD_NEXT, "posix_memalign");
    if (size >= SMALLEST_FAILING_BLOCK &&
        is_due(is_server ? SERVER_OUT_OF_MEMORY : CLIENT_OUT_OF_MEMORY))
        return ENOMEM;
    return real(out, alignment, size);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
