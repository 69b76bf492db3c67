/* What one shard's directory holds, and which of that is damaged. It keeps no values. */
#pragma once

#include "common/wire.h"
#include "paramserver/storage/commit.h"
#include "proto/stored.pb-c.h"

typedef struct vh_found_part {
    uint64_t record_number;
    const Vh__Stored__Part *head;
    bool damaged;
    const char *owner; /**< The entry that describes it, once that is known. */
} vh_found_part;

typedef struct vh_found_entry {
    uint64_t record_number;
    const vh_wire_entry *entry;
} vh_found_entry;

typedef struct vh_survey {
    char *dir;
    vh_arena *arena;
    GPtrArray *faults;      /**< Texts. */
    Vh__Stored__Root *root; /**< NULL if it is missing, or if nothing here can be trusted. */
    GHashTable *parts;      /**< vh_found_part, by record number. */
    GArray *entries;        /**< Of vh_found_entry. */
    GPtrArray *txns;        /**< Their records. */
    GArray *gaps;           /**< Of vh_key_range: where records may be missing. */
} vh_survey;

vh_survey *vh_survey_new(const char *dir);
void vh_survey_free(vh_survey *survey);

/** Damage is no failure. */
VH_NODISCARD vh_status vh_survey_read(vh_survey *survey);

void vh_survey_fault(vh_survey *survey, const char *what);

/** Notes that the shard is of no use. Its parts and entries stay, for their names. */
void vh_survey_condemn(vh_survey *survey, const char *why);

bool vh_survey_may_lack(const vh_survey *survey, vh_table table);

/** Whether a record with this key belongs to a part and, if so, that part's record number. */
bool vh_record_owner(const vh_record_key *key, uint64_t *out);
