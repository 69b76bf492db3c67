/* The key file, and the secrets that come from it. docs/keys.md has the user's view. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "varhold/status.h"

#define VH_SECRET_BYTES 32

typedef struct vh_key_pair {
    uint8_t public_key[VH_SECRET_BYTES], secret_key[VH_SECRET_BYTES];
} vh_key_pair;

/** Knowing one of these tells nothing about the others. All zeros serves inside one process. */
typedef struct vh_key {
    uint8_t password[VH_SECRET_BYTES];       /**< For PLAIN. An impostor can learn it. */
    vh_key_pair listener, dialer;            /**< For CURVE. */
    uint8_t listener_proof[VH_SECRET_BYTES]; /**< For the challenge, one for each direction. */
    uint8_t dialer_proof[VH_SECRET_BYTES];
} vh_key;

/** `key_file`, else VARHOLD_KEY_FILE, else the default. The caller g_free()s it. */
char *vh_key_path(const char *key_file);

/**
 * Reads the key at vh_key_path(). A missing file is made if it is the default, or `to_listen`.
 *
 * @retval VH_DENIED The file is missing, malformed, or open to other users.
 */
VH_NODISCARD vh_status vh_key_load(const char *key_file, bool to_listen, vh_key *out);
void vh_key_clear(vh_key *key);
