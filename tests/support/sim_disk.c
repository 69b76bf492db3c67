#include "tests/support/sim_disk.h"

#include "tests/support/testing.h"

static int compare_keys(const void *a, const void *b, void *)
{
    return vh_record_key_compare(a, b);
}

GTree *sim_disk_new(void)
{
    return g_tree_new_full(compare_keys, NULL, g_free, (GDestroyNotify)g_bytes_unref);
}

static size_t put(GTree *disk, const vh_record *record)
{
    g_tree_replace(disk, g_memdup2(&record->key, sizeof record->key),
                   g_bytes_new(record->value.data, record->value.size));
    return record->value.size;
}

static size_t put_all(GTree *disk, const GArray *records)
{
    size_t bytes = 0;
    for (guint i = 0; i < records->len; i++)
        bytes += put(disk, &g_array_index(records, vh_record, i));
    return bytes;
}

/* By key and not by place, since the order of a commit depends on addresses. */
void sim_disk_store_some(GTree *disk, const vh_commit *commit, uint64_t luck)
{
    for (guint i = 0; i < commit->bulk->len; i++) {
        const vh_record *record = &g_array_index(commit->bulk, vh_record, i);
        uint64_t sum = 0;
        for (int field = 0; field < record->key.length; field++)
            sum += record->key.fields[field];
        if (luck >> sum % 53 & 1)
            put(disk, record);
    }
}

size_t sim_disk_store(GTree *disk, const vh_commit *commit)
{
    size_t bytes = put_all(disk, commit->bulk);
    for (guint i = 0; i < commit->deletions->len; i++) {
        const vh_key_range *range = &g_array_index(commit->deletions, vh_key_range, i);
        for (GTreeNode *node; (node = g_tree_lower_bound(disk, &range->first)) &&
                              vh_record_key_compare(g_tree_node_key(node), &range->end) < 0;)
            g_tree_remove(disk, g_tree_node_key(node));
    }
    return bytes + put_all(disk, commit->records);
}

void sim_disk_load(GTree *disk, vh_engine *engine)
{
    for (GTreeNode *node = g_tree_node_first(disk); node; node = g_tree_node_next(node)) {
        size_t size;
        const char *data = g_bytes_get_data(g_tree_node_value(node), &size);
        assert_ok(vh_engine_load(engine, g_tree_node_key(node), data, size));
    }
    assert_ok(vh_engine_finish_loading(engine));
}

size_t sim_disk_size(GTree *disk)
{
    size_t bytes = 0;
    for (GTreeNode *node = g_tree_node_first(disk); node; node = g_tree_node_next(node))
        bytes += g_bytes_get_size(g_tree_node_value(node));
    return bytes;
}

static vh_status locate(void *disk, const vh_record_key *key, size_t size, uint64_t *address)
{
    GBytes *record = g_tree_lookup(disk, key);
    assert_true(record && g_bytes_get_size(record) == size);
    *address = (uintptr_t)g_bytes_get_data(record, NULL);
    return VH_OK;
}

/* An address is a pointer, so the sanitizer finds any read of a deleted record. */
static vh_status read_stored(void *, const vh_disk_read *reads, size_t count)
{
    for (size_t i = 0; i < count; i++)
        memcpy(reads[i].out, (const void *)(uintptr_t)reads[i].address, reads[i].size);
    return VH_OK;
}

vh_disk sim_disk_reader(GTree *disk)
{
    return (vh_disk){locate, read_stored, disk};
}
