#include "paramserver/check/salvage.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>

#include "paramserver/storage/db.h"
#include "paramserver/storage/directory.h"

#define BATCH_BYTES ((size_t)32 << 20)

typedef struct {
    const vh_findings *findings;
    const vh_survey *survey;
    vh_directory *directory;
    vh_db *db;
    vh_commit *batch;
    size_t batch_bytes;
} copy;

static void copy_clear(copy *c)
{
    vh_commit_free(c->batch);
    vh_db_free(c->db);
    vh_directory_free(c->directory);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(copy, copy_clear)

static vh_status store_batch(copy *c)
{
    VH_TRY(vh_db_commit(c->db, c->batch));
    vh_commit_free(c->batch);
    c->batch = vh_commit_new(0);
    c->batch_bytes = 0;
    return VH_OK;
}

static bool keeps_part(const copy *c, uint64_t record_number)
{
    const vh_found_part *part = g_hash_table_lookup(c->survey->parts, &record_number);
    return part && !part->damaged;
}

static vh_status copy_record(void *context, const vh_record_key *key, const char *data, size_t size)
{
    copy *c = context;
    uint64_t owner;
    if (key->table == VH_TABLE_ENTRY || (vh_record_owner(key, &owner) && !keeps_part(c, owner)))
        return VH_OK;
    vh_span value;
    VH_TRY(vh_span_new(size, &value));
    memcpy(value.data, data, size);
    vh_commit_put_bulk(c->batch, *key, value);
    return (c->batch_bytes += size) < BATCH_BYTES ? VH_OK : store_batch(c);
}

static vh_status skip_damage(void *, const vh_damage *)
{
    return VH_OK;
}

/*
 * An affected topic stays, empty, so that its versions count on. If other shards were not seen, so
 * does every affected entry: deleting it is the way to free its parts there.
 */
static void copy_entries(copy *c)
{
    for (guint i = 0; i < c->survey->entries->len; i++) {
        const vh_found_entry *found = &g_array_index(c->survey->entries, vh_found_entry, i);
        vh_wire_entry entry = *found->entry;
        bool goes = g_hash_table_contains(c->findings->affected, entry.name) &&
                    vh_findings_are_complete(c->findings);
        if (goes && !g_str_has_prefix(entry.name, VH_ENTRY_TOPIC))
            continue;
        entry.value.len = goes ? 0 : entry.value.len;
        vh_commit_put(c->batch, VH_RECORD_KEY(VH_TABLE_ENTRY, found->record_number), &entry);
    }
}

/* An empty shard that the others will take for their own. */
static void replace_shard(copy *c, size_t shard)
{
    Vh__Stored__Root root = VH__STORED__ROOT__INIT;
    root.store = c->findings->members[shard];
    root.members = (uint64_t *)c->findings->members;
    root.n_members = c->findings->shard_count;
    root.position = vh_findings_witnessed(c->findings, shard);
    vh_commit_put(c->batch, (vh_record_key){VH_TABLE_ROOT}, &root);
}

static vh_status copy_shard(const vh_findings *findings, size_t shard, const char *dir)
{
    g_auto(copy) c = {findings, findings->shards[shard], .batch = vh_commit_new(0)};
    VH_TRY(vh_directory_open(dir, &c.directory));
    VH_TRY(vh_db_open(dir, &c.db));
    VH_TRY(vh_db_load(c.db, NULL, NULL));
    if (c.survey->root) {
        VH_TRY(vh_scan(c.survey->dir, &(vh_scanner){copy_record, skip_damage, &c}, NULL));
        copy_entries(&c);
    } else {
        replace_shard(&c, shard);
    }
    VH_TRY(store_batch(&c));
    return vh_directory_mark(c.directory);
}

static vh_status copy_shards(const vh_findings *findings, bool nested, const char *dir)
{
    for (size_t shard = 0; shard < findings->shard_count; shard++) {
        g_autofree char *own = nested ? vh_directory_of_shard(dir, (int)shard) : g_strdup(dir);
        if (findings->shards[shard])
            VH_TRY(copy_shard(findings, shard, own));
    }
    return VH_OK;
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
    return remove(path);
}

static vh_status cannot_create(const char *target)
{
    return vh_fail(VH_IO, "cannot create '%s': %s", target, g_strerror(errno));
}

vh_status vh_salvage(const vh_findings *findings, bool nested, const char *target)
{
    g_autoptr(GDir) existing = g_dir_open(target, 0, NULL);
    if (existing ? g_dir_read_name(existing) != NULL : g_file_test(target, G_FILE_TEST_EXISTS))
        return vh_fail(VH_INVALID_ARGUMENT, "'%s' is not a missing or empty directory", target);
    if (findings->shard_count == 0)
        return vh_fail(VH_CORRUPT, "nothing can be salvaged from '%s'",
                       ((vh_survey *)findings->surveys->pdata[0])->dir);
    g_autofree char *absolute = g_canonicalize_filename(target, NULL);
    g_autofree char *parent = g_path_get_dirname(absolute);
    g_autofree char *partial = g_strconcat(absolute, ".partial-XXXXXX", NULL);
    if (g_mkdir_with_parents(parent, 0777) != 0 || !g_mkdtemp_full(partial, 0777))
        return cannot_create(target);
    vh_status status = copy_shards(findings, nested, partial);
    if (status == VH_OK && rename(partial, absolute) != 0)
        status = cannot_create(target);
    if (status != VH_OK)
        nftw(partial, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    return status == VH_OK ? vh_directory_sync(parent) : status;
}
