#include "paramserver/table/depot.h"

#include <inttypes.h>

#include "common/payload.h"
#include "common/wire.h"

/* Full segments may wait for the disk up to an eighth of the budget, within these bounds. */
#define LEAST_BACKLOG (2 * VH_CHUNK_BYTES)
#define MOST_BACKLOG ((size_t)512 << 20)

/* Below this, commits would come too often for a hot row to be written less than it changes. */
#define SMALL_BACKLOG ((size_t)64 << 20)

#define SPARE_BLOCK_BYTES ((size_t)8 << 20)

/* The records of one segment, while loading. */
typedef struct {
    vh_record_key key;
    bool whole;
    GArray *pieces; /* Of piece. */
    vh_segment *segment;
} found_segment;

typedef struct {
    uint64_t first;
    GBytes *bytes;
} piece;

static vh_record_key key_of(const vh_segment *segment)
{
    return VH_RECORD_KEY(VH_TABLE_ROWS, segment->geometry.family, segment->number);
}

/* What the keys of a segment's pieces start with. */
static vh_record_key key_of_pieces(vh_record_key key)
{
    key.table = VH_TABLE_ROW_PIECE;
    return key;
}

static void free_found(void *found)
{
    GArray *pieces = ((found_segment *)found)->pieces;
    for (guint i = 0; i < pieces->len; i++)
        g_bytes_unref(g_array_index(pieces, piece, i).bytes);
    g_array_unref(pieces);
    g_free(found);
}

vh_depot *vh_depot_new(vh_disk disk, size_t budget, const size_t *variable_bytes, uint64_t *counter)
{
    vh_depot *depot = g_new(vh_depot, 1);
    *depot = (vh_depot){disk,
                        budget,
                        variable_bytes,
                        counter,
                        .deleted = g_array_new(FALSE, FALSE, sizeof(vh_record_key)),
                        .changed_sets = g_hash_table_new(NULL, NULL),
                        .untidy_sets = g_hash_table_new(NULL, NULL),
                        .found = vh_id_table_new(free_found)};
    return depot;
}

void vh_depot_free(vh_depot *depot)
{
    g_array_unref(depot->deleted);
    g_hash_table_unref(depot->changed_sets);
    g_hash_table_unref(depot->untidy_sets);
    g_hash_table_unref(depot->found);
    g_free(depot);
}

static size_t most_backlog(const vh_depot *depot)
{
    return CLAMP(depot->budget / 8, LEAST_BACKLOG, MOST_BACKLOG);
}

static size_t fixed_bytes(const vh_depot *depot)
{
    return *depot->variable_bytes + depot->index_bytes + depot->open_bytes;
}

size_t vh_depot_room(const vh_depot *depot)
{
    size_t taken = fixed_bytes(depot) + (depot->index_bytes ? most_backlog(depot) : 0);
    return depot->budget - MIN(taken, depot->budget);
}

static vh_status check_fit(size_t bytes, size_t left)
{
    if (bytes <= left)
        return VH_OK;
    g_autofree char *wanted = g_format_size_full(bytes, G_FORMAT_SIZE_IEC_UNITS);
    g_autofree char *room = g_format_size_full(left, G_FORMAT_SIZE_IEC_UNITS);
    return vh_fail(VH_LIMIT,
                   "it needs %s more of a server's memory, which has %s left; raise --memory, add "
                   "servers, or delete rows or variables",
                   wanted, room);
}

vh_status vh_depot_check_room(const vh_depot *depot, size_t bytes)
{
    return check_fit(bytes, vh_depot_room(depot));
}

vh_status vh_depot_check_budget(const vh_depot *depot, size_t bytes)
{
    return check_fit(bytes, depot->budget - MIN(fixed_bytes(depot), depot->budget));
}

vh_status vh_depot_check_burst(const vh_depot *depot, size_t bytes)
{
    if (bytes <= most_backlog(depot) + vh_depot_room(depot))
        return VH_OK;
    g_autofree char *wanted = g_format_size_full(bytes, G_FORMAT_SIZE_IEC_UNITS);
    return vh_fail(VH_LIMIT,
                   "one call changes %s of rows on a server, more than its memory has room for; "
                   "name fewer ids at once, or raise --memory",
                   wanted);
}

double vh_depot_backlog(const vh_depot *depot)
{
    /* LMDB reuses space two commits late, so the file grows by a few times the largest commit. */
    size_t share_of_file = MAX((depot->cached_bytes + depot->cold_bytes) / 6, SMALL_BACKLOG);
    return (double)depot->unstored_bytes / (double)MIN(most_backlog(depot), share_of_file);
}

/* The sum that a segment counts toward, as it is now. */
static size_t *account_of(vh_depot *depot, const vh_segment *segment)
{
    if (segment->address)
        return segment->memory.data ? &depot->cached_bytes : &depot->cold_bytes;
    return segment->count < segment->geometry.capacity ? &depot->open_bytes
                                                       : &depot->unstored_bytes;
}

/* A segment is taken out of the books while its state changes. `queue` may be NULL. */
static void put_in(vh_depot *depot, vh_segment *segment, GQueue *queue)
{
    *account_of(depot, segment) += segment->geometry.bytes;
    segment->queue = queue;
    if (queue)
        g_queue_push_tail_link(queue, &segment->link);
}

static void take_out(vh_depot *depot, vh_segment *segment)
{
    *account_of(depot, segment) -= segment->geometry.bytes;
    if (segment->queue)
        g_queue_unlink(segment->queue, &segment->link);
}

static bool fits(const vh_depot *depot, size_t bytes)
{
    return fixed_bytes(depot) + depot->unstored_bytes + depot->cached_bytes + bytes <=
           depot->budget;
}

void vh_depot_trim(vh_depot *depot, size_t bytes)
{
    for (vh_segment *oldest; !fits(depot, bytes) && (oldest = g_queue_peek_head(&depot->cached));) {
        take_out(depot, oldest);
        vh_span_clear(&oldest->memory);
        put_in(depot, oldest, NULL);
        /* New segments reuse the blocks, but an index that grows needs the memory itself. */
        vh_buffers_give_back(most_backlog(depot) / 4 + SPARE_BLOCK_BYTES);
    }
}

static void segment_free(vh_segment *segment)
{
    vh_span_clear(&segment->memory);
    g_free(segment);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_segment, segment_free)

static vh_segment *segment_new(uint64_t number, const vh_geometry *geometry)
{
    vh_segment *segment = g_new(vh_segment, 1);
    *segment = (vh_segment){.geometry = *geometry, .number = number, .link.data = segment};
    return segment;
}

vh_status vh_depot_open(vh_depot *depot, const vh_geometry *geometry, vh_segment **out)
{
    g_autoptr(vh_segment) segment = segment_new(++*depot->counter, geometry);
    VH_TRY(vh_segment_allocate(segment));
    segment->owners = 1;
    put_in(depot, segment, NULL);
    depot->opened++;
    *out = g_steal_pointer(&segment);
    return VH_OK;
}

uint32_t vh_depot_append(vh_depot *depot, vh_segment *segment)
{
    if (segment->queue && segment->count + 1 < segment->geometry.capacity)
        return segment->count++;
    take_out(depot, segment);
    segment->count++;
    put_in(depot, segment, &depot->changed);
    return segment->count - 1;
}

void vh_depot_release(vh_depot *depot, vh_segment *segment)
{
    if (--segment->owners > 0)
        return;
    take_out(depot, segment);
    vh_record_key key = key_of(segment);
    if (segment->stored > 0)
        g_array_append_val(depot->deleted, key);
    segment_free(segment);
}

vh_status vh_depot_read(vh_depot *depot, const vh_disk_read *reads, size_t count)
{
    for (size_t i = 0; i < count; i++)
        depot->read_bytes += reads[i].size;
    return count ? depot->disk.read(depot->disk.context, reads, count) : VH_OK;
}

vh_status vh_depot_borrow(vh_depot *depot, const vh_segment *segment, bool with_rows, vh_span *out)
{
    if (segment->memory.data) {
        *out = vh_span_share(&segment->memory, 0, segment->memory.size);
        return VH_OK;
    }
    VH_TRY(vh_span_new(with_rows ? segment->geometry.bytes : segment->geometry.list_bytes, out));
    VH_TRY(vh_depot_read(depot, &(vh_disk_read){segment->address, out->size, out->data}, 1));
    return vh_segment_check_list(segment, out->data);
}

void vh_depot_try_to_warm(vh_depot *depot, vh_segment *segment)
{
    if (segment->damaged || !fits(depot, depot->cold_bytes))
        return;
    vh_span bytes = {0};
    vh_status status = vh_depot_borrow(depot, segment, true, &bytes);
    for (uint32_t row = 0; status == VH_OK && row < segment->count; row++)
        status = vh_segment_check_row(segment, row,
                                      bytes.data + vh_segment_row_offset(&segment->geometry, row));
    if (status != VH_OK) {
        segment->damaged = status == VH_CORRUPT;
        vh_span_clear(&bytes);
        return;
    }
    take_out(depot, segment);
    segment->memory = bytes;
    put_in(depot, segment, &depot->cached);
}

/* A segment that is not full goes in pieces, one for each commit, which its record then replaces.
 */
static vh_status store(vh_depot *depot, vh_segment *segment, vh_commit *commit)
{
    bool full = segment->count == segment->geometry.capacity;
    vh_segment_seal(segment);
    if (full) {
        vh_commit_put_bulk(commit, key_of(segment),
                           vh_span_share(&segment->memory, 0, segment->memory.size));
        if (segment->stored > 0)
            vh_commit_delete(commit, key_of_pieces(key_of(segment)));
    } else {
        vh_record record = {VH_RECORD_KEY(VH_TABLE_ROW_PIECE, segment->geometry.family,
                                          segment->number, segment->stored)};
        VH_TRY(vh_segment_cut_piece(segment, &record.value));
        g_array_append_val(commit->records, record);
    }
    segment->stored = segment->count;
    take_out(depot, segment);
    put_in(depot, segment, full ? &depot->writing : NULL);
    return VH_OK;
}

static void delete_records(vh_commit *commit, vh_record_key key)
{
    vh_commit_delete(commit, key);
    vh_commit_delete(commit, key_of_pieces(key));
}

vh_status vh_depot_collect(vh_depot *depot, vh_commit *commit)
{
    for (guint i = 0; i < depot->deleted->len; i++)
        delete_records(commit, g_array_index(depot->deleted, vh_record_key, i));
    g_array_set_size(depot->deleted, 0);
    commit->reads_back = depot->cold_bytes > 0;
    while (depot->changed.head)
        VH_TRY(store(depot, depot->changed.head->data, commit));
    return VH_OK;
}

static vh_status locate(const vh_depot *depot, const vh_segment *segment, uint64_t *address)
{
    vh_record_key key = key_of(segment);
    return depot->disk.locate(depot->disk.context, &key, segment->geometry.bytes, address);
}

void vh_depot_committed(vh_depot *depot)
{
    uint64_t address;
    /* One that cannot be located stays in memory, and is tried again after the next commit. */
    for (vh_segment *segment; (segment = g_queue_peek_head(&depot->writing)) &&
                              locate(depot, segment, &address) == VH_OK;) {
        take_out(depot, segment);
        segment->address = address;
        put_in(depot, segment, &depot->cached);
    }
}

void vh_depot_load(vh_depot *depot, const vh_record_key *key, const char *data, size_t size)
{
    found_segment *found = g_hash_table_lookup(depot->found, &key->fields[1]);
    if (!found) {
        found = g_new(found_segment, 1);
        *found = (found_segment){VH_RECORD_KEY(VH_TABLE_ROWS, key->fields[0], key->fields[1]),
                                 false, g_array_new(FALSE, FALSE, sizeof(piece))};
        g_hash_table_insert(depot->found, &found->key.fields[1], found);
    }
    if (key->table == VH_TABLE_ROWS)
        found->whole = true;
    else
        g_array_append_vals(found->pieces, &(piece){key->fields[2], g_bytes_new(data, size)}, 1);
}

/* If pieces are left, the commit that stored the whole segment never ended. */
static vh_status revive(vh_depot *depot, const found_segment *found, vh_segment *segment)
{
    if (found->pieces->len == 0) {
        segment->count = segment->frozen = segment->stored = segment->geometry.capacity;
        return locate(depot, segment, &segment->address);
    }
    VH_TRY(vh_segment_allocate(segment));
    for (guint i = 0; i < found->pieces->len; i++) {
        const piece *next = &g_array_index(found->pieces, piece, i);
        VH_TRY(vh_segment_add_piece(segment, next->first, g_bytes_get_data(next->bytes, NULL),
                                    g_bytes_get_size(next->bytes)));
    }
    return VH_OK;
}

vh_status vh_depot_claim(vh_depot *depot, uint64_t number, const vh_geometry *geometry,
                         vh_segment **out)
{
    found_segment *found = g_hash_table_lookup(depot->found, &number);
    if (!found || (found->segment && found->segment->geometry.stride != geometry->stride))
        return vh_fail(VH_CORRUPT, "the data file is damaged: segment %" PRIu64 " is missing",
                       number);
    if (!found->segment) {
        g_autoptr(vh_segment) segment = segment_new(number, geometry);
        VH_TRY(revive(depot, found, segment));
        put_in(depot, segment, NULL);
        found->segment = g_steal_pointer(&segment);
    }
    *out = found->segment;
    (*out)->owners++;
    return VH_OK;
}

static gboolean delete_unclaimed(void *, void *value, void *commit)
{
    const found_segment *found = value;
    if (!found->segment)
        delete_records(commit, found->key);
    else if (found->whole && found->pieces->len > 0)
        vh_commit_delete(commit, found->key);
    return TRUE;
}

void vh_depot_end_loading(vh_depot *depot, vh_commit *commit)
{
    g_hash_table_foreach_remove(depot->found, delete_unclaimed, commit);
}
