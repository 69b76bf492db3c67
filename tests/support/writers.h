/*
 * Processes that add ones to counters on a real cluster, as fast as they can. Half of them wait for
 * each add. Each has a counter of its own and all share another, with slices on every server.
 */
#pragma once

#include "tests/support/process.h"

typedef struct test_writers test_writers;

test_writers *writers_start(const test_cluster *cluster, int count);

/** Returns once some writer that waits, and some that does not, has had more adds confirmed. */
void writers_await_progress(const test_writers *writers);

/** SIGSTOP, and after `seconds` SIGCONT. */
void writers_pause(const test_writers *writers, int writer, double seconds);

/** Lets them close, and waits for that. */
void writers_end(test_writers *writers);

/** Then: gives their adds, and frees them. Fails the test unless every counter agrees. */
int64_t writers_check(test_writers *writers, const test_cluster *cluster);
