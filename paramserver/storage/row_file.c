#include "paramserver/storage/row_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "paramserver/storage/codec.h"
#include "paramserver/storage/directory.h"
#include "paramserver/storage/gatherer.h"

/* A large value follows the header of its first page, which starts with the page's number. */
#define PAGE_HEADER_BYTES 16

/* A deletion reads a page or two, and the kernel may map up to 2 MiB around each. */
#define DELETIONS_MAPPED 4

struct vh_row_file {
    MDB_env *env;
    vh_gatherer *gatherer;
    char *map; /* NULL until a segment is located. */
    size_t map_bytes, deletions;
};

vh_status vh_row_file_open(const char *dir, MDB_env *env, vh_row_file **out)
{
    g_autofree char *path = g_build_filename(dir, VH_DATA_FILE, NULL);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return vh_fail(VH_IO, "cannot open the data file: %s", g_strerror(errno));
    *out = g_new(vh_row_file, 1);
    **out = (vh_row_file){env, vh_gatherer_new(fd)};
    return VH_OK;
}

void vh_row_file_free(vh_row_file *file)
{
    if (file)
        vh_gatherer_free(file->gatherer);
    g_free(file);
}

void vh_row_file_unmap(const vh_row_file *file)
{
    if (file->map)
        madvise(file->map, file->map_bytes, MADV_DONTNEED);
}

void vh_row_file_note_deletion(vh_row_file *file)
{
    if (++file->deletions % DELETIONS_MAPPED == 0)
        vh_row_file_unmap(file);
}

/* LMDB does not tell where its map is. */
static void find_map(vh_row_file *file, char *large_value)
{
    MDB_stat tree;
    MDB_envinfo info;
    uint64_t page;
    mdb_env_stat(file->env, &tree);
    mdb_env_info(file->env, &info);
    memcpy(&page, large_value - PAGE_HEADER_BYTES, sizeof page);
    file->map = large_value - PAGE_HEADER_BYTES - page * tree.ms_psize;
    file->map_bytes = info.me_mapsize;
}

static int look_up(MDB_env *env, const vh_record_key *key, MDB_val *value)
{
    MDB_txn *txn;
    MDB_dbi dbi;
    vh_key_bytes space;
    MDB_val stored_key = vh_encode_key(key, &space);
    int code = mdb_txn_begin(env, NULL, MDB_RDONLY, &txn);
    if (code != MDB_SUCCESS)
        return code;
    code = mdb_dbi_open(txn, NULL, 0, &dbi);
    if (code == MDB_SUCCESS)
        code = mdb_get(txn, dbi, &stored_key, value);
    mdb_txn_abort(txn);
    return code;
}

static vh_status locate(void *context, const vh_record_key *key, size_t size, uint64_t *address)
{
    vh_row_file *file = context;
    MDB_val value;
    int code = look_up(file->env, key, &value);
    if (code != MDB_SUCCESS)
        return vh_fail(code < 0 ? VH_CORRUPT : VH_IO, "cannot read the data file: %s",
                       mdb_strerror(code));
    if (value.mv_size != sizeof(vh_checksum) + size)
        return vh_fail(VH_CORRUPT, "the data file is damaged: a segment has the wrong size");
    if (!file->map)
        find_map(file, value.mv_data);
    *address = (char *)value.mv_data + sizeof(vh_checksum) - file->map;
    return VH_OK;
}

static vh_status read_all(void *file, const vh_disk_read *reads, size_t count)
{
    return vh_gatherer_read(((vh_row_file *)file)->gatherer, reads, count);
}

vh_disk vh_row_file_disk(vh_row_file *file)
{
    return (vh_disk){locate, read_all, file};
}
