#include "worker/client/variable/rounding.h"

#include "common/bfloat16.h"

#define BLOCK ((size_t)2048)

/* Counts, rates and running statistics are scalars or vectors, and need all their digits. */
bool vh_variable_travels_rounded(const vh_variable *variable)
{
    if (!variable->client->options.bfloat16 || variable->dtype != VH_FLOAT32 || variable->snapshot)
        return false;
    bool is_slot = variable->slices[0].part % VH_PLANES != 0;
    return !is_slot && (variable->optimizer.kind || variable->shape.rank >= 2);
}

static void pack_narrow(const vh_selection *selection, size_t offset, size_t count,
                        const char *array, uint16_t *out)
{
    float block[BLOCK];
    for (size_t done = 0, run; done < count; done += run) {
        run = MIN(count - done, BLOCK);
        vh_selection_pack(selection, offset + done * sizeof(float), run * sizeof(float),
                          (char *)block, array);
        vh_bfloat16_narrow(run, block, out + done);
    }
}

vh_status vh_draft_add_rounded(vh_draft *draft, const vh_selection *selection, size_t offset,
                               size_t size, const char *array)
{
    size_t count = size / sizeof(float);
    if (count < BLOCK) {
        uint16_t rounded[BLOCK];
        char *packed;
        VH_TRY(vh_payload_reserve(&draft->payload, size, &packed));
        pack_narrow(selection, offset, count, array, rounded);
        vh_bfloat16_widen(count, rounded, (void *)packed);
        return VH_OK;
    }
    vh_span frame;
    VH_TRY(vh_span_new(size / 2, &frame));
    pack_narrow(selection, offset, count, array, (void *)frame.data);
    vh_payload_share(&draft->payload, frame);
    VH_WIRE_APPEND(draft->arena, draft, narrow_frames, frame.data);
    return VH_OK;
}

void vh_selection_unpack_rounded(const vh_selection *selection, size_t offset, size_t size,
                                 const char *packed, char *array)
{
    float block[BLOCK];
    for (size_t done = 0, run; done < size; done += run) {
        run = MIN(size - done, sizeof block);
        vh_bfloat16_widen(run / sizeof(float), (const void *)(packed + done / 2), block);
        vh_selection_unpack(selection, offset + done, run, (const char *)block, array);
    }
}
