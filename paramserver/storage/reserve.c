#include "paramserver/storage/reserve.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "paramserver/storage/directory.h"

#define SMALLEST_RESERVE ((size_t)1 << 20)

/* The reserve grows and shrinks by multiples of this. */
#define STEP ((size_t)128 << 10)

/* A failed write may leave this much unused. */
#define NEARLY_FULL ((size_t)4 << 20)

#define FREE_LIST_DBI 0

struct vh_reserve {
    MDB_env *env;
    int data_fd;
    char *path;
    atomic_size_t wanted, held;
    atomic_size_t live_bytes; /* Of the pages that hold records. */
};

static size_t minus(size_t a, size_t b)
{
    return a - MIN(a, b);
}

static size_t available_bytes(const vh_reserve *reserve)
{
    struct statvfs disk;
    /* A filesystem with no size, such as ramfs, has no limit that it could tell. */
    if (fstatvfs(reserve->data_fd, &disk) != 0 || disk.f_blocks == 0)
        return SIZE_MAX / 4;
    return disk.f_bavail * disk.f_frsize;
}

/* What the data file has of the disk, and does not use. */
static size_t idle_bytes(const vh_reserve *reserve)
{
    /* Not fstat(): once a file's times have been read, its next sync also writes its inode. */
    struct statx file;
    if (statx(reserve->data_fd, "", AT_EMPTY_PATH, STATX_BLOCKS, &file) != 0)
        return 0;
    return minus((size_t)file.stx_blocks * 512, reserve->live_bytes);
}

/* Deleting everything copies each page of the tree, and lists each page as free, twice over. */
static void measure(vh_reserve *reserve)
{
    MDB_stat tree;
    mdb_env_stat(reserve->env, &tree);
    size_t tree_bytes = (tree.ms_branch_pages + tree.ms_leaf_pages) * tree.ms_psize;
    reserve->live_bytes = tree_bytes + tree.ms_overflow_pages * tree.ms_psize;
    reserve->wanted = SMALLEST_RESERVE + (tree_bytes + reserve->live_bytes / 128) / STEP * STEP;
}

static bool resize(vh_reserve *reserve, size_t bytes)
{
    int fd = open(reserve->path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return false;
    bool fits = bytes <= reserve->held || posix_fallocate(fd, 0, (off_t)bytes) == 0;
    bool resized = ftruncate(fd, (off_t)(fits ? bytes : reserve->held)) == 0 && fits;
    close(fd);
    if (resized)
        reserve->held = bytes;
    return resized;
}

vh_reserve *vh_reserve_new(const char *dir, MDB_env *env)
{
    vh_reserve *reserve = g_new(vh_reserve, 1);
    *reserve = (vh_reserve){env, .path = g_build_filename(dir, VH_RESERVE_FILE, NULL)};
    mdb_env_get_fd(env, &reserve->data_fd);
    struct stat file;
    if (stat(reserve->path, &file) == 0) /* A copy may have turned it into a hole. */
        reserve->held = MIN(file.st_size, file.st_blocks * 512);
    measure(reserve);
    return reserve;
}

void vh_reserve_free(vh_reserve *reserve)
{
    if (reserve)
        g_free(reserve->path);
    g_free(reserve);
}

bool vh_reserve_explains(const vh_reserve *reserve, int code)
{
    /* LMDB reports a short write as EIO. */
    return code == ENOSPC || code == EDQUOT ||
           (code == EIO && available_bytes(reserve) < NEARLY_FULL);
}

static size_t bytes_of(const GArray *records)
{
    size_t bytes = 0;
    for (guint i = 0; i < records->len; i++)
        bytes += g_array_index(records, vh_record, i).value.size;
    return bytes;
}

bool vh_reserve_covers(const vh_reserve *reserve, const vh_commit *commit)
{
    return bytes_of(commit->bulk) <= STEP && bytes_of(commit->records) <= reserve->wanted / 2;
}

bool vh_reserve_spend(vh_reserve *reserve)
{
    /* No more than it takes, since whoever filled the disk may take the rest. */
    size_t step = MAX(reserve->wanted / 16 / STEP, 1) * STEP;
    return reserve->held > 0 && resize(reserve, minus(reserve->held, step));
}

bool vh_reserve_restock(vh_reserve *reserve)
{
    size_t before = reserve->live_bytes;
    measure(reserve);
    if (reserve->held < reserve->wanted) {
        size_t most = reserve->held + available_bytes(reserve) / STEP * STEP;
        if (most > reserve->held)
            resize(reserve, MIN(most, reserve->wanted));
    } else if (reserve->held > 2 * reserve->wanted) {
        resize(reserve, reserve->wanted);
    }
    bool shrank = reserve->live_bytes + STEP < before;
    if (!shrank && reserve->held >= reserve->wanted)
        return false;
    /* Half, since another shard on this disk may just have given back as much. */
    return idle_bytes(reserve) > available_bytes(reserve) / 2 + 2 * STEP;
}

/* Where holes are unknown, the pages just stay LMDB's. */
static void punch(const vh_reserve *reserve, size_t offset, size_t size)
{
    fallocate(reserve->data_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset,
              (off_t)size);
}

static size_t number_at(const MDB_val *list, size_t index)
{
    size_t number;
    memcpy(&number, (char *)list->mv_data + index * sizeof number, sizeof number);
    return number;
}

/* `list` is a count, then that many page numbers, falling. */
static void punch_pages(const vh_reserve *reserve, const MDB_val *list, size_t page_bytes)
{
    for (size_t i = number_at(list, 0), run; i > 0; i -= run) {
        for (run = 1; run < i && number_at(list, i - run) == number_at(list, i) + run;)
            run++;
        punch(reserve, number_at(list, i) * page_bytes, run * page_bytes);
    }
}

static void punch_free_pages(const vh_reserve *reserve, MDB_txn *txn)
{
    MDB_stat tree;
    MDB_envinfo info;
    MDB_cursor *cursor;
    mdb_env_stat(reserve->env, &tree);
    mdb_env_info(reserve->env, &info);
    size_t used = (info.me_last_pgno + 1) * tree.ms_psize;
    punch(reserve, used, info.me_mapsize - used); /* What a failed transaction wrote. */
    if (mdb_cursor_open(txn, FREE_LIST_DBI, &cursor) != MDB_SUCCESS)
        return;
    MDB_val freed_by, list;
    while (mdb_cursor_get(cursor, &freed_by, &list, MDB_NEXT) == MDB_SUCCESS &&
           number_at(&freed_by, 0) < info.me_last_txnid)
        punch_pages(reserve, &list, tree.ms_psize);
    mdb_cursor_close(cursor);
}

void vh_reserve_reclaim(vh_reserve *reserve)
{
    MDB_txn *txn;
    if (mdb_txn_begin(reserve->env, NULL, MDB_RDONLY, &txn) != MDB_SUCCESS)
        return;
    punch_free_pages(reserve, txn);
    mdb_txn_abort(txn);
    vh_reserve_restock(reserve);
}

size_t vh_reserve_room(const vh_reserve *reserve)
{
    size_t missing = minus(reserve->wanted, reserve->held);
    return minus(available_bytes(reserve) + idle_bytes(reserve), missing + 2 * STEP);
}
