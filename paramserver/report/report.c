#include "paramserver/report/report.h"

#include <math.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "common/order.h"
#include "paramserver/engine/state.h"
#include "paramserver/report/clients.h"

#define STAT_BLOCK_BYTES 512

static void set_count(json_t *object, const char *key, uint64_t count)
{
    json_object_set_new(object, key, json_integer((json_int_t)count));
}

/* Without the pages of files, which the kernel can drop: the store is mapped. */
static uint64_t resident_bytes(void)
{
    g_autofree char *text = NULL;
    if (!g_file_get_contents("/proc/self/statm", &text, NULL, NULL))
        return 0;
    char *next = text;
    g_ascii_strtoull(next, &next, 10);
    uint64_t resident = g_ascii_strtoull(next, &next, 10);
    return (resident - g_ascii_strtoull(next, NULL, 10)) * sysconf(_SC_PAGESIZE);
}

static double cpu_seconds(void)
{
    struct timespec used = {0};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec + 1e-9 * (double)used.tv_nsec;
}

static void add_disk(json_t *report, const char *dir)
{
    uint64_t used = 0;
    g_autoptr(GDir) files = g_dir_open(dir, 0, NULL);
    for (const char *name; files && (name = g_dir_read_name(files));) {
        g_autofree char *path = g_build_filename(dir, name, NULL);
        struct stat file;
        if (stat(path, &file) == 0)
            used += (uint64_t)file.st_blocks * STAT_BLOCK_BYTES;
    }
    set_count(report, "disk_bytes", used);
    struct statvfs disk;
    set_count(report, "disk_free_bytes",
              statvfs(dir, &disk) == 0 ? disk.f_bavail * disk.f_frsize : 0);
}

static json_t *totals_of(const vh_reporter *reporter)
{
    const vh_tally *tally = &reporter->engine->tally;
    json_t *totals = json_pack("{sf}", "cpu_seconds", cpu_seconds());
    set_count(totals, "reads", tally->reads);
    set_count(totals, "writes", tally->writes);
    set_count(totals, "commits", tally->commits);
    set_count(totals, "failed_commits", tally->failed_commits);
    set_count(totals, "received_messages", reporter->received.messages);
    set_count(totals, "received_bytes", reporter->received.bytes);
    set_count(totals, "sent_messages", reporter->sent.messages);
    set_count(totals, "sent_bytes", reporter->sent.bytes);
    return totals;
}

static int compare_floats(const void *a, const void *b)
{
    float x = *(const float *)a, y = *(const float *)b;
    return VH_ORDER(x, y);
}

static json_t *commit_times(const vh_tally *tally)
{
    float recent[VH_RECENT_COMMITS];
    size_t count = CLAMP(tally->commits, 1, VH_RECENT_COMMITS);
    qsort(memcpy(recent, tally->recent_commits, sizeof recent), count, sizeof *recent,
          compare_floats);
    json_t *buckets = json_array();
    uint64_t so_far = 0;
    for (int i = 0; isfinite(vh_commit_bucket_bound(i)); i++) {
        so_far += tally->commit_buckets[i];
        json_array_append_new(buckets,
                              json_pack("[fI]", vh_commit_bucket_bound(i), (json_int_t)so_far));
    }
    return json_pack("{sf sf sf so}", "median", recent[count / 2], "p99", recent[count * 99 / 100],
                     "sum", tally->commit_seconds, "buckets", buckets);
}

static json_t *shard_of(const Vh__Stored__Root *root)
{
    for (size_t i = 0; i < root->n_members; i++) {
        if (root->members[i] == root->store)
            return json_integer((json_int_t)i);
    }
    return json_null();
}

json_t *vh_report_new(vh_reporter *reporter)
{
    vh_engine *engine = reporter->engine;
    json_t *report =
        json_pack("{ss so sf so}", "version", vh_version(), "shard", shard_of(&engine->root),
                  "uptime_seconds", engine->now - engine->started, "trouble",
                  engine->trouble ? vh_json_from_text(engine->trouble) : json_null());
    set_count(report, "starts", engine->root.epoch);
    set_count(report, "clients", g_hash_table_size(engine->peers));
    set_count(report, "memory_bytes", resident_bytes());
    const vh_depot *depot = engine->depot;
    set_count(report, "variable_bytes",
              engine->part_bytes + depot->index_bytes + depot->open_bytes + depot->unstored_bytes +
                  depot->cached_bytes);
    set_count(report, "table_index_bytes", depot->index_bytes);
    set_count(report, "table_cold_bytes", depot->cold_bytes);
    set_count(report, "table_read_bytes", depot->read_bytes);
    set_count(report, "variable_limit_bytes", engine->config.memory_bytes);
    set_count(report, "unconfirmed_bytes",
              engine->tally.applied_bytes - engine->tally.stored_bytes);
    add_disk(report, reporter->dir);
    json_object_set_new(report, "totals", totals_of(reporter));
    json_object_set_new(report, "commit_seconds", commit_times(&engine->tally));
    vh_ranking_report(reporter->ranking, engine, report);
    json_object_set_new(report, "workers", vh_report_workers(engine));
    json_object_set_new(report, "waits", vh_report_waits(engine));
    return report;
}
