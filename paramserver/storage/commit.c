#include "paramserver/storage/commit.h"

#include "common/message.h"

int vh_record_key_compare(const vh_record_key *a, const vh_record_key *b)
{
    if (a->table != b->table)
        return a->table < b->table ? -1 : 1;
    for (int i = 0; i < a->length && i < b->length; i++) {
        if (a->fields[i] != b->fields[i])
            return a->fields[i] < b->fields[i] ? -1 : 1;
    }
    return a->length - b->length;
}

static void clear_record(void *record)
{
    vh_span_clear(&((vh_record *)record)->value);
}

static GArray *new_records(void)
{
    GArray *records = g_array_new(FALSE, FALSE, sizeof(vh_record));
    g_array_set_clear_func(records, clear_record);
    return records;
}

vh_commit *vh_commit_new(uint64_t serial)
{
    vh_commit *commit = g_new(vh_commit, 1);
    *commit = (vh_commit){serial, new_records(), g_array_new(FALSE, FALSE, sizeof(vh_key_range)),
                          new_records()};
    return commit;
}

void vh_commit_free(vh_commit *commit)
{
    if (!commit)
        return;
    g_array_unref(commit->bulk);
    g_array_unref(commit->deletions);
    g_array_unref(commit->records);
    g_free(commit);
}

void vh_commit_put(vh_commit *commit, vh_record_key key, const void *protobuf_message)
{
    vh_message packed = {0};
    vh_message_set_header(&packed, protobuf_message);
    vh_record record = {key, packed.header};
    g_array_append_val(commit->records, record);
}

void vh_commit_put_bulk(vh_commit *commit, vh_record_key key, vh_span value)
{
    vh_record record = {key, value};
    g_array_append_val(commit->bulk, record);
}

void vh_commit_delete_range(vh_commit *commit, vh_record_key first, vh_record_key end)
{
    vh_key_range range = {first, end};
    g_array_append_val(commit->deletions, range);
}

void vh_commit_delete(vh_commit *commit, vh_record_key key)
{
    vh_record_key end = key;
    if (++end.fields[key.length - 1] == 0)
        end = (vh_record_key){key.table + 1};
    vh_commit_delete_range(commit, key, end);
}
