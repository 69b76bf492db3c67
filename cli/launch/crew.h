/* The children of one launch: starts them, restarts those that are killed, and ends them. */
#pragma once

#include "cli/launch/child.h"

typedef struct crew {
    child *members; /**< The servers, then the workers. */
    size_t servers, count;
    uint64_t restarts;    /**< Allowed for each member. */
    const child *stopped; /**< One that listened, and that someone told to stop. */
} crew;

/** The caller has set the counts, and then fills in `members`. If it succeeds, end with crew_end().
 */
VH_NODISCARD vh_status crew_begin(crew *c);

/**
 * Starts the members from `first` to before `end`, and waits until those that listen do.
 *
 * This and crew_watch() fail if a member fails, and give VH_CANCELLED on Ctrl-C or once a member is
 * `stopped`.
 */
VH_NODISCARD vh_status crew_start(crew *c, size_t first, size_t end);

/** Keeps the members going until every worker has finished or, `forever`, until a failure. */
VH_NODISCARD vh_status crew_watch(crew *c, bool forever);

/** Keeps the members going until `is_over`, which is asked about twice a second, gives true. */
VH_NODISCARD vh_status crew_watch_until(crew *c, bool (*is_over)(void *context), void *context);

/** Ends the workers, then the servers. Gives `status` or, if that is VH_OK, a server's failure. */
VH_NODISCARD vh_status crew_end(crew *c, vh_status status);
