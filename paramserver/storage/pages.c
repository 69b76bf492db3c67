#include "paramserver/storage/pages.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/buffer.h"

/* LMDB's data format 1, on a little-endian machine with 64-bit addresses. */
#define MAGIC 0xbeefc0deU
#define HEADER_PAGES 2
#define NO_PAGE UINT64_MAX
#define MAX_PAGE_BYTES 32768
#define MAX_DEPTH 32
#define NODE_HAS_OVERFLOW 1

enum {
    BRANCH = 1,
    LEAF = 2,
    OVERFLOW = 4,
    META = 8
};

typedef struct {
    uint64_t number;
    uint16_t unused, kind;
    union {
        struct {
            uint16_t offsets_end, nodes_start;
        };
        uint32_t run; /* The pages of an overflow value. */
    };
} page_head;

typedef struct {
    uint32_t size; /* Of a leaf's value. In a branch, this and `flags` are the child's number. */
    uint16_t flags, key_size;
} node_head;

typedef struct {
    uint32_t page_bytes;
    uint16_t flags, depth;
    uint64_t branches, leaves, overflows, records, root;
} tree;

/* Transaction n writes header n % 2. Both lead to whole trees, and the newer one counts. */
typedef struct {
    page_head head;
    uint32_t magic, version;
    uint64_t address, map_bytes;
    tree free_list, data;
    uint64_t last_page, transaction;
} header;

typedef struct {
    int fd;
    size_t file_bytes, page_bytes;
    header headers[HEADER_PAGES];
    uint64_t page_count;
    uint8_t *taken; /* A bit for each page that is free, or was reached already. */
    vh_span scratch;
    const vh_page_visitor *visitor;

    const tree *tree;
    bool in_free_list;
    uint64_t last_freed_by; /* The transaction of the free list's last record. */
} walk;

/* The keys that a page may hold: from `first` up to `end`. One of no bytes is no bound. */
typedef struct {
    MDB_val first, end;
} bounds;

typedef struct {
    bool usable;
    node_head head;
    MDB_val key;
    char *after_key;
} node;

static vh_status fault(const walk *w, bool hides, const char *what, uint64_t page)
{
    g_autofree char *text = g_strdup_printf("page %" PRIu64 " %s", page, what);
    return w->visitor->fault(w->visitor->context, text, hides && !w->in_free_list);
}

static bool read_at(const walk *w, uint64_t offset, void *out, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(w->fd, (char *)out + done, size - done, (off_t)(offset + done));
        if (got == 0 || (got < 0 && errno != EINTR))
            return false;
        done += MAX(got, 0);
    }
    return true;
}

/* Gives false if one of the pages does not exist, or has another use. */
static bool take_pages(walk *w, uint64_t first, uint64_t count)
{
    if (first < HEADER_PAGES || first >= w->page_count || count > w->page_count - first)
        return false;
    for (uint64_t page = first; page < first + count; page++) {
        if (w->taken[page / 8] & (1 << page % 8))
            return false;
        w->taken[page / 8] |= 1 << page % 8;
    }
    return true;
}

static uint64_t number_at(const void *bytes)
{
    uint64_t number;
    memcpy(&number, bytes, sizeof number);
    return number;
}

static int compare_keys(const walk *w, const MDB_val *a, const MDB_val *b)
{
    if (w->in_free_list)
        return (number_at(a->mv_data) > number_at(b->mv_data)) -
               (number_at(a->mv_data) < number_at(b->mv_data));
    int order = memcmp(a->mv_data, b->mv_data, MIN(a->mv_size, b->mv_size));
    return order ? order : (int)a->mv_size - (int)b->mv_size;
}

static bool is_within(const walk *w, const MDB_val *key, const bounds *range)
{
    if (w->in_free_list ? key->mv_size != sizeof(uint64_t) : key->mv_size == 0)
        return false;
    return (!range->first.mv_size || compare_keys(w, &range->first, key) <= 0) &&
           (!range->end.mv_size || compare_keys(w, key, &range->end) < 0);
}

/* Gives whether the nodes fill their part of the page exactly, as they do unless some are lost. */
static bool find_nodes(const walk *w, char *page, node *nodes, size_t count)
{
    const page_head *head = (page_head *)(void *)page;
    const uint16_t *offsets = (const uint16_t *)(head + 1);
    g_autofree uint8_t *uses = g_malloc0(w->page_bytes);
    for (size_t i = 0; i < count; i++)
        uses[offsets[i] % w->page_bytes] += uses[offsets[i] % w->page_bytes] < 2;
    size_t filled = 0;
    for (size_t i = 0; i < count; i++) {
        size_t at = offsets[i], size = sizeof(node_head);
        node *n = &nodes[i];
        if (at < head->nodes_start || at % 2 || at + size > w->page_bytes || uses[at] > 1)
            continue;
        memcpy(&n->head, page + at, size);
        n->key = (MDB_val){n->head.key_size, page + at + size};
        size += n->head.key_size;
        if (head->kind == LEAF)
            size += n->head.flags == NODE_HAS_OVERFLOW ? sizeof(uint64_t) : n->head.size;
        n->usable = at + size <= w->page_bytes &&
                    (head->kind == BRANCH || n->head.flags <= NODE_HAS_OVERFLOW);
        n->after_key = n->usable ? (char *)n->key.mv_data + n->key.mv_size : NULL;
        filled += size + size % 2;
    }
    return filled + head->nodes_start == w->page_bytes;
}

/* Sets `value->mv_data` to NULL if the value cannot be read. */
static vh_status read_overflow(walk *w, uint64_t first, bool skims, MDB_val *value, bool *stray)
{
    page_head head;
    size_t size = sizeof head + value->mv_size;
    value->mv_data = NULL;
    if (first >= w->page_count || size > (w->page_count - first) * w->page_bytes)
        return VH_OK;
    uint64_t pages = (size + w->page_bytes - 1) / w->page_bytes;
    if (!take_pages(w, first, pages)) {
        *stray = true;
        return VH_OK;
    }
    if (size > w->scratch.size) {
        vh_span_clear(&w->scratch);
        VH_TRY(vh_span_new(size, &w->scratch));
    }
    if (!read_at(w, first * w->page_bytes, w->scratch.data,
                 skims ? MIN(size, sizeof head + 8) : size))
        return VH_OK;
    memcpy(&head, w->scratch.data, sizeof head);
    if (head.number == first && head.kind == OVERFLOW && head.run >= pages &&
        (head.run == pages || take_pages(w, first + pages, head.run - pages)))
        value->mv_data = w->scratch.data + sizeof head;
    return VH_OK;
}

/* A record of the free list is a count, then that many page numbers, falling. */
static bool take_free_pages(walk *w, const MDB_val *key, const MDB_val *value)
{
    const char *numbers = value->mv_data;
    if (!numbers || value->mv_size < 8 || number_at(numbers) >= value->mv_size / 8 ||
        number_at(key->mv_data) <= w->last_freed_by)
        return false;
    w->last_freed_by = number_at(key->mv_data);
    bool whole = true;
    for (uint64_t i = 1, last = NO_PAGE; i <= number_at(numbers); i++) {
        uint64_t page = number_at(numbers + 8 * i);
        whole &= take_pages(w, page, 1) && page < last;
        last = page;
    }
    return whole;
}

static vh_status visit_record(walk *w, uint64_t page, const node *n, const bounds *range)
{
    bool stray = !is_within(w, &n->key, range);
    MDB_val value = {n->head.size, n->after_key};
    bool skims = !w->in_free_list && w->visitor->skims && w->visitor->skims(&n->key);
    if (n->head.flags == NODE_HAS_OVERFLOW)
        VH_TRY(read_overflow(w, number_at(n->after_key), skims, &value, &stray));
    if (!w->in_free_list)
        return w->visitor->record(w->visitor->context, &n->key, value.mv_data ? &value : NULL,
                                  stray);
    return !stray && take_free_pages(w, &n->key, &value)
               ? VH_OK
               : fault(w, false, "has a wrong free list", page);
}

static vh_status visit_page(walk *w, uint64_t number, int depth, const bounds *range);

static vh_status visit_nodes(walk *w, const page_head *head, const node *nodes, size_t count,
                             int depth, const bounds *range)
{
    for (size_t i = 0; i < count; i++) {
        const node *n = &nodes[i];
        bool has_key = head->kind == BRANCH && i > 0;
        if (!n->usable || (has_key && !is_within(w, &n->key, range))) {
            VH_TRY(fault(w, true, "has a damaged record", head->number));
        } else if (head->kind == LEAF) {
            VH_TRY(visit_record(w, head->number, n, range));
        } else {
            bounds narrower = {has_key ? n->key : range->first, range->end};
            if (i + 1 < count && n[1].usable && is_within(w, &n[1].key, range))
                narrower.end = n[1].key;
            VH_TRY(
                visit_page(w, (uint64_t)n->head.flags << 32 | n->head.size, depth + 1, &narrower));
        }
    }
    return VH_OK;
}

static vh_status visit_page(walk *w, uint64_t number, int depth, const bounds *range)
{
    g_autofree page_head *head = g_malloc(w->page_bytes);
    if (depth > MAX_DEPTH || !take_pages(w, number, 1))
        return fault(w, true, "is out of place", number);
    if (!read_at(w, number * w->page_bytes, head, w->page_bytes))
        return fault(w, true, "cannot be read", number);
    if (head->number != number || (head->kind != LEAF && head->kind != BRANCH) ||
        head->offsets_end <= sizeof *head || head->offsets_end % 2 ||
        head->offsets_end > head->nodes_start || head->nodes_start > w->page_bytes)
        return fault(w, true, "is damaged", number);
    if (head->kind == LEAF && depth != w->tree->depth)
        VH_TRY(fault(w, false, "is at the wrong depth", number));

    size_t count = (head->offsets_end - sizeof *head) / sizeof(uint16_t);
    g_autofree node *nodes = g_new0(node, count);
    bool complete = find_nodes(w, (char *)head, nodes, count);
    VH_TRY(visit_nodes(w, head, nodes, count, depth, range));
    return complete ? VH_OK : fault(w, true, "has lost records", number);
}

static vh_status visit_tree(walk *w, const header *h, bool free_list)
{
    w->in_free_list = free_list;
    w->tree = free_list ? &h->free_list : &h->data;
    return w->tree->root == NO_PAGE ? VH_OK : visit_page(w, w->tree->root, 1, &(bounds){0});
}

/* Free pages are marked first, so that a wrong pointer cannot bring an old record back. */
static vh_status visit_free_list(walk *w, const header *h)
{
    w->page_count = MIN(h->last_page, w->file_bytes / w->page_bytes) + 1;
    w->last_freed_by = 0;
    memset(w->taken, 0, w->page_count / 8 + 1);
    return visit_tree(w, h, true);
}

static vh_status ignore_fault(void *, const char *, bool)
{
    return VH_OK;
}

/* Each transaction frees pages, so the free list is a second witness to a header's age. */
static vh_status age_by_free_list(walk *w, const header *h, uint64_t *out)
{
    const vh_page_visitor *visitor = w->visitor;
    w->visitor = &(vh_page_visitor){.fault = ignore_fault};
    vh_status status = visit_free_list(w, h);
    w->visitor = visitor;
    *out = h->free_list.root == NO_PAGE && h->transaction < 2 ? h->transaction : w->last_freed_by;
    return status;
}

static bool is_plausible(const tree *t, const header *h)
{
    return MAX(MAX(t->branches, t->leaves), t->overflows) <= h->last_page &&
           (t->root == NO_PAGE) == (t->depth == 0);
}

static bool is_whole(const walk *w, const header *h, uint64_t index)
{
    return h->head.kind == META && h->magic == MAGIC && h->version == 1 &&
           h->free_list.page_bytes == w->page_bytes && h->data.flags == 0 &&
           (h->free_list.flags & 0xff) == MDB_INTEGERKEY && is_plausible(&h->free_list, h) &&
           is_plausible(&h->data, h) && (h->transaction % 2 == index || h->transaction == 0);
}

/* Which header is the newer, if one is sure of its age and the other fits beside it; else -1. */
static int find_newer(const header *headers, const uint64_t *ages)
{
    for (int sure = 0; sure < 2; sure++) {
        uint64_t age = ages[sure], claims[] = {ages[!sure], headers[!sure].transaction};
        bool older = claims[0] == age + 1 || claims[1] == age + 1;
        bool newer = claims[0] != age + 1 &&
                     ((age > 1 && claims[0] == age - 1) || (age > 0 && claims[1] == age - 1));
        if (age == headers[sure].transaction && older != newer)
            return newer ? sure : !sure;
    }
    return -1;
}

static vh_status choose_header(walk *w, const header *headers, const header **out)
{
    uint64_t ages[2];
    for (int i = 0; i < 2; i++)
        VH_TRY(age_by_free_list(w, &headers[i], &ages[i]));
    w->in_free_list = false;
    bool unused = true;
    for (int i = 0; i < 2; i++) {
        bool whole = is_whole(w, &headers[i], i) && ages[i] == headers[i].transaction;
        if (!whole)
            VH_TRY(fault(w, false, "or its free list is damaged", i));
        unused &= whole && ages[i] == 0;
    }
    int newer = unused ? 0 : find_newer(headers, ages);
    *out = newer < 0 ? NULL : &headers[newer];
    return *out ? VH_OK : w->visitor->fault(w->visitor->context, "its last commit is lost", true);
}

/* The first header gives the page size, and so the place of the second. */
static bool read_headers(walk *w, header *headers)
{
    if (!read_at(w, 0, headers, sizeof *headers))
        return false;
    size_t size = w->page_bytes = headers->free_list.page_bytes;
    if (size >= sizeof *headers && size <= MAX_PAGE_BYTES &&
        read_at(w, size, &headers[1], sizeof *headers) && headers[1].magic == MAGIC)
        return true;
    w->page_bytes = MIN(sysconf(_SC_PAGESIZE), MAX_PAGE_BYTES);
    return read_at(w, w->page_bytes, &headers[1], sizeof *headers);
}

static vh_status check_length(const walk *w, const header *headers)
{
    uint64_t pages = MAX(headers[0].last_page, headers[1].last_page);
    if (pages < w->file_bytes / w->page_bytes)
        return VH_OK;
    g_autofree char *text = g_strdup_printf("it is truncated, to %zu bytes", w->file_bytes);
    return w->visitor->fault(w->visitor->context, text, false);
}

static vh_status walk_file(walk *w)
{
    header *headers = w->headers;
    const header *newer;
    if (!read_headers(w, headers))
        return w->visitor->fault(w->visitor->context, "its header is truncated", true);
    w->taken = g_malloc(w->file_bytes / w->page_bytes / 8 + 2);
    VH_TRY(check_length(w, headers));
    VH_TRY(choose_header(w, headers, &newer));
    if (!newer || !w->visitor->record)
        return VH_OK;
    VH_TRY(visit_free_list(w, newer));
    return visit_tree(w, newer, false);
}

vh_status vh_pages_walk(const char *path, const vh_page_visitor *visitor)
{
    struct stat file;
    walk w = {open(path, O_RDONLY | O_CLOEXEC), .visitor = visitor};
    vh_status status = VH_OK;
    if (w.fd >= 0 && fstat(w.fd, &file) == 0) {
        w.file_bytes = file.st_size;
        status = w.file_bytes ? walk_file(&w) : VH_OK;
    } else if (errno != ENOENT) {
        status = vh_fail(VH_IO, "cannot open the data file: %s", g_strerror(errno));
    }
    if (w.fd >= 0)
        close(w.fd);
    g_free(w.taken);
    vh_span_clear(&w.scratch);
    return status;
}

static_assert(sizeof(header) == sizeof((vh_old_header){0}.bytes), "it holds a header");

bool vh_pages_keep_header(MDB_env *env, vh_old_header *out)
{
    MDB_envinfo info;
    MDB_stat data;
    walk w = {0};
    mdb_env_info(env, &info);
    mdb_env_stat(env, &data);
    mdb_env_get_fd(env, &w.fd);
    out->offset = (off_t)((info.me_last_txnid + 1) % 2 * data.ms_psize);
    errno = EIO;
    return read_at(&w, out->offset, out->bytes, sizeof out->bytes);
}

void vh_pages_restore_header(MDB_env *env, const vh_old_header *old)
{
    walk w = {0};
    char now[sizeof(header)];
    mdb_env_get_fd(env, &w.fd);
    if (read_at(&w, old->offset, now, sizeof now) && memcmp(now, old->bytes, sizeof now) != 0 &&
        pwrite(w.fd, old->bytes, sizeof now, old->offset) > 0)
        fdatasync(w.fd);
}
