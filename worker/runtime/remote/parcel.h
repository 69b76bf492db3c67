/* The messages of proto/remote.proto, with their bulk bytes. */
#pragma once

#include "common/message.h"
#include "common/proto.h"
#include "common/tensor.h"
#include "proto/remote.pb-c.h"

/** Changes whenever sessions and workers of two versions could not work together. */
#define VH_REMOTE_VERSION 1

#define VH_PARCEL(kind) VH__REMOTE__PARCEL__KIND__##kind

/** A header of this kind, to fill in. */
Vh__Remote__Parcel vh_parcel_header(Vh__Remote__Parcel__Kind kind);

/** Makes a message of `header`, with the protobuf message `body` in its frames unless it is NULL.
 */
VH_NODISCARD vh_status vh_parcel_pack(const Vh__Remote__Parcel *header, const void *body,
                                      vh_message *out);

/** Likewise with a tensor, which may be NULL. Numbers are sent without a copy. */
VH_NODISCARD vh_status vh_parcel_pack_tensor(Vh__Remote__Parcel header, const vh_tensor *tensor,
                                             vh_message *out);

/** A message that has come, with its header parsed. */
typedef struct vh_parcel {
    vh_arena *arena;
    const Vh__Remote__Parcel *header;
    vh_message message;
} vh_parcel;

/** Takes over `message`, on failure too. */
VH_NODISCARD vh_status vh_parcel_open(vh_message *message, vh_parcel **out);
void vh_parcel_free(vh_parcel *parcel);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_parcel, vh_parcel_free)

/** Parses the frames into `arena`, as vh_proto_parse() does. */
VH_NODISCARD vh_status vh_parcel_body(const vh_parcel *parcel, vh_arena *arena,
                                      const ProtobufCMessageDescriptor *type, void *out);

/** The caller owns `*out`, which is NULL if only word was sent. */
VH_NODISCARD vh_status vh_parcel_tensor(const vh_parcel *parcel, vh_tensor **out);

/** The TENSOR parcels that have come and are still to be received, by channel. */
GHashTable *vh_mailbox_new(void);

/** Takes over the parcel. */
void vh_mailbox_put(GHashTable *mailbox, vh_parcel *parcel);

/** The caller owns the result, which is NULL if nothing has come on `channel`. */
vh_parcel *vh_mailbox_take(GHashTable *mailbox, uint32_t channel);
