#include "paramserver/group/group.h"

#include "common/order.h"
#include "paramserver/engine/catalog.h"
#include "paramserver/engine/lease.h"

bool vh_group_settings_are_valid(const vh_group_settings *settings)
{
    if (!settings || settings->workers < 1 || settings->mode > VH_SYNCHRONOUS)
        return false;
    if (settings->mode != VH_SYNCHRONOUS)
        return settings->workers <= VH_MAX_WORKERS;
    return settings->workers <= VH_MAX_SYNCHRONOUS_WORKERS && settings->quorum >= 1 &&
           settings->quorum <= settings->workers;
}

bool vh_group_settings_agree(const vh_group_settings *a, const vh_group_settings *b)
{
    return a->workers == b->workers && a->mode == b->mode && a->staleness == b->staleness &&
           a->quorum == b->quorum && a->any_share == b->any_share;
}

bool vh_decision_is_valid(const vh_decision *decision, uint32_t workers)
{
    for (size_t i = 0; i < decision->n_attendees; i++) {
        const vh_attendee *attendee = decision->attendees[i];
        if (attendee->rank >= workers || attendee->share >= workers ||
            (i > 0 && attendee->rank <= decision->attendees[i - 1]->rank))
            return false;
    }
    return true;
}

static int compare_positions(const void *a, const void *b, void *)
{
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return VH_ORDER(first, second);
}

static vh_group *add_group(vh_engine *engine, const vh_entry *entry,
                           const Vh__Group__Record *record)
{
    vh_group *group = g_new(vh_group, 1);
    *group = (vh_group){
        engine,
        g_strdup(entry->fields.name),
        entry->record_number,
        vh_arena_new(),
        .workers = record->settings->workers,
        .position = MAX(entry->fields.step, VH_PHASES),
        .told = g_tree_new_full(compare_positions, NULL, g_free, (GDestroyNotify)g_bytes_unref),
    };
    group->record = vh_proto_copy(group->arena, record);
    group->seats = g_new(vh_seat, group->workers);
    int stem = (int)(strlen(group->name) - strlen(VH_ROUND_KEY));
    for (uint32_t i = 0; i < group->workers; i++)
        group->seats[i] =
            (vh_seat){g_strdup_printf("%.*s%u", stem, group->name, i), .moved = engine->now};
    g_hash_table_replace(engine->groups, group->name, group);
    return group;
}

void vh_group_free(vh_group *group)
{
    for (vh_seat *seat = group->seats; seat < group->seats + group->workers; seat++) {
        vh_job_unpark(seat->job);
        g_free(seat->key);
    }
    group->engine->stirred = true;
    g_tree_unref(group->told);
    vh_arena_free(group->arena);
    vh_arena_free(group->last_arena);
    g_free(group->seats);
    g_free(group->name);
    g_free(group);
}

static vh_group *load(vh_engine *engine, const vh_entry *entry)
{
    g_autoptr(vh_arena) arena = vh_arena_new();
    Vh__Group__Record *record;
    if (!g_str_has_suffix(entry->fields.name, "/" VH_ROUND_KEY) ||
        vh_proto_parse(arena, &vh__group__record__descriptor, entry->fields.value.data,
                       entry->fields.value.len, &record) != VH_OK ||
        !vh_group_settings_are_valid(record->settings) ||
        record->n_seats != record->settings->workers ||
        (record->last && !vh_decision_is_valid(record->last, record->settings->workers)))
        return NULL;
    return add_group(engine, entry, record);
}

vh_group *vh_group_find(vh_engine *engine, const char *name)
{
    const vh_entry *entry = vh_entry_find(engine, name);
    vh_group *group = g_hash_table_lookup(engine->groups, name);
    if (group && entry && entry->record_number == group->record_number)
        return group;
    g_hash_table_remove(engine->groups, name);
    return entry ? load(engine, entry) : NULL;
}

vh_group *vh_group_form(vh_engine *engine, const char *name, const vh_group_settings *settings)
{
    vh_group *old = vh_group_find(engine, name);
    if (old && vh_group_settings_agree(old->record->settings, settings))
        return old;
    g_autoptr(vh_arena) arena = vh_arena_new();
    Vh__Group__Record record = VH__GROUP__RECORD__INIT;
    record.settings = vh_proto_copy(arena, settings);
    for (uint32_t i = 0; i < settings->workers; i++)
        VH_WIRE_APPEND(arena, &record, seats, VH_GROUP_NEW(arena, seat));
    vh_entry_change(engine, name);
    return add_group(engine, vh_entry_find(engine, name), &record);
}

uint64_t vh_group_changed(vh_group *group)
{
    g_autoptr(vh_arena) arena = vh_arena_new();
    vh_wire_entry *entry = vh_entry_change(group->engine, group->name);
    entry->step = group->position;
    vh_entry_set_value(entry, vh_proto_pack(arena, group->record));
    group->engine->stirred = true;
    return group->engine->next->serial;
}

void vh_group_set_absent(vh_group *group, uint32_t rank, bool absent)
{
    if (group->record->seats[rank]->absent == absent)
        return;
    group->record->seats[rank]->absent = absent;
    vh_group_changed(group);
}

uint64_t vh_share_step(const vh_group *group, uint32_t share)
{
    const vh_entry *entry = vh_entry_find(group->engine, group->seats[share].key);
    return entry ? entry->fields.step : 0;
}

uint64_t vh_share_owner(const vh_group *group, uint32_t share)
{
    const vh_entry *entry = vh_entry_find(group->engine, group->seats[share].key);
    return entry ? entry->fields.tag : 0;
}

void vh_share_advance(vh_group *group, uint32_t share, uint64_t step)
{
    vh_wire_entry *entry = vh_entry_change(group->engine, group->seats[share].key);
    entry->step = MAX(entry->step, step);
    group->seats[share].moved = group->engine->now;
}

bool vh_lease_is_connected(const vh_engine *engine, uint64_t id)
{
    const vh_lease *lease = vh_lease_find(engine, id);
    return lease && lease->peer;
}

void vh_group_park(vh_group *group, vh_job *job)
{
    vh_seat *seat = &group->seats[job->call->rank];
    vh_job_unpark(seat->job);
    seat->job = job;
    job->parked = seat;
    job->waits = true;
}

void vh_job_unpark(vh_job *job)
{
    if (job && job->parked) {
        job->parked->job = NULL;
        job->parked = NULL;
    }
}
