/* Where a cluster's servers and workers are, and which of them this process is. */
#pragma once

#include <stddef.h>

#include "varhold/status.h"

VH_BEGIN_DECLS

/** Lists of "HOST:PORT", each ended by NULL. */
typedef struct vh_cluster {
    char **servers, **workers;
    char *file; /**< The whole path of the regular file that lists them, else NULL. */
} vh_cluster;

/**
 * Reads `text` as vh_client_connect() describes; it may also be the JSON itself. There is at least
 * one server, and none twice. The caller ends `*out` (zeros on failure) with vh_cluster_clear().
 *
 * @retval VH_NOT_FOUND There is no such file, or `text` is NULL and the environment names nothing.
 */
VH_API VH_NODISCARD vh_status vh_cluster_parse(const char *text, vh_cluster *out);
VH_API void vh_cluster_clear(vh_cluster *cluster);

/** The most workers that one job may have. */
#define VH_MAX_WORKERS 65536

typedef enum vh_cluster_role {
    VH_CLUSTER_NO_ROLE, /**< TF_CONFIG is not set, or names no task. */
    VH_CLUSTER_SERVER,
    VH_CLUSTER_WORKER,
} vh_cluster_role;

/** What TF_CONFIG makes of this process. Its `chief` or `master` is the first worker. */
typedef struct vh_cluster_task {
    vh_cluster_role role;
    int index; /**< Among those of its role, from 0. */
    int workers;

    /** For a server: its port, on every interface unless its host is a loopback one. */
    char listen[64];
} vh_cluster_task;

/** @retval VH_INVALID_ARGUMENT The task is not in the cluster, or is of a type such as evaluator.
 */
VH_API VH_NODISCARD vh_status vh_cluster_task_from_environment(vh_cluster_task *out);

/**
 * This worker's number, from 0, and how many there are: from torchrun, else from VARHOLD_RANK and
 * VARHOLD_WORKERS, else from TF_CONFIG's task, else 0 and 1.
 */
VH_API VH_NODISCARD vh_status vh_cluster_rank(int *rank, int *workers);

/**
 * Where a server listens so that it is reached at `address`, as vh_cluster_task has it. Writes at
 * most `size` bytes.
 */
VH_API VH_NODISCARD vh_status vh_cluster_listen_address(const char *address, char *out,
                                                        size_t size);

VH_END_DECLS
