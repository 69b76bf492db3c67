#include "worker/kernels/math/philox.h"

#define ROUNDS 10
#define LANES 32 /* Blocks that go through the rounds side by side, so that they vectorise. */

static void run_lanes(vh_philox stream, uint64_t first, int lanes, uint32_t *out)
{
    uint32_t w0[LANES], w1[LANES], w2[LANES], w3[LANES];
    for (int i = 0; i < lanes; i++) {
        uint64_t low = stream.low + first + i, high = stream.high + (low < stream.low);
        w0[i] = low, w1[i] = low >> 32, w2[i] = high, w3[i] = high >> 32;
    }
    uint32_t key0 = stream.key, key1 = stream.key >> 32;
    for (int round = 0; round < ROUNDS; round++, key0 += 0x9E3779B9, key1 += 0xBB67AE85) {
        for (int i = 0; i < lanes; i++) {
            uint64_t left = (uint64_t)w0[i] * 0xD2511F53, right = (uint64_t)w2[i] * 0xCD9E8D57;
            w0[i] = (uint32_t)(right >> 32) ^ w1[i] ^ key0;
            w1[i] = (uint32_t)right;
            w2[i] = (uint32_t)(left >> 32) ^ w3[i] ^ key1;
            w3[i] = (uint32_t)left;
        }
    }
    for (int i = 0; i < lanes; i++, out += VH_PHILOX_WORDS)
        out[0] = w0[i], out[1] = w1[i], out[2] = w2[i], out[3] = w3[i];
}

void vh_philox_blocks(vh_philox stream, uint64_t first, int64_t count, uint32_t *out)
{
    for (int64_t done = 0; done < count; done += LANES)
        run_lanes(stream, first + done, (int)MIN(LANES, count - done),
                  out + done * VH_PHILOX_WORDS);
}

/* One block of `mixer` gives the key and the top of the counter, so that near seeds are far apart.
 */
static vh_philox scrambled(vh_philox mixer)
{
    uint32_t mix[VH_PHILOX_WORDS];
    vh_philox_blocks(mixer, 0, 1, mix);
    return (vh_philox){(uint64_t)mix[1] << 32 | mix[0], 0, (uint64_t)mix[3] << 32 | mix[2]};
}

vh_status vh_keep_seeds(const vh_node *node, void **state)
{
    return vh_keep_ints(node, (const char *const[]){"seed", "seed2", NULL}, state);
}

vh_philox vh_philox_of_step(const vh_math *m)
{
    const int64_t *seeds = m->state;
    return scrambled((vh_philox){vh_call_seed(m->call), seeds[0], seeds[1]});
}

vh_status vh_philox_of_seed(const vh_tensor *seed, vh_philox *out)
{
    vh_shape two;
    VH_TRY(vh_read_ints(seed, "seed", &two));
    VH_CHECK(two.rank == 2, "seed must have the shape [2], not %s", VH_SHAPE_TEXT(seed));
    *out = scrambled((vh_philox){0x02461e293ec8f720, two.dims[0], two.dims[1]});
    return VH_OK;
}
