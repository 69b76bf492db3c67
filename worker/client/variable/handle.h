/* Handles, and the descriptors that they are made from. */
#pragma once

#include "proto/descriptor.pb-c.h"
#include "varhold/variable.h"
#include "worker/client/link/state.h"

/** Part ids of one slice: the value, then its slots. */
#define VH_PLANES (1 + VH_MAX_SLOTS)

typedef struct vh_slice {
    uint64_t part;
    int shard;
} vh_slice;

struct vh_variable {
    atomic_int owners;
    vh_client *client;
    char *name;
    uint64_t id;
    vh_dtype dtype;
    vh_shape shape;
    int slice_count;
    vh_slice *slices;
    int64_t *bounds;        /**< For each slice, its start and then its size. */
    vh_optimizer optimizer; /**< As created. */
    vh_variable_def *definition;
    vh_table_settings *table; /**< If it is one. */

    vh_variable *whole;          /**< Set if this is a slot or a slice of another. */
    uint64_t snapshot;           /**< Set if it reads from one, */
    bool published;              /**< whose parts never change. */
    _Atomic uint64_t generation; /**< Its entry's; 0 until that is known. */
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_variable, vh_variable_free)

/** A handle with room for its slices. */
vh_variable *vh_variable_alloc(vh_client *client, const char *name, vh_dtype dtype,
                               const vh_shape *shape, int slice_count);

/** A new id for a variable, with the low bits free for its parts. */
uint64_t vh_variable_new_id(vh_client *client);

/** Gives the variable an id, and its slices their parts. */
void vh_variable_set_id(vh_variable *variable, uint64_t id);
void vh_variable_set_slice(vh_variable *variable, int slice, const vh_box *box, int shard);
void vh_variable_set_definition(vh_variable *variable, const vh_variable_def *definition);

/** Another handle with the same name, shape, slices and parts, and nothing else. */
vh_variable *vh_variable_outline(const vh_variable *variable);

bool vh_variable_has_part(const vh_variable *variable, uint64_t part);
bool vh_variable_has_same_slices(const vh_variable *a, const vh_variable *b);
int vh_variable_slot_count(const vh_variable *variable);

/** The parts that each slice has on its server. A table's slots are inside its rows. */
static inline int vh_variable_plane_count(const vh_variable *variable)
{
    return variable->table ? 1 : 1 + vh_variable_slot_count(variable);
}

/** Fails unless `variable` is a handle of `client` that can be written. */
VH_NODISCARD vh_status vh_variable_check_writable(const vh_variable *variable,
                                                  const vh_client *client);

/** Fails, naming both, unless `value` has the variable's type and `shape`, which may be NULL. */
VH_NODISCARD vh_status vh_variable_check_value(const vh_variable *variable, const vh_tensor *value,
                                               const vh_shape *shape);

/** Checks a name that the user gave. `what` is "variable", "topic" and so on. */
VH_NODISCARD vh_status vh_name_check(const char *name, const char *what);

/** The entry's name, in `arena`, and the shard that holds it. */
char *vh_entry_name(vh_arena *arena, const char *kind, const char *name);
int vh_home_shard(const vh_client *client, const char *name);

/** Borrows from the handle. */
Vh__Stored__Descriptor *vh_variable_describe(vh_arena *arena, const vh_variable *variable);

VH_NODISCARD vh_status vh_variable_from_descriptor(vh_client *client,
                                                   const Vh__Stored__Descriptor *descriptor,
                                                   vh_variable **out);
VH_NODISCARD vh_status vh_variable_parse(vh_client *client, ProtobufCBinaryData descriptor,
                                         vh_variable **out);
VH_NODISCARD vh_status vh_variable_from_entry(vh_client *client, const vh_wire_entry *entry,
                                              vh_variable **out);

/** @retval VH_MISMATCH `stored` is not what a create of `wanted` may settle for. */
VH_NODISCARD vh_status vh_variable_match(const vh_variable *wanted, const vh_variable *stored);
VH_NODISCARD vh_status vh_variable_match_stored(const vh_variable *wanted,
                                                ProtobufCBinaryData descriptor);
