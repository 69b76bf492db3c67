#include "paramserver/storage/scan.h"

#include "paramserver/storage/codec.h"
#include "paramserver/storage/directory.h"
#include "paramserver/storage/pages.h"

typedef struct {
    const vh_scanner *scanner;
    vh_record_key last;
    uint64_t stored_digest, digest;
    bool has_gaps;
    bool has_strays; /* These show a page that is whole but old, so its other records may be too. */
} scan;

static vh_status report(scan *s, const vh_damage *damage)
{
    s->has_gaps |= damage->loss != VH_LOSS_NONE;
    if (s->scanner->damaged)
        return s->scanner->damaged(s->scanner->context, damage);
    return vh_fail(VH_CORRUPT, "the data file is damaged: %s", damage->what);
}

static vh_status take_fault(void *context, const char *what, bool hides)
{
    return report(context, &(vh_damage){what, hides ? VH_LOSS_HERE : VH_LOSS_NONE});
}

static bool is_whole(const MDB_val *key, const MDB_val *value)
{
    return vh_stored_checksum(value) == vh_checksum_of(key,
                                                       (char *)value->mv_data + sizeof(vh_checksum),
                                                       value->mv_size - sizeof(vh_checksum));
}

bool vh_damage_fits(const vh_damage *damage, const vh_record_key *key)
{
    vh_key_bytes space;
    MDB_val stored_key = vh_encode_key(key, &space);
    return damage->value && is_whole(&stored_key, damage->value);
}

static bool holds_rows(const MDB_val *key)
{
    return key->mv_size > 0 && *(const uint8_t *)key->mv_data == VH_TABLE_ROWS;
}

static vh_status take_record(void *context, const MDB_val *stored_key, const MDB_val *value,
                             bool stray)
{
    scan *s = context;
    vh_record_key key;
    s->has_strays |= stray && !value;
    if (!vh_decode_key(stored_key, &key))
        return take_fault(s, "a record's key is damaged", true);
    if (!value || value->mv_size < sizeof(vh_checksum))
        return report(s, &(vh_damage){"a record cannot be read", VH_LOSS_HERE, &key});
    const char *data = (char *)value->mv_data + sizeof(vh_checksum);
    size_t size = value->mv_size - sizeof(vh_checksum);
    if (!(s->scanner->skims_rows && holds_rows(stored_key)) && !is_whole(stored_key, value))
        return report(s, &(vh_damage){"a checksum differs", VH_LOSS_HERE, &key, value});
    s->has_strays |= stray;
    if (stray)
        VH_TRY(take_fault(s, "a record is out of place", false));
    if (key.table == VH_TABLE_DIGEST && size == sizeof s->stored_digest) {
        memcpy(&s->stored_digest, data, size);
        return VH_OK;
    }
    if (vh_record_key_compare(&key, &s->last) <= 0)
        return report(s, &(vh_damage){"its records are out of order", VH_LOSS_UNKNOWN});
    s->last = key;
    s->digest += vh_stored_checksum(value);
    return s->scanner->read(s->scanner->context, &key, data, size);
}

vh_status vh_scan(const char *dir, const vh_scanner *scanner, uint64_t *digest)
{
    g_autofree char *path = g_build_filename(dir, VH_DATA_FILE, NULL);
    scan s = {scanner};
    VH_TRY(vh_pages_walk(path, &(vh_page_visitor){scanner->read ? take_record : NULL, take_fault,
                                                  &s, scanner->skims_rows ? holds_rows : NULL}));
    if (digest)
        *digest = s.digest;
    if ((s.has_gaps && !s.has_strays) || s.digest == s.stored_digest)
        return VH_OK;
    return report(&s, &(vh_damage){"records are missing or out of date", VH_LOSS_UNKNOWN});
}
