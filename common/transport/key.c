#include "common/transport/key.h"

#include <glib.h>
#include <sodium.h>
#include <string.h>

static_assert(sizeof((vh_key *)0)->listener_signature == crypto_sign_SECRETKEYBYTES, "it signs");

/* Peers must agree on these numbers. Add to their end. */
enum purpose {
    READER_SEED,
    WRITER_PROOF,
    LISTENER_CURVE,
    LISTENER_SIGNATURE,
    SEAL,
    PASSWORD,
    DIALER_CURVE,
    READER_PROOF,
};

static void derive(const uint8_t *from, enum purpose purpose, uint8_t *out)
{
    crypto_kdf_derive_from_key(out, VH_SECRET_BYTES, purpose, "varhold1", from);
}

static void derive_from_master(vh_key *key)
{
    uint8_t signing_seed[crypto_sign_SEEDBYTES];
    derive(key->master, READER_SEED, key->reader.seed);
    derive(key->master, WRITER_PROOF, key->writer_proof);
    derive(key->master, LISTENER_CURVE, key->listener_curve);
    derive(key->master, LISTENER_SIGNATURE, signing_seed);
    derive(key->master, SEAL, key->seal);
    crypto_scalarmult_base(key->reader.listener_curve, key->listener_curve);
    crypto_sign_seed_keypair(key->reader.listener_signature, key->listener_signature, signing_seed);
    sodium_memzero(signing_seed, sizeof signing_seed);
}

void vh_key_derive(vh_key *key)
{
    if (!key->read_only)
        derive_from_master(key);
    derive(key->reader.seed, PASSWORD, key->password);
    derive(key->reader.seed, DIALER_CURVE, key->dialer.secret_key);
    derive(key->reader.seed, READER_PROOF, key->reader_proof);
    crypto_scalarmult_base(key->dialer.public_key, key->dialer.secret_key);
}

vh_key vh_key_within_process(void)
{
    vh_key key = {0};
    vh_key_derive(&key);
    return key;
}

bool vh_keys_match(const vh_key *a, const vh_key *b)
{
    return sodium_memcmp(&a->reader, &b->reader, sizeof a->reader) == 0;
}

void vh_key_clear(vh_key *key)
{
    sodium_memzero(key, sizeof *key);
}

void vh_keyring_clear(vh_keyring *ring)
{
    sodium_memzero(ring, sizeof *ring);
}

vh_status vh_encryption_is_off(bool *out)
{
    const char *setting = g_getenv("VARHOLD_ENCRYPTION");
    *out = setting && g_ascii_strcasecmp(setting, "off") == 0;
    if (!*out && setting && *setting && g_ascii_strcasecmp(setting, "on") != 0)
        return vh_fail(VH_INVALID_ARGUMENT, "VARHOLD_ENCRYPTION must be on or off, not '%s'",
                       setting);
    return VH_OK;
}
