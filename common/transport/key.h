/* The key file, and the secrets that come from it. docs/keys.md has the user's view. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "varhold/status.h"

#define VH_SECRET_BYTES 32

typedef struct vh_key_pair {
    uint8_t public_key[VH_SECRET_BYTES], secret_key[VH_SECRET_BYTES];
} vh_key_pair;

/** What a read-only key consists of. With it, one can check a listener but not pass for one. */
typedef struct vh_reader_key {
    uint8_t seed[VH_SECRET_BYTES];
    uint8_t listener_curve[VH_SECRET_BYTES], listener_signature[VH_SECRET_BYTES]; /**< Public. */
} vh_reader_key;

/** Knowing one derived secret tells nothing about the others. */
typedef struct vh_key {
    bool read_only;
    vh_reader_key reader;
    uint8_t password[VH_SECRET_BYTES]; /**< For PLAIN. An impostor can learn it. */
    vh_key_pair dialer;                /**< For CURVE. */
    uint8_t reader_proof[VH_SECRET_BYTES];

    /* Zeros in a read-only key. */
    uint8_t master[VH_SECRET_BYTES];
    uint8_t writer_proof[VH_SECRET_BYTES];
    uint8_t listener_curve[VH_SECRET_BYTES], listener_signature[2 * VH_SECRET_BYTES];
    uint8_t seal[VH_SECRET_BYTES]; /**< For what servers tell each other through readers. */
} vh_key;

/** Fills in the rest from `master`, or in a read-only key from `reader`. */
void vh_key_derive(vh_key *key);

/** The key of listeners and dialers inside one process, which is no secret. */
vh_key vh_key_within_process(void);

/** Whether they open the same servers, with whatever rights. */
bool vh_keys_match(const vh_key *a, const vh_key *b);
void vh_key_clear(vh_key *key);

/** A file's keys, newest first. Each that a dialer tries in vain costs it up to 0.2 s. */
#define VH_MAX_KEYS 3

typedef struct vh_keyring {
    vh_key keys[VH_MAX_KEYS];
    size_t count;
} vh_keyring;

void vh_keyring_clear(vh_keyring *ring);

/** `key_file`, else VARHOLD_KEY_FILE, else the default, made absolute. The caller g_free()s it. */
char *vh_key_path(const char *key_file);

/** @retval VH_DENIED The file is missing, malformed, or open to other users. */
VH_NODISCARD vh_status vh_keyring_read(const char *path, vh_keyring *out);

/** The newest key at vh_key_path(). A missing file is made if it is the default, or `to_listen`. */
VH_NODISCARD vh_status vh_key_load(const char *key_file, bool to_listen, vh_key *out);

/** Reads VARHOLD_ENCRYPTION. */
VH_NODISCARD vh_status vh_encryption_is_off(bool *out);
