/* What an engine counts for those who watch it. Nothing that it does depends on these. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/** Bucket i counts the commits of up to vh_commit_bucket_bound(i) seconds that no earlier does. */
#define VH_COMMIT_BUCKETS 17
#define VH_RECENT_COMMITS 256

typedef struct vh_tally {
    uint64_t reads, writes; /**< Requests. */

    /** Bytes of writes: those applied, those in a commit that has begun, and those on disk. */
    uint64_t applied_bytes, committing_bytes, stored_bytes;

    uint64_t commits, failed_commits;
    double commit_began, commit_seconds;
    uint64_t commit_buckets[VH_COMMIT_BUCKETS];
    float recent_commits[VH_RECENT_COMMITS]; /**< Their seconds, by `commits` modulo the size. */
} vh_tally;

/** The same for one client, since the server started. */
typedef struct vh_client_tally {
    char label[80]; /**< Its host and process, as it gave them. */
    uint64_t writes;
    uint64_t others_at_read; /**< The writes of all other clients, when it last read. */
    bool has_read;           /**< Since its last write. */
    uint64_t staleness;      /**< Others' writes between its last read and the write after that. */
} vh_client_tally;

static inline void vh_tally_read(vh_tally *tally, vh_client_tally *client)
{
    tally->reads++;
    client->others_at_read = tally->writes - client->writes;
    client->has_read = true;
}

static inline void vh_tally_write(vh_tally *tally, vh_client_tally *client, size_t bytes)
{
    if (client->has_read)
        client->staleness = tally->writes - client->writes - client->others_at_read;
    client->has_read = false;
    client->writes++;
    tally->writes++;
    tally->applied_bytes += bytes;
}

double vh_commit_bucket_bound(int bucket);
void vh_tally_commit_began(vh_tally *tally, double now);

/** A commit that failed goes on, so its time includes every attempt. */
void vh_tally_commit_ended(vh_tally *tally, bool stored, double now);
