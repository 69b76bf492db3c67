/* Puts the surveys of a store's shards together, and works out which names the damage affects. */
#pragma once

#include "paramserver/check/survey.h"

typedef struct vh_findings {
    GPtrArray *surveys; /**< One for each directory. */

    /** The cluster's shards: their stores' ids, and their surveys, NULL where there is none. */
    size_t shard_count;
    const uint64_t *members;
    vh_survey **shards;

    GHashTable *affected; /**< The names of entries. */
    size_t whole_variables;
} vh_findings;

vh_findings *vh_findings_new(void);
void vh_findings_free(vh_findings *findings);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_findings, vh_findings_free)

/** Adds a survey of `dir`, which the caller reads, and gives it. */
vh_survey *vh_findings_add(vh_findings *findings, const char *dir);

/** The size of the cluster that most of the surveys belong to; at least 1. */
size_t vh_findings_cluster_size(const vh_findings *findings);

/** Call once, after the surveys are read. */
void vh_findings_conclude(vh_findings *findings);

/** Whether every shard of the cluster was surveyed. */
static inline bool vh_findings_are_complete(const vh_findings *findings)
{
    return findings->surveys->len >= findings->shard_count;
}

/** The furthest position that any shard remembers of this one. */
uint64_t vh_findings_witnessed(const vh_findings *findings, size_t shard);

/** The affected names that start with `kind`, without it, sorted. g_strfreev() them. */
char **vh_findings_names(const vh_findings *findings, const char *kind);

/** After a shard has failed to load: adds what is affected, and what to do, to the message. */
void vh_damage_explain(const char *dir);
