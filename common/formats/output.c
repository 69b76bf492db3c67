#include "common/formats/output.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/formats/input.h"

#define ENDING ".partial"
#define LOCK_NAME "lock"
#define WRITE_BEHIND_BYTES ((off_t)4 << 20)
#define CACHED_BYTES ((off_t)32 << 20)

struct vh_staging {
    char *target, *folder;
    int lock; /* -1 unless the folder is ours. */
    FILE *file;
    off_t written, sent, dropped; /* Bytes of `file`. */
};

vh_status vh_sync_path(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return vh_fail_errno("open", path);
    /* EINVAL: this filesystem does not sync folders. */
    vh_status status = fsync(fd) == 0 || errno == EINVAL ? VH_OK : vh_fail_errno("sync", path);
    close(fd);
    return status;
}

static vh_status make_folders(const char *path)
{
    if (access(path, F_OK) == 0)
        return VH_OK;
    g_autofree char *parent = g_path_get_dirname(path);
    if (strcmp(parent, path) != 0)
        VH_TRY(make_folders(parent));
    if (mkdir(path, 0777) != 0 && errno != EEXIST)
        return vh_fail_errno("make the folder", path);
    return vh_sync_path(parent);
}

char *vh_staging_path(const vh_staging *staging, const char *name)
{
    return g_build_filename(staging->folder, name, NULL);
}

char *vh_staging_target(const char *name)
{
    if (name[0] != '.' || !g_str_has_suffix(name + 1, ENDING))
        return NULL;
    return g_strndup(name + 1, strlen(name + 1) - strlen(ENDING));
}

static void remove_staged_files(const vh_staging *staging)
{
    g_autoptr(GDir) folder = g_dir_open(staging->folder, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        g_autofree char *path = vh_staging_path(staging, name);
        if (strcmp(name, LOCK_NAME) != 0)
            unlink(path);
    }
}

static vh_status take_folder(vh_staging *staging)
{
    if (mkdir(staging->folder, 0777) != 0 && errno != EEXIST)
        return vh_fail_errno("write", staging->target);
    struct stat info;
    if (lstat(staging->folder, &info) == 0 && !S_ISDIR(info.st_mode))
        return vh_fail(VH_IO, "'%s' is in the way", staging->folder);
    g_autofree char *path = vh_staging_path(staging, LOCK_NAME);
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0 && errno != ENOENT)
        return vh_fail_errno("write", staging->target);
    /* A lock file without a name was its last holder's. Some filesystems have no locks at all. */
    if (fd < 0 || (flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) ||
        fstat(fd, &info) != 0 || info.st_nlink == 0) {
        if (fd >= 0)
            close(fd);
        return vh_fail(VH_BUSY, "another process is writing '%s'", staging->target);
    }
    staging->lock = fd;
    remove_staged_files(staging);
    return VH_OK;
}

vh_status vh_staging_open(const char *path, vh_staging **out)
{
    *out = NULL;
    g_autofree char *parent = g_path_get_dirname(path), *name = g_path_get_basename(path);
    g_autoptr(vh_staging) staging = g_new(vh_staging, 1);
    *staging = (vh_staging){g_strdup(path), g_strconcat(parent, "/.", name, ENDING, NULL), -1};
    VH_TRY(make_folders(parent));
    VH_TRY(take_folder(staging));
    *out = g_steal_pointer(&staging);
    return VH_OK;
}

void vh_staging_free(vh_staging *staging)
{
    if (!staging)
        return;
    if (staging->file)
        fclose(staging->file);
    if (staging->lock >= 0) {
        g_autofree char *lock = vh_staging_path(staging, LOCK_NAME);
        remove_staged_files(staging);
        unlink(lock);
        close(staging->lock);
        rmdir(staging->folder);
    }
    g_free(staging->target);
    g_free(staging->folder);
    g_free(staging);
}

vh_status vh_staging_finish(vh_staging *staging)
{
    FILE *file = g_steal_pointer(&staging->file);
    if (!file)
        return VH_OK;
    bool failed = ferror(file);
    return fclose(file) != 0 || failed ? vh_fail_errno("write", staging->target) : VH_OK;
}

vh_status vh_staging_start(vh_staging *staging, const char *name, FILE **out)
{
    VH_TRY(vh_staging_finish(staging));
    g_autofree char *path = vh_staging_path(staging, name);
    staging->file = fopen(path, "wbe");
    staging->written = staging->sent = staging->dropped = 0;
    if (out)
        *out = staging->file;
    return staging->file ? VH_OK : vh_fail_errno("write", staging->target);
}

/*
 * Keeps the disk working while we do, and takes what it has stored out of the page cache: fresh
 * pages cost more than filling them, and would push out the training data.
 */
static vh_status write_behind(vh_staging *staging)
{
    int fd = fileno(staging->file);
    sync_file_range(fd, staging->sent, 0, SYNC_FILE_RANGE_WRITE);
    staging->sent = staging->written;
    off_t end = staging->written - staging->written % WRITE_BEHIND_BYTES - CACHED_BYTES;
    if (end <= staging->dropped)
        return VH_OK;
    /* Waiting takes the failure, which the last sync would then not report again. */
    off_t size = end - staging->dropped;
    if (sync_file_range(fd, staging->dropped, size, SYNC_FILE_RANGE_WAIT_BEFORE) != 0 &&
        errno != ENOSYS)
        return vh_fail_errno("write", staging->target);
    posix_fadvise(fd, staging->dropped, size, POSIX_FADV_DONTNEED);
    staging->dropped = end;
    return VH_OK;
}

vh_status vh_staging_write(vh_staging *staging, const void *data, size_t size)
{
    if (size > 0 && fwrite(data, 1, size, staging->file) != size)
        return vh_fail_errno("write", staging->target);
    staging->written += (off_t)size;
    return staging->written - staging->sent < WRITE_BEHIND_BYTES ? VH_OK : write_behind(staging);
}

vh_status vh_staging_publish(vh_staging *staging, const char *name, const char *path)
{
    g_autofree char *staged = vh_staging_path(staging, name), *parent = g_path_get_dirname(path);
    VH_TRY(vh_staging_finish(staging));
    VH_TRY(vh_sync_path(staged));
    if (rename(staged, path) != 0)
        return vh_fail_errno("write", path);
    return vh_sync_path(parent);
}

vh_status vh_output_replace(const char *path, const void *data, size_t size)
{
    g_autoptr(vh_staging) staging = NULL;
    VH_TRY(vh_staging_open(path, &staging));
    VH_TRY(vh_staging_start(staging, "file", NULL));
    VH_TRY(vh_staging_write(staging, data, size));
    return vh_staging_publish(staging, "file", path);
}
