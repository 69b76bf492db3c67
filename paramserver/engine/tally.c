#include "paramserver/engine/tally.h"

#include <math.h>

double vh_commit_bucket_bound(int bucket)
{
    static const double bounds[VH_COMMIT_BUCKETS] = {0.00025, 0.0005, 0.001, 0.0025, 0.005,   0.01,
                                                     0.025,   0.05,   0.1,   0.25,   0.5,     1,
                                                     2.5,     5,      10,    30,     INFINITY};
    return bounds[bucket];
}

void vh_tally_commit_began(vh_tally *tally, double now)
{
    tally->commit_began = now;
    tally->committing_bytes = tally->applied_bytes;
}

void vh_tally_commit_ended(vh_tally *tally, bool stored, double now)
{
    if (!stored) {
        tally->failed_commits++;
        return;
    }
    double seconds = now - tally->commit_began;
    int bucket = 0;
    while (seconds > vh_commit_bucket_bound(bucket))
        bucket++;
    tally->commit_buckets[bucket]++;
    tally->commit_seconds += seconds;
    tally->recent_commits[tally->commits++ % VH_RECENT_COMMITS] = (float)seconds;
    tally->stored_bytes = tally->committing_bytes;
}
