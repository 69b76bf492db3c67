#include "paramserver/storage/directory.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "common/wire.h"
#include "varhold/server.h"

#define MARKER_FILE "FORMAT"
#define MARKER_TEXT "varhold store, format "
#define SHARD_PREFIX "shard-"

struct vh_directory {
    char *path;
    int fd;
    bool marked;
};

typedef struct {
    bool marker, data, other;
    int shards;
} contents;

static vh_status fail_errno(const char *doing, const char *path)
{
    return vh_fail(VH_IO, "cannot %s '%s': %s", doing, path, g_strerror(errno));
}

static vh_status survey(const char *path, contents *out)
{
    *out = (contents){0};
    g_autoptr(GError) error = NULL;
    g_autoptr(GDir) dir = g_dir_open(path, 0, &error);
    if (!dir)
        return error->code == G_FILE_ERROR_NOENT ? VH_OK : vh_fail(VH_IO, "%s", error->message);
    for (const char *name; (name = g_dir_read_name(dir));) {
        if (strcmp(name, MARKER_FILE) == 0)
            out->marker = true;
        else if (strcmp(name, VH_DATA_FILE) == 0)
            out->data = true;
        else if (g_str_has_prefix(name, SHARD_PREFIX))
            out->shards++;
        else
            out->other |= name[0] != '.' && strcmp(name, "lost+found") != 0 &&
                          strcmp(name, VH_RESERVE_FILE) != 0;
    }
    if (out->other && !out->marker && !out->data && !out->shards)
        return vh_fail(VH_INVALID_ARGUMENT,
                       "'%s' holds other files and no store; name a missing "
                       "or empty directory to create one",
                       path);
    return VH_OK;
}

/* Their locks and syncs cannot be trusted with a mapped file. */
static vh_status refuse_network_filesystem(const char *path)
{
    static const struct {
        uint32_t magic;
        const char *name;
    } remote[] = {
        {NFS_SUPER_MAGIC, "NFS"}, {SMB_SUPER_MAGIC, "SMB"}, {0xff534d42, "CIFS"},
        {0xfe534d42, "SMB"},      {0x00c36400, "CephFS"},   {0x0bd00bd0, "Lustre"},
        {0x47504653, "GPFS"},     {0x19830326, "BeeGFS"},   {V9FS_MAGIC, "9P"},
        {AFS_FS_MAGIC, "AFS"},    {0x65735546, "FUSE"},
    };
    struct statfs disk;
    if (statfs(path, &disk) != 0)
        return fail_errno("examine", path);
    for (size_t i = 0; i < G_N_ELEMENTS(remote); i++) {
        if ((uint32_t)disk.f_type == remote[i].magic)
            return vh_fail(VH_INVALID_ARGUMENT, "'%s' is on %s; a store needs a local disk", path,
                           remote[i].name);
    }
    return VH_OK;
}

vh_status vh_directory_sync(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    vh_status status = fd >= 0 && fsync(fd) == 0 ? VH_OK : fail_errno("sync", path);
    if (fd >= 0)
        close(fd);
    return status;
}

/* Each new name is synced, or a power loss could take the whole store with it. */
static vh_status make_directories(const char *path)
{
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        return refuse_network_filesystem(path);
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    g_autofree char *parent = g_path_get_dirname(absolute);
    VH_TRY(make_directories(parent));
    if (mkdir(absolute, 0777) != 0 && errno != EEXIST)
        return fail_errno("create", path);
    return vh_directory_sync(parent);
}

static vh_status check_marker(const char *path)
{
    g_autofree char *file = g_build_filename(path, MARKER_FILE, NULL);
    g_autofree char *text = NULL;
    guint64 version;
    if (!g_file_get_contents(file, &text, NULL, NULL) || !g_str_has_prefix(text, MARKER_TEXT) ||
        !g_ascii_string_to_unsigned(g_strchomp(text + strlen(MARKER_TEXT)), 10, 1, G_MAXINT,
                                    &version, NULL))
        return vh_fail(VH_CORRUPT, "'%s' is unreadable or damaged", file);
    if (version > VH_STORE_FORMAT)
        return vh_fail(VH_UNSUPPORTED, "'%s' has format %d, and this varhold knows up to %d", path,
                       (int)version, VH_STORE_FORMAT);
    return VH_OK;
}

static vh_status directory_init(vh_directory *directory)
{
    const char *path = directory->path;
    VH_TRY(make_directories(path));
    directory->fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory->fd < 0)
        return fail_errno("open", path);
    if (flock(directory->fd, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK
                   ? vh_fail(VH_BUSY, "the directory '%s' is in use by another server", path)
                   : fail_errno("lock", path);
    contents found;
    VH_TRY(survey(path, &found));
    if (found.shards > 0 && !found.data)
        return vh_fail(VH_INVALID_ARGUMENT,
                       "'%s' holds %d shards; a server takes one, such as "
                       "'%s/" SHARD_PREFIX "0'",
                       path, found.shards, path);
    if (found.marker && !found.data)
        return vh_fail(VH_CORRUPT, "the shard in '%s' has lost its " VH_DATA_FILE, path);
    directory->marked = found.marker;
    return found.marker ? check_marker(path) : VH_OK;
}

vh_status vh_directory_open(const char *path, vh_directory **out)
{
    *out = g_new(vh_directory, 1);
    **out = (vh_directory){g_strdup(path), -1};
    vh_status status = directory_init(*out);
    if (status != VH_OK)
        g_clear_pointer(out, vh_directory_free);
    return status;
}

void vh_directory_free(vh_directory *directory)
{
    if (!directory)
        return;
    if (directory->fd >= 0) {
        flock(directory->fd, LOCK_UN); /* Closing would not do, if a forked child lives on. */
        close(directory->fd);
    }
    g_free(directory->path);
    g_free(directory);
}

bool vh_directory_is_marked(const vh_directory *directory)
{
    return directory->marked;
}

vh_status vh_directory_mark(vh_directory *directory)
{
    if (directory->marked)
        return VH_OK;
    g_autofree char *file = g_build_filename(directory->path, MARKER_FILE, NULL);
    g_autoptr(GError) error = NULL;
    VH_TRY(vh_directory_sync(directory->path));
    if (!g_file_set_contents_full(file, MARKER_TEXT G_STRINGIFY(VH_STORE_FORMAT) "\n", -1,
                                  G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE,
                                  0666, &error))
        return vh_fail(VH_IO, "%s", error->message);
    directory->marked = true;
    return vh_directory_sync(directory->path);
}

char *vh_directory_of_shard(const char *dir, int shard)
{
    return g_strdup_printf("%s/" SHARD_PREFIX "%d", dir, shard);
}

vh_status vh_directory_count_shards(const char *dir, int *out)
{
    contents found;
    VH_TRY(survey(dir, &found));
    bool is_shard = found.marker || found.data;
    *out = is_shard ? 0 : found.shards;
    if (!is_shard && !found.shards)
        return vh_fail(VH_NOT_FOUND, "there is no store in '%s'", dir);
    return VH_OK;
}

static vh_status refuse_count(const char *dir, int existing, int count)
{
    return vh_fail(VH_MISMATCH,
                   "the store in '%s' has %d shard%s, not %d; to change that, "
                   "save it and restore into a new one",
                   dir, existing, existing == 1 ? "" : "s", count);
}

static char *shard_path(const char *dir, const contents *found, int index, int count)
{
    bool nested = !found->marker && !found->data && (found->shards > 0 || count > 1);
    return nested ? vh_directory_of_shard(dir, index) : g_strdup(dir);
}

vh_status vh_store_shard(const char *dir, int index, int count, char **out)
{
    VH_REQUIRE(out);
    *out = NULL;
    VH_REQUIRE(dir && *dir && index >= 0 && index < count && count <= VH_MAX_SHARDS);
    contents found;
    VH_TRY(survey(dir, &found));
    if ((found.marker || found.data) && count > 1)
        return refuse_count(dir, 1, count);
    *out = shard_path(dir, &found, index, count);
    return VH_OK;
}

vh_status vh_store_shards(const char *dir, int count, char ***out)
{
    VH_REQUIRE(out);
    *out = NULL;
    VH_REQUIRE(dir && *dir && count >= 0 && count <= VH_MAX_SHARDS);
    contents found;
    VH_TRY(survey(dir, &found));
    int existing = found.marker || found.data ? 1 : found.shards;
    if (existing && count && existing != count)
        return refuse_count(dir, existing, count);
    count = MAX(MAX(count, existing), 1);
    g_auto(GStrv) shards = g_new0(char *, count + 1);
    for (int i = 0; i < count; i++) {
        shards[i] = shard_path(dir, &found, i, count);
        if (existing && !g_file_test(shards[i], G_FILE_TEST_IS_DIR))
            return vh_fail(VH_CORRUPT, "the shard '%s' is missing", shards[i]);
        VH_TRY(make_directories(shards[i]));
    }
    *out = g_steal_pointer(&shards);
    return VH_OK;
}

void vh_store_shards_free(char **shards)
{
    g_strfreev(shards);
}
