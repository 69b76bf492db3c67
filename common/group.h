/* Short names for the messages of proto/group.proto, and what both ends agree on. */
#pragma once

#include <inttypes.h>

#include "common/wire.h"
#include "proto/group.pb-c.h"
#include "varhold/cluster.h"
#include "varhold/round.h"

typedef Vh__Group__Settings vh_group_settings;
typedef Vh__Group__Attendee vh_attendee;
typedef Vh__Group__Decision vh_decision;
typedef Vh__Group__Call vh_group_call;
typedef Vh__Group__Share vh_share_state;
typedef Vh__Group__State vh_group_state;

#define VH_GROUP_CALL(kind) VH__GROUP__CALL__KIND__##kind
#define VH_GROUP_NEW(arena, type) vh_proto_new((arena), &vh__group__##type##__descriptor)

/** The most writes in one step, and so the positions from one step's first round to the next's. */
#define VH_PHASES ((uint64_t)1 << 20)

/* A job's progress keys: its name, a slash, and this, a share's number, or both of those. */
#define VH_ROUND_KEY "round"
#define VH_EARLY_KEY "early"

static inline uint64_t vh_position_after(uint64_t position, bool ends_step)
{
    return ends_step ? position - position % VH_PHASES + VH_PHASES : position + 1;
}

/** "asynchronous", "bounded", "synchronous" or "quorum". */
static inline const char *vh_group_mode_name(const vh_group_settings *settings)
{
    if (settings->mode == VH_SYNCHRONOUS)
        return settings->quorum < settings->workers ? "quorum" : "synchronous";
    return settings->mode == VH_BOUNDED ? "bounded" : "asynchronous";
}
