#include "worker/runtime/remote/parcel.h"

#include <string.h>

#include "common/formats/input.h"
#include "worker/graph/node_def.h"
#include "worker/kernels/instance.h"

/* Small enough that the transport's pipeline overlaps sending, encrypting and receiving. */
#define FRAME_BYTES ((size_t)1 << 20)

Vh__Remote__Parcel vh_parcel_header(Vh__Remote__Parcel__Kind kind)
{
    Vh__Remote__Parcel header = VH__REMOTE__PARCEL__INIT;
    header.kind = kind;
    return header;
}

static void add_frames(vh_message *message, const vh_span *bytes)
{
    for (size_t at = 0; at < bytes->size; at += FRAME_BYTES)
        vh_message_add_frame(message, vh_span_share(bytes, at, MIN(FRAME_BYTES, bytes->size - at)));
}

vh_status vh_parcel_pack(const Vh__Remote__Parcel *header, const void *body, vh_message *out)
{
    if (body) {
        g_auto(vh_span) packed = {0};
        VH_TRY(vh_span_new(protobuf_c_message_get_packed_size(body), &packed));
        protobuf_c_message_pack(body, (uint8_t *)packed.data);
        add_frames(out, &packed);
    }
    vh_message_set_header(out, header);
    return VH_OK;
}

vh_status vh_parcel_pack_tensor(Vh__Remote__Parcel header, const vh_tensor *tensor, vh_message *out)
{
    if (!tensor)
        return vh_parcel_pack(&header, NULL, out);
    header.dtype = vh_tensor_dtype(tensor);
    if (!vh_dtype_is(header.dtype, VH_KINDS_STORABLE))
        return vh_fail(VH_UNSUPPORTED, "a %s cannot leave its process",
                       vh_dtype_name(header.dtype));
    if (header.dtype == VH_STRING) {
        g_autoptr(vh_arena) arena = vh_arena_new();
        return vh_parcel_pack(&header, vh_tensor_to_proto(arena, tensor), out);
    }
    g_autoptr(vh_tensor) kept = NULL;
    VH_TRY(vh_tensor_keep(tensor, &kept));
    vh_span bytes = vh_tensor_span(kept);
    add_frames(out, &bytes);
    header.n_dims = vh_tensor_shape(kept)->rank;
    header.dims = (int64_t *)vh_tensor_shape(kept)->dims;
    return vh_parcel_pack(&header, NULL, out);
}

vh_status vh_parcel_open(vh_message *message, vh_parcel **out)
{
    g_autoptr(vh_parcel) parcel = g_new(vh_parcel, 1);
    *parcel = (vh_parcel){vh_arena_new(), NULL, *message};
    *message = (vh_message){0};
    const vh_span *header = &parcel->message.header;
    VH_TRY(vh_proto_parse(parcel->arena, &vh__remote__parcel__descriptor, header->data,
                          header->size, &parcel->header));
    *out = g_steal_pointer(&parcel);
    return VH_OK;
}

void vh_parcel_free(vh_parcel *parcel)
{
    if (!parcel)
        return;
    vh_message_clear(&parcel->message);
    vh_arena_free(parcel->arena);
    g_free(parcel);
}

static size_t body_size(const vh_message *message)
{
    size_t size = 0;
    for (size_t i = 0; i < vh_message_frame_count(message); i++)
        size += vh_message_frame(message, i)->size;
    return size;
}

static void copy_body(const vh_message *message, char *to)
{
    for (size_t i = 0; i < vh_message_frame_count(message); i++)
        to = mempcpy(to, vh_message_frame(message, i)->data, vh_message_frame(message, i)->size);
}

vh_status vh_parcel_body(const vh_parcel *parcel, vh_arena *arena,
                         const ProtobufCMessageDescriptor *type, void *out)
{
    g_auto(vh_span) bytes = {0};
    VH_TRY(vh_span_new(body_size(&parcel->message), &bytes));
    copy_body(&parcel->message, bytes.data);
    return vh_proto_parse(arena, type, bytes.data, bytes.size, out);
}

vh_status vh_parcel_tensor(const vh_parcel *parcel, vh_tensor **out)
{
    const Vh__Remote__Parcel *header = parcel->header;
    *out = NULL;
    if (!header->dtype)
        return VH_OK;
    if (header->dtype == VH_STRING) {
        Vh__Tf__Tensor *proto;
        VH_TRY(vh_parcel_body(parcel, parcel->arena, &vh__tf__tensor__descriptor, &proto));
        return vh_tensor_from_proto(proto, out);
    }
    vh_shape shape;
    VH_TRY(vh_shape_set(&shape, header->n_dims, header->dims));
    if (!vh_dtype_is(header->dtype, VH_KINDS_STORABLE) ||
        vh_shape_count(&shape) * vh_dtype_size(header->dtype) != body_size(&parcel->message))
        return vh_fail(VH_CORRUPT, "a tensor came with the wrong number of bytes");
    VH_TRY(vh_tensor_new(header->dtype, &shape, out));
    copy_body(&parcel->message, vh_tensor_data(*out));
    return VH_OK;
}

GHashTable *vh_mailbox_new(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)vh_parcel_free);
}

void vh_mailbox_put(GHashTable *mailbox, vh_parcel *parcel)
{
    g_hash_table_insert(mailbox, GUINT_TO_POINTER(parcel->header->channel), parcel);
}

vh_parcel *vh_mailbox_take(GHashTable *mailbox, uint32_t channel)
{
    void *parcel = NULL;
    g_hash_table_steal_extended(mailbox, GUINT_TO_POINTER(channel), NULL, &parcel);
    return parcel;
}
