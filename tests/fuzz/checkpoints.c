/* Bundles, safetensors and .npz. A bundle's index is given either as a file or as its rows. */
#include <stdio.h>

#include "common/formats/checkpoint/table.h"
#include "common/tensor.h"
#include "tests/fuzz/targets.h"

#define READ_BYTES ((uint64_t)1 << 20)

typedef struct {
    const char *path, *files[3];
    bool by_rows;
} layout;

static const layout layouts[] = {
    {"c", {"c.index", "c.data-00000-of-00001"}},
    {"c", {"c.index", "c.data-00000-of-00001"}, .by_rows = true},
    {"c.safetensors", {"c.safetensors"}},
    {"c.safetensors.index.json", {"c.safetensors.index.json", "c-00001-of-00001.safetensors"}},
    {"c.npz", {"c.npz"}},
};

static void write_rows(piece_reader *input, const char *path)
{
    g_autoptr(GArray) rows = g_array_new(false, false, sizeof(vh_table_row));
    vh_string key = {""};
    for (piece next; pieces_next(input, &next) && next.kind != PIECE_CHOICE;) {
        vh_table_row row = {key, {(const char *)next.data, next.size}};
        if (next.kind == PIECE_KEY)
            key = row.value;
        else
            g_array_append_val(rows, row);
    }
    g_autoptr(GString) table = vh_sorted_table_build(rows);
    remove(path);
    given_bytes(path, table->str, table->len);
}

static vh_status read_all(vh_checkpoint *checkpoint)
{
    for (size_t i = 0; i < vh_checkpoint_count(checkpoint); i++) {
        const vh_checkpoint_entry *entry = vh_checkpoint_at(checkpoint, i);
        g_autoptr(vh_tensor) tensor = NULL;
        if (entry->bytes <= READ_BYTES)
            VH_TRY(vh_checkpoint_read(checkpoint, entry->name, NULL, &tensor));
    }
    return vh_checkpoint_verify(checkpoint, NULL);
}

static vh_status run(piece_reader *input)
{
    const layout *chosen = &layouts[pieces_choose(input, G_N_ELEMENTS(layouts))];
    if (chosen->by_rows)
        write_rows(input, chosen->files[0]);
    for (size_t i = chosen->by_rows; chosen->files[i]; i++)
        pieces_write_file(input, chosen->files[i]);
    g_autoptr(vh_checkpoint) checkpoint = NULL;
    VH_TRY(vh_checkpoint_open(chosen->path, &checkpoint));
    return read_all(checkpoint);
}

static vh_status add_row(void *seed, vh_string key, vh_string value)
{
    seed_add(seed, (piece){PIECE_KEY, 0, (const uint8_t *)key.data, key.size});
    seed_add(seed, (piece){key.size ? PIECE_BUNDLE_ENTRY : PIECE_BUNDLE_HEADER, 0,
                           (const uint8_t *)value.data, value.size});
    return VH_OK;
}

static void add_written(GByteArray *seed, const layout *chosen)
{
    seed_add_choice(seed, chosen - layouts);
    if (chosen->by_rows) {
        g_auto(vh_span) index = {0};
        assert_ok(vh_input_load(chosen->files[0], &index));
        assert_ok(vh_sorted_table_read(&index, add_row, seed));
        seed_add_choice(seed, 0);
    }
    for (size_t i = chosen->by_rows; chosen->files[i]; i++)
        seed_add_file(seed, chosen->files[i]);
}

static void make_seeds(GPtrArray *seeds)
{
    g_autoptr(GRand) dice = g_rand_new_with_seed(1);
    g_autoptr(vh_tensor) matrix = random_tensor(dice, VH_FLOAT32, VH_SHAPE(4, 2));
    g_autoptr(vh_tensor) flags = random_tensor(dice, VH_BOOL, VH_SHAPE(3));
    g_autoptr(vh_tensor) words = random_tensor(dice, VH_STRING, VH_SHAPE(2));
    const vh_box halves[] = {{{0, 0}, {2, {4, 1}}}, {{0, 1}, {2, {4, 1}}}};
    const vh_checkpoint_item items[] = {{"layer/w", matrix, .slice_count = 2, .slices = halves},
                                        {"flags", flags},
                                        {"words", words}};
    for (const layout *each = layouts; each < layouts + G_N_ELEMENTS(layouts); each++) {
        size_t count = G_N_ELEMENTS(items) - (strstr(each->path, "safetensors") != NULL);
        assert_ok(vh_checkpoint_write(each->path, NULL, items, count, NULL));
        add_written(seed_new(seeds), each);
    }
}

const fuzz_target fuzz_checkpoints = {"checkpoints", run, make_seeds};
