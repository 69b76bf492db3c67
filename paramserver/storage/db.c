#include "paramserver/storage/db.h"

#include <errno.h>
#include <fcntl.h>
#include <lmdb.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "paramserver/storage/codec.h"
#include "paramserver/storage/pages.h"
#include "paramserver/storage/reserve.h"
#include "paramserver/storage/row_file.h"

/* LMDB keeps what a transaction writes on the heap until it ends. */
#define TRANSACTION_BYTES ((size_t)64 << 20)

/* From this size on, a transaction is taken to be part of a bulk load. */
#define LARGE_BYTES ((size_t)8 << 20)

/* A smaller value is kept in the pages of the tree, or next to them. */
#define LARGE_VALUE_BYTES ((size_t)16 << 10)

/* The file's growth leaves the page cache in steps of this size. */
#define CACHED_GROWTH ((size_t)16 << 20)

/* In a file up to this size, reused pages stay cached, which makes rewriting them cheap. */
#define CACHED_FILE_BYTES ((size_t)1 << 30)

struct vh_db {
    MDB_env *env;
    MDB_dbi dbi;
    int fd;
    size_t file_bytes, uncached_bytes;
    char *dir;
    vh_reserve *reserve;
    vh_row_file *rows;
    bool must_reopen;

    /* The sum of all records' checksums, stored with them: a lost or stale record changes it. */
    uint64_t digest;
};

/* One write transaction. Its functions give LMDB's codes. */
typedef struct {
    MDB_txn *txn;
    MDB_cursor *cursor;
    uint64_t digest;
    size_t changes, bytes, large_value_bytes;
    vh_row_file *rows;
} writer;

static vh_status check(int code, const char *doing)
{
    if (code == MDB_SUCCESS)
        return VH_OK;
    bool damaged = code < 0 && code != MDB_MAP_FULL && code != MDB_TXN_FULL && code != MDB_PANIC;
    return vh_fail(damaged ? VH_CORRUPT : VH_IO, "cannot %s the data file: %s", doing,
                   mdb_strerror(code));
}

static int put(writer *w, const vh_record_key *key, const void *data, size_t size)
{
    vh_key_bytes space;
    MDB_val stored_key = vh_encode_key(key, &space), found = stored_key, value;
    vh_checksum sum = vh_checksum_of(&stored_key, data, size);
    int code = mdb_cursor_get(w->cursor, &found, &value, MDB_SET);
    if (code != MDB_SUCCESS && code != MDB_NOTFOUND)
        return code;
    w->digest += (uint64_t)sum - (code == MDB_SUCCESS ? vh_stored_checksum(&value) : 0);
    w->changes++;
    bool is_large = size >= LARGE_VALUE_BYTES;
    w->bytes += is_large ? size + 8192 : 3 * size + 256; /* With room for part-filled pages. */
    w->large_value_bytes += is_large ? size : 0;
    value.mv_size = sizeof sum + size;
    code = mdb_cursor_put(w->cursor, &stored_key, &value, MDB_RESERVE);
    if (code == MDB_SUCCESS) {
        memcpy(value.mv_data, &sum, sizeof sum);
        memcpy((char *)value.mv_data + sizeof sum, data, size);
    }
    return code;
}

/* Gives MDB_NOTFOUND once the cursor is past the range. */
static int move_within(writer *w, const vh_key_range *range, MDB_cursor_op move, vh_record_key *key,
                       MDB_val *value)
{
    vh_key_bytes space;
    MDB_val stored_key = vh_encode_key(&range->first, &space);
    int code = mdb_cursor_get(w->cursor, &stored_key, value, move);
    if (code != MDB_SUCCESS)
        return code;
    bool within = vh_decode_key(&stored_key, key) && vh_record_key_compare(key, &range->end) < 0;
    return within ? MDB_SUCCESS : MDB_NOTFOUND;
}

/* Deleting a large value reads its first page. Asked for together, the disk reads many at once. */
static void prefetch_range(writer *w, const vh_key_range *range)
{
    size_t page = (size_t)getpagesize();
    vh_record_key key;
    MDB_val value;
    for (MDB_cursor_op move = MDB_SET_RANGE; move_within(w, range, move, &key, &value) == 0;
         move = MDB_NEXT) {
        if (value.mv_size >= page)
            madvise((char *)value.mv_data - (uintptr_t)value.mv_data % page, page, MADV_WILLNEED);
        if (key.table == VH_TABLE_ROWS)
            vh_row_file_note_deletion(w->rows);
    }
}

static int delete_range(writer *w, const vh_key_range *range)
{
    for (;;) {
        vh_record_key key;
        MDB_val value;
        int code = move_within(w, range, MDB_SET_RANGE, &key, &value);
        if (code != MDB_SUCCESS)
            return code == MDB_NOTFOUND ? MDB_SUCCESS : code;
        w->digest -= vh_stored_checksum(&value);
        w->changes++;
        if ((code = mdb_cursor_del(w->cursor, 0)) != MDB_SUCCESS)
            return code;
        if (key.table == VH_TABLE_ROWS)
            vh_row_file_note_deletion(w->rows);
    }
}

static int delete_ranges(writer *w, const GArray *ranges)
{
    int code = MDB_SUCCESS;
    for (guint i = 0; i < ranges->len; i++)
        prefetch_range(w, &g_array_index(ranges, vh_key_range, i));
    for (guint i = 0; code == MDB_SUCCESS && i < ranges->len; i++)
        code = delete_range(w, &g_array_index(ranges, vh_key_range, i));
    return code;
}

/* Puts records from `*next` on, until `most` bytes are written. */
static int put_records(writer *w, const GArray *records, guint *next, size_t most)
{
    int code = MDB_SUCCESS;
    for (size_t bytes = 0; code == MDB_SUCCESS && *next < records->len && bytes < most; ++*next) {
        const vh_record *record = &g_array_index(records, vh_record, *next);
        code = put(w, &record->key, record->value.data, record->value.size);
        bytes += record->value.size;
    }
    return code;
}

static int write_some(writer *w, const vh_commit *commit, guint *next_bulk)
{
    int code = put_records(w, commit->bulk, next_bulk, TRANSACTION_BYTES);
    if (*next_bulk == commit->bulk->len) {
        if (code == MDB_SUCCESS)
            code = delete_ranges(w, commit->deletions);
        if (code == MDB_SUCCESS)
            code = put_records(w, commit->records, &(guint){0}, SIZE_MAX);
    }
    writer uncounted = *w;
    return code ? code : put(&uncounted, &(vh_record_key){VH_TABLE_DIGEST}, &w->digest, 8);
}

static size_t used_bytes(const vh_db *db, MDB_stat *tree)
{
    MDB_envinfo info;
    mdb_env_info(db->env, &info);
    mdb_env_stat(db->env, tree);
    return (info.me_last_pgno + 1) * tree->ms_psize;
}

/*
 * LMDB counts, but never writes, pages that a transaction takes and frees again, so a whole file
 * could look truncated. Keeping it longer than the transaction can reach prevents that. The extra
 * length is a hole, and takes no disk.
 */
static int extend_file(vh_db *db, const writer *w)
{
    MDB_stat tree;
    size_t used = used_bytes(db, &tree);
    size_t tree_pages = MIN(4 * w->changes, 3 * (tree.ms_branch_pages + tree.ms_leaf_pages));
    size_t free_list = used / 128;
    size_t reach = used + w->bytes + (tree_pages + 32) * tree.ms_psize + free_list;
    if (reach <= db->file_bytes)
        return MDB_SUCCESS;
    if (ftruncate(db->fd, (off_t)reach) != 0)
        return errno;
    db->file_bytes = reach;
    return MDB_SUCCESS;
}

typedef struct {
    int fd;
    GAsyncQueue *end; /* Unlike a flag, it cuts a sleep short. */
} write_behind;

static void *send_to_disk(void *context)
{
    const write_behind *job = context;
    while (!g_async_queue_timeout_pop(job->end, G_TIME_SPAN_MILLISECOND))
        sync_file_range(job->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    return NULL;
}

/* LMDB writes every page before it syncs any, which would leave the disk idle meanwhile. */
static int finish_large(const vh_db *db, MDB_txn *txn)
{
    g_autoptr(GAsyncQueue) end = g_async_queue_new();
    write_behind job = {db->fd, end};
    GThread *thread = g_thread_try_new("varhold-disk", send_to_disk, &job, NULL);
    int code = mdb_txn_commit(txn);
    g_async_queue_push(end, &job);
    if (thread)
        g_thread_join(thread);
    return code;
}

/*
 * The engine has these values in memory, so the page cache need not grow by a second copy. A very
 * large transaction may have filled free pages anywhere in the file. Small values stay, since
 * changing one reads its page.
 */
static void uncache(vh_db *db, const writer *w)
{
    size_t used = used_bytes(db, &(MDB_stat){0});
    bool everywhere = w->bytes >= TRANSACTION_BYTES / 2 && used > CACHED_FILE_BYTES;
    size_t from = everywhere ? 0 : db->uncached_bytes;
    if (used < from + CACHED_GROWTH || w->large_value_bytes == 0)
        return;
    posix_fadvise(db->fd, (off_t)from, 0, POSIX_FADV_DONTNEED);
    db->uncached_bytes = used;
}

static int commit_some(vh_db *db, const vh_commit *commit, guint *next_bulk)
{
    writer w = {.digest = db->digest, .rows = db->rows};
    vh_old_header header;
    int code =
        vh_pages_keep_header(db->env, &header) ? mdb_txn_begin(db->env, NULL, 0, &w.txn) : errno;
    if (code != MDB_SUCCESS)
        return code;
    code = mdb_cursor_open(w.txn, db->dbi, &w.cursor);
    if (code == MDB_SUCCESS)
        code = write_some(&w, commit, next_bulk);
    if (code == MDB_SUCCESS)
        code = extend_file(db, &w);
    if (code != MDB_SUCCESS) {
        mdb_txn_abort(w.txn);
        return code;
    }
    code = w.bytes >= LARGE_BYTES ? finish_large(db, w.txn) : mdb_txn_commit(w.txn);
    if (code == MDB_SUCCESS)
        db->digest = w.digest;
    else
        vh_pages_restore_header(db->env, &header);
    if (!commit->reads_back)
        uncache(db, &w);
    return code;
}

/* Tries again with more of the reserve, if the disk is full and the commit may have that. */
static int commit_within_reserve(vh_db *db, const vh_commit *commit, guint *next_bulk)
{
    for (guint first = *next_bulk;; *next_bulk = first) {
        int code = commit_some(db, commit, next_bulk);
        if (!vh_reserve_explains(db->reserve, code))
            return code;
        if (!vh_reserve_covers(db->reserve, commit) || !vh_reserve_spend(db->reserve))
            return ENOSPC;
    }
}

/* LMDB keeps the pages that its last transaction freed, so an empty one has to follow. */
static void reclaim(vh_db *db)
{
    vh_commit *nothing = vh_commit_new(0);
    if (commit_within_reserve(db, nothing, &(guint){0}) == MDB_SUCCESS)
        vh_reserve_reclaim(db->reserve);
    vh_commit_free(nothing);
}

vh_status vh_db_commit(vh_db *db, const vh_commit *commit)
{
    int code;
    guint next_bulk = 0;
    do {
        guint first = next_bulk;
        code = commit_within_reserve(db, commit, &next_bulk);
        if (code == ENOSPC) {
            reclaim(db);
            next_bulk = first;
            code = commit_within_reserve(db, commit, &next_bulk);
        }
    } while (code == MDB_SUCCESS && next_bulk < commit->bulk->len);
    db->must_reopen =
        code == MDB_PANIC || (code == ENOSPC && !vh_reserve_covers(db->reserve, commit));
    if (code == MDB_SUCCESS && vh_reserve_restock(db->reserve))
        reclaim(db);
    vh_row_file_unmap(db->rows);
    return check(code, "write");
}

vh_disk vh_db_disk(vh_db *db)
{
    return vh_row_file_disk(db->rows);
}

bool vh_db_must_reopen(const vh_db *db)
{
    return db->must_reopen;
}

size_t vh_db_room(const vh_db *db)
{
    return vh_reserve_room(db->reserve);
}

vh_status vh_db_load(vh_db *db, vh_record_reader *read, void *context)
{
    VH_TRY(
        vh_scan(db->dir, &(vh_scanner){read, .context = context, .skims_rows = true}, &db->digest));
    MDB_txn *txn;
    VH_TRY(check(mdb_txn_begin(db->env, NULL, MDB_RDONLY, &txn), "read"));
    int code = mdb_dbi_open(txn, NULL, 0, &db->dbi);
    mdb_txn_abort(txn);
    return check(code, "read");
}

static vh_status db_init(vh_db *db, const char *dir)
{
    struct statvfs disk;
    VH_TRY(check(statvfs(dir, &disk) == 0 ? MDB_SUCCESS : errno, "open"));
    VH_TRY(vh_scan(dir, &(vh_scanner){0}, NULL));
    VH_TRY(check(mdb_env_create(&db->env), "open"));
    /* The map costs only addresses. Twice the disk leaves room for that to grow. */
    size_t map_bytes = CLAMP(2 * disk.f_blocks * disk.f_frsize, (size_t)64 << 30, (size_t)2 << 40);
    VH_TRY(check(mdb_env_set_mapsize(db->env, map_bytes), "open"));
    /* Replacing a value reads only its first page through the map. */
    VH_TRY(check(mdb_env_open(db->env, dir, MDB_NOLOCK | MDB_NORDAHEAD, 0600), "open"));
    struct stat file;
    mdb_env_get_fd(db->env, &db->fd);
    if (fcntl(db->fd, F_SETFD, FD_CLOEXEC) != 0 || fstat(db->fd, &file) != 0)
        return check(errno, "open");
    db->file_bytes = file.st_size;
    db->uncached_bytes = used_bytes(db, &(MDB_stat){0});
    db->dir = g_strdup(dir);
    db->reserve = vh_reserve_new(dir, db->env);
    return vh_row_file_open(dir, db->env, &db->rows);
}

vh_status vh_db_open(const char *dir, vh_db **out)
{
    *out = g_new0(vh_db, 1);
    vh_status status = db_init(*out, dir);
    if (status != VH_OK)
        g_clear_pointer(out, vh_db_free);
    return status;
}

void vh_db_free(vh_db *db)
{
    if (!db)
        return;
    vh_reserve_free(db->reserve);
    vh_row_file_free(db->rows);
    mdb_env_close(db->env);
    g_free(db->dir);
    g_free(db);
}
