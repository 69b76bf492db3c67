#include "common/transport/key.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DIGITS (2 * crypto_kdf_KEYBYTES)

static const char *named_path(const char *key_file)
{
    const char *path = key_file ? key_file : g_getenv("VARHOLD_KEY_FILE");
    return path && *path ? path : NULL;
}

char *vh_key_path(const char *key_file)
{
    const char *named = named_path(key_file);
    return named ? g_strdup(named) : g_build_filename(g_get_home_dir(), ".varhold", "key", NULL);
}

static bool write_new_key(int file)
{
    uint8_t master[crypto_kdf_KEYBYTES];
    char text[DIGITS + 1];
    crypto_kdf_keygen(master);
    sodium_bin2hex(text, sizeof text, master, sizeof master);
    text[DIGITS] = '\n';
    errno = ENOSPC; /* What a short write means. */
    bool written = write(file, text, sizeof text) == sizeof text && fsync(file) == 0;
    sodium_memzero(master, sizeof master);
    sodium_memzero(text, sizeof text);
    return written;
}

/* link() never replaces, so of several processes that start together, all use the first's key. */
static vh_status make_key_file(const char *path)
{
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *draft = g_strconcat(path, ".XXXXXX", NULL);
    int file = g_mkdir_with_parents(folder, 0700) == 0 ? mkostemp(draft, O_CLOEXEC) : -1;
    bool made = file >= 0 && write_new_key(file) && (link(draft, path) == 0 || errno == EEXIST);
    int error = errno;
    if (file >= 0) {
        close(file);
        unlink(draft);
    }
    if (!made)
        return vh_fail(VH_DENIED,
                       "cannot make the key file '%s': %s; name another with "
                       "VARHOLD_KEY_FILE",
                       path, g_strerror(error));
    return VH_OK;
}

/* Editors add white space and a byte-order mark. */
static bool decode(const char *text, size_t size, uint8_t *master)
{
    size_t mark = g_str_has_prefix(text, "\xef\xbb\xbf") ? 3 : 0, decoded = 0;
    return sodium_hex2bin(master, crypto_kdf_KEYBYTES, text + mark, size - mark, " \t\r\n",
                          &decoded, NULL) == 0 &&
           decoded == crypto_kdf_KEYBYTES;
}

static vh_status read_key_file(const char *path, uint8_t *master)
{
    char text[4 * DIGITS] = "";
    struct stat info;
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t size = file >= 0 && fstat(file, &info) == 0 ? read(file, text, sizeof text - 1) : -1;
    int error = errno;
    if (file >= 0)
        close(file);
    if (size < 0)
        return vh_fail(VH_DENIED, "cannot read the key file '%s': %s", path, g_strerror(error));
    bool valid = decode(text, size, master);
    sodium_memzero(text, sizeof text);
    if (!valid)
        return vh_fail(VH_DENIED,
                       "the key file '%s' does not hold a key, which is %u hexadecimal "
                       "digits",
                       path, DIGITS);
    if (info.st_mode & (S_IROTH | S_IWOTH))
        return vh_fail(VH_DENIED, "the key file '%s' is open to all users; run chmod 600 on it",
                       path);
    return VH_OK;
}

static void derive(const uint8_t *master, vh_key *key)
{
    /* Peers must agree on this order. Add to its end. */
    uint8_t *secrets[] = {key->password, key->listener.secret_key, key->dialer.secret_key,
                          key->listener_proof, key->dialer_proof};
    for (size_t i = 0; i < G_N_ELEMENTS(secrets); i++)
        crypto_kdf_derive_from_key(secrets[i], VH_SECRET_BYTES, i, "varhold1", master);
    crypto_scalarmult_base(key->listener.public_key, key->listener.secret_key);
    crypto_scalarmult_base(key->dialer.public_key, key->dialer.secret_key);
}

vh_status vh_key_load(const char *key_file, bool to_listen, vh_key *out)
{
    g_autofree char *path = vh_key_path(key_file);
    if ((to_listen || !named_path(key_file)) && access(path, F_OK) != 0)
        VH_TRY(make_key_file(path));
    uint8_t master[crypto_kdf_KEYBYTES];
    vh_status status = read_key_file(path, master);
    if (status == VH_OK)
        derive(master, out);
    sodium_memzero(master, sizeof master);
    return status;
}

void vh_key_clear(vh_key *key)
{
    sodium_memzero(key, sizeof *key);
}
