/* How keys and values lie in LMDB. A value is a checksum of the key and contents, then those. */
#pragma once

#include <lmdb.h>
#include <string.h>

#include "common/crc.h"
#include "paramserver/storage/commit.h"

typedef uint32_t vh_checksum;

typedef struct vh_key_bytes {
    uint8_t bytes[1 + 8 * VH_KEY_FIELDS];
} vh_key_bytes;

static inline MDB_val vh_encode_key(const vh_record_key *key, vh_key_bytes *space)
{
    space->bytes[0] = key->table;
    for (int i = 0; i < key->length; i++)
        memcpy(space->bytes + 1 + 8 * i, &(uint64_t){GUINT64_TO_BE(key->fields[i])}, 8);
    return (MDB_val){1 + 8 * key->length, space->bytes};
}

static inline bool vh_decode_key(const MDB_val *stored, vh_record_key *key)
{
    const uint8_t *bytes = stored->mv_data;
    if (stored->mv_size % 8 != 1 || stored->mv_size > sizeof(vh_key_bytes))
        return false;
    *key = (vh_record_key){bytes[0], (int)(stored->mv_size / 8)};
    for (int i = 0; i < key->length; i++) {
        memcpy(&key->fields[i], bytes + 1 + 8 * i, 8);
        key->fields[i] = GUINT64_FROM_BE(key->fields[i]);
    }
    return true;
}

static inline vh_checksum vh_checksum_of(const MDB_val *key, const void *data, size_t size)
{
    return vh_crc32c(vh_crc32c(0, key->mv_data, key->mv_size), data, size);
}

static inline vh_checksum vh_stored_checksum(const MDB_val *value)
{
    vh_checksum sum = 0;
    memcpy(&sum, value->mv_data, MIN(sizeof sum, value->mv_size));
    return sum;
}
