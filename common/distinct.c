#include "common/distinct.h"

#include "common/buffer.h"
#include "common/wire.h"

vh_status vh_ids_make_distinct(int64_t *ids, size_t count, uint32_t *places, size_t *distinct)
{
    VH_REQUIRE(count <= INT32_MAX);
    size_t bits = g_bit_storage(count) + 1, mask = ((size_t)1 << bits) - 1;
    vh_span memory;
    VH_TRY(vh_span_new((mask + 1) * sizeof(uint32_t), &memory));
    uint32_t *seen = memset(memory.data, 0, memory.size); /* A place plus one. */
    *distinct = 0;
    for (size_t i = 0; i < count; i++) {
        size_t slot = vh_id_hash(&ids[i]) >> (32 - bits);
        while (seen[slot] && ids[seen[slot] - 1] != ids[i])
            slot = (slot + 1) & mask;
        if (!seen[slot]) {
            ids[*distinct] = ids[i];
            seen[slot] = ++*distinct;
        }
        places[i] = seen[slot] - 1;
    }
    vh_span_clear(&memory);
    return VH_OK;
}
