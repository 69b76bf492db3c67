/* Key files: one key on each line, in hexadecimal. No message here quotes what a file holds. */
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/transport/key.h"
#include "varhold/key.h"

#define READ_ONLY "read-only"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_keyring, vh_keyring_clear)
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_key_text, vh_key_text_clear)

void vh_key_text_clear(vh_key_text *text)
{
    sodium_memzero(text, sizeof *text);
}

static const char *named_path(const char *key_file)
{
    const char *path = key_file ? key_file : g_getenv("VARHOLD_KEY_FILE");
    return path && *path ? path : NULL;
}

char *vh_key_path(const char *key_file)
{
    const char *named = named_path(key_file);
    if (!named)
        return g_build_filename(g_get_home_dir(), ".varhold", "key", NULL);
    g_autofree char *here = g_get_current_dir();
    return g_path_is_absolute(named) ? g_strdup(named) : g_build_filename(here, named, NULL);
}

static bool parse_line(const char *line, size_t size, vh_key *out)
{
    bool read_only = g_ascii_strncasecmp(line, READ_ONLY, strlen(READ_ONLY)) == 0;
    size_t skipped = read_only ? strlen(READ_ONLY) : 0, decoded = 0;
    size_t wanted = read_only ? sizeof out->reader : sizeof out->master;
    *out = (vh_key){read_only};
    if (sodium_hex2bin(read_only ? (uint8_t *)&out->reader : out->master, wanted, line + skipped,
                       size - skipped, " \t", &decoded, NULL) != 0 ||
        decoded != wanted)
        return false;
    vh_key_derive(out);
    return true;
}

/* Editors add white space and a byte-order mark. */
static bool parse(const char *text, vh_keyring *out)
{
    out->count = 0;
    text += g_str_has_prefix(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    for (size_t size; *(text += strspn(text, " \t\r\n")); text += size) {
        size = strcspn(text, "\r\n");
        if (out->count == VH_MAX_KEYS || !parse_line(text, size, &out->keys[out->count++]))
            return false;
    }
    return out->count > 0;
}

static void format(const vh_keyring *ring, bool read_only, vh_key_text *out)
{
    char *next = out->text;
    for (const vh_key *key = ring->keys; key < ring->keys + ring->count; key++) {
        bool as_reader = read_only || key->read_only;
        size_t size = as_reader ? sizeof key->reader : sizeof key->master;
        next = stpcpy(next, as_reader ? READ_ONLY " " : "");
        sodium_bin2hex(next, 2 * size + 1, as_reader ? (const uint8_t *)&key->reader : key->master,
                       size);
        next = stpcpy(next + 2 * size, "\n");
    }
}

vh_status vh_keyring_read(const char *path, vh_keyring *out)
{
    g_auto(vh_key_text) read_in = {""};
    struct stat info;
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t size = file >= 0 && fstat(file, &info) == 0
                       ? read(file, read_in.text, sizeof read_in.text - 1)
                       : -1;
    int error = errno;
    if (file >= 0)
        close(file);
    if (size < 0)
        return vh_fail(VH_DENIED, "cannot read the key file '%s': %s", path, g_strerror(error));
    if (strlen(read_in.text) != (size_t)size || !parse(read_in.text, out))
        return vh_fail(VH_DENIED,
                       "the key file '%s' does not hold a key, which is 64 hexadecimal digits",
                       path);
    if (info.st_mode & (S_IROTH | S_IWOTH))
        return vh_fail(VH_DENIED, "the key file '%s' is open to all users; run chmod 600 on it",
                       path);
    return VH_OK;
}

static bool write_keys(int file, const vh_keyring *ring)
{
    g_auto(vh_key_text) written = {""};
    format(ring, false, &written);
    ssize_t size = (ssize_t)strlen(written.text);
    errno = ENOSPC; /* What a short write means. */
    return write(file, written.text, size) == size && fsync(file) == 0;
}

/* Those who could read the old file, as its group may, can read the new one. */
static bool inherit_access(int file, const char *path)
{
    struct stat old;
    if (stat(path, &old) != 0 || fchown(file, old.st_uid, old.st_gid) != 0)
        return true;
    return fchmod(file, old.st_mode & (S_IRWXU | S_IRWXG)) == 0;
}

/* link() never replaces, so of several processes that start together, all use the first's key. */
static vh_status store(const char *named, const vh_keyring *ring, bool replaces)
{
    g_autofree char *target = realpath(named, NULL);
    const char *path = target ? target : named;
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *draft = g_strconcat(path, ".XXXXXX", NULL);
    int file = g_mkdir_with_parents(folder, 0700) == 0 ? mkostemp(draft, O_CLOEXEC) : -1;
    bool made = file >= 0 && write_keys(file, ring) &&
                (replaces ? inherit_access(file, path) && rename(draft, path) == 0
                          : link(draft, path) == 0 || errno == EEXIST);
    int error = errno;
    if (file >= 0) {
        close(file);
        unlink(draft);
    }
    if (!made)
        return vh_fail(VH_DENIED,
                       "cannot make the key file '%s': %s; name another with VARHOLD_KEY_FILE",
                       named, g_strerror(error));
    return VH_OK;
}

static void add_new_key(vh_keyring *ring)
{
    memmove(ring->keys + 1, ring->keys, ring->count++ * sizeof *ring->keys);
    ring->keys[0] = (vh_key){0};
    crypto_kdf_keygen(ring->keys[0].master);
}

vh_status vh_key_make(const char *key_file)
{
    g_autofree char *path = vh_key_path(key_file);
    g_auto(vh_keyring) ring = {0};
    if (access(path, F_OK) == 0)
        return vh_keyring_read(path, &ring);
    add_new_key(&ring);
    return store(path, &ring, false);
}

vh_status vh_key_load(const char *key_file, bool to_listen, vh_key *out)
{
    g_autofree char *path = vh_key_path(key_file);
    if ((to_listen || !named_path(key_file)) && access(path, F_OK) != 0)
        VH_TRY(vh_key_make(path));
    g_auto(vh_keyring) ring = {0};
    VH_TRY(vh_keyring_read(path, &ring));
    if (to_listen && ring.keys[0].read_only)
        return vh_fail(VH_DENIED, "the key in '%s' is read-only, and serving needs the full key",
                       path);
    *out = ring.keys[0];
    return VH_OK;
}

vh_status vh_key_rotate(const char *key_file)
{
    g_autofree char *path = vh_key_path(key_file);
    g_auto(vh_keyring) ring = {0};
    VH_TRY(vh_keyring_read(path, &ring));
    if (ring.keys[0].read_only)
        return vh_fail(VH_DENIED, "the key in '%s' is read-only; rotate the full key", path);
    if (ring.count == VH_MAX_KEYS)
        return vh_fail(VH_LIMIT,
                       "'%s' holds %d keys already; restart the servers, then retire the old ones",
                       path, VH_MAX_KEYS);
    add_new_key(&ring);
    return store(path, &ring, true);
}

vh_status vh_key_retire(const char *key_file)
{
    g_autofree char *path = vh_key_path(key_file);
    g_auto(vh_keyring) ring = {0};
    VH_TRY(vh_keyring_read(path, &ring));
    ring.count = 1;
    return store(path, &ring, true);
}

vh_status vh_key_share(const char *key_file, bool read_only, vh_key_text *out)
{
    VH_REQUIRE(out);
    g_autofree char *path = vh_key_path(key_file);
    g_auto(vh_keyring) ring = {0};
    VH_TRY(vh_keyring_read(path, &ring));
    format(&ring, read_only, out);
    return VH_OK;
}

vh_status vh_key_take(const char *key_file, const char *text)
{
    VH_REQUIRE(text);
    g_autofree char *path = vh_key_path(key_file);
    g_auto(vh_keyring) ring = {0}, old = {0};
    if (!parse(text, &ring))
        return vh_fail(VH_INVALID_ARGUMENT, "what came is not a key from `varhold key share`");
    bool had_key = access(path, F_OK) == 0;
    if (had_key) /* A file that is something else is not ours to replace. */
        VH_TRY(vh_keyring_read(path, &old));
    if (had_key && ring.keys[0].read_only && !old.keys[0].read_only &&
        vh_keys_match(&ring.keys[0], &old.keys[0]))
        return vh_fail(VH_DENIED, "that would replace the full key in '%s'; name another file",
                       path);
    return store(path, &ring, true);
}

vh_status vh_key_describe(const char *key_file, vh_key_summary *out)
{
    VH_REQUIRE(out);
    g_autofree char *path = vh_key_path(key_file);
    g_auto(vh_keyring) ring = {0};
    VH_TRY(vh_keyring_read(path, &ring));
    *out = (vh_key_summary){.read_only = ring.keys[0].read_only, .old_keys = (int)ring.count - 1};
    g_strlcpy(out->path, path, sizeof out->path);
    sodium_bin2hex(out->fingerprint, sizeof out->fingerprint,
                   ring.keys[0].reader.listener_signature, sizeof out->fingerprint / 2);
    return VH_OK;
}
