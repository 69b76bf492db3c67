/* Opens a checkpoint of any format, and lists it. */
#include "common/formats/checkpoint/reader.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "common/crc.h"
#include "common/formats/checkpoint/object_graph.h"

/* Open files survive being replaced or pruned. Past this many, they are opened for each read. */
#define HELD_FILES 256
#define READ_AHEAD_BYTES ((off_t)16 << 20)

static const struct {
    const char *name;
    vh_status (*open)(vh_checkpoint *checkpoint);
} formats[] = {
    [VH_BUNDLE] = {"tensorflow", vh_bundle_open},
    [VH_SAFETENSORS] = {"safetensors", vh_safetensors_open},
    [VH_SHARDED_SAFETENSORS] = {"safetensors", vh_safetensors_open_sharded},
    [VH_NPZ] = {"npz", vh_npz_open},
};

vh_stored_entry *vh_checkpoint_add_entry(vh_checkpoint *checkpoint, const char *name)
{
    vh_stored_entry *entry = vh_arena_alloc(checkpoint->arena, sizeof *entry);
    entry->about.name = vh_arena_strdup(checkpoint->arena, name);
    entry->part_count = 1;
    entry->parts = vh_arena_alloc(checkpoint->arena, sizeof *entry->parts);
    g_ptr_array_add(checkpoint->entries, entry);
    return entry;
}

vh_status vh_checkpoint_add_file(vh_checkpoint *checkpoint, const char *path)
{
    vh_data_file file = {vh_arena_strdup(checkpoint->arena, path)};
    vh_status status = vh_input_open(path, &file.fd, &file.size);
    if (status != VH_OK)
        return status == VH_NOT_FOUND ? VH_CORRUPT : status;
    if (checkpoint->files->len >= HELD_FILES) {
        close(file.fd);
        file.fd = -1;
    }
    g_array_append_val(checkpoint->files, file);
    return VH_OK;
}

vh_status vh_checkpoint_read_bytes(vh_checkpoint *checkpoint, const vh_stored_part *part,
                                   uint64_t at, void *data, size_t size)
{
    vh_data_file file = g_array_index(checkpoint->files, vh_data_file, part->file);
    bool is_held = file.fd >= 0;
    if (!is_held)
        VH_TRY(vh_input_open(file.path, &file.fd, &file.size));
    if (at + size < part->size)
        posix_fadvise(file.fd, (off_t)(part->offset + at), READ_AHEAD_BYTES, POSIX_FADV_WILLNEED);
    vh_status status = vh_input_read(file.fd, file.path, part->offset + at, data, size);
    if (!is_held)
        close(file.fd);
    return status;
}

static int compare_entries(const void *a, const void *b)
{
    return strcmp((*(vh_checkpoint_entry *const *)a)->name,
                  (*(vh_checkpoint_entry *const *)b)->name);
}

static vh_status sum_parts(const vh_checkpoint *checkpoint, vh_stored_entry *entry)
{
    for (size_t i = 0; i < entry->part_count; i++) {
        const vh_stored_part *part = &entry->parts[i];
        uint32_t *checksum = &entry->about.checksum;
        entry->about.bytes += part->size;
        *checksum = i ? vh_crc32c(*checksum, &part->crc, sizeof part->crc) : part->crc;
        if (checkpoint->zip)
            continue;
        const vh_data_file *file = &g_array_index(checkpoint->files, vh_data_file, part->file);
        if (part->offset > file->size || part->size > file->size - part->offset)
            return vh_fail(VH_CORRUPT, "'%s' is truncated: '%s' lies past its end", file->path,
                           entry->about.name);
    }
    return VH_OK;
}

static vh_status read_list(vh_checkpoint *checkpoint)
{
    VH_TRY(formats[checkpoint->format].open(checkpoint));
    GPtrArray *entries = checkpoint->entries;
    g_ptr_array_sort(entries, compare_entries);
    for (size_t i = 0; i < entries->len; i++) {
        vh_stored_entry *entry = entries->pdata[i];
        if (i > 0 && compare_entries(&entries->pdata[i - 1], &entries->pdata[i]) == 0)
            return vh_fail(VH_CORRUPT, "it holds '%s' twice", entry->about.name);
        VH_TRY(sum_parts(checkpoint, entry));
    }
    return VH_OK;
}

vh_status vh_checkpoint_open(const char *path, vh_checkpoint **out)
{
    VH_REQUIRE(out);
    *out = NULL;
    VH_REQUIRE(path);
    g_autofree char *located = NULL;
    g_autoptr(vh_checkpoint) checkpoint = g_new(vh_checkpoint, 1);
    *checkpoint = (vh_checkpoint){vh_arena_new(), .entries = g_ptr_array_new(),
                                  .files = g_array_new(false, false, sizeof(vh_data_file))};
    VH_TRY(vh_checkpoint_locate(path, &located));
    checkpoint->path = vh_arena_strdup(checkpoint->arena, located);
    checkpoint->format = vh_format_of(located);
    VH_TRY(vh_context(read_list(checkpoint), "checkpoint '%s'", located));
    VH_TRY(vh_object_graph_name_aliases(checkpoint));
    *out = g_steal_pointer(&checkpoint);
    return VH_OK;
}

void vh_checkpoint_free(vh_checkpoint *checkpoint)
{
    if (!checkpoint)
        return;
    for (size_t i = 0; i < MIN(checkpoint->files->len, HELD_FILES); i++)
        close(g_array_index(checkpoint->files, vh_data_file, i).fd);
    g_clear_pointer(&checkpoint->zip, zip_discard);
    g_array_unref(checkpoint->files);
    g_ptr_array_unref(checkpoint->entries);
    vh_arena_free(checkpoint->arena);
    g_free(checkpoint);
}

const char *vh_checkpoint_path(const vh_checkpoint *checkpoint)
{
    return checkpoint->path;
}

const char *vh_checkpoint_format(const vh_checkpoint *checkpoint)
{
    return formats[checkpoint->format].name;
}

const char *vh_checkpoint_manifest(const vh_checkpoint *checkpoint)
{
    return checkpoint->manifest;
}

size_t vh_checkpoint_count(const vh_checkpoint *checkpoint)
{
    return checkpoint->entries->len;
}

const vh_checkpoint_entry *vh_checkpoint_at(const vh_checkpoint *checkpoint, size_t index)
{
    return index < checkpoint->entries->len ? checkpoint->entries->pdata[index] : NULL;
}

const vh_checkpoint_entry *vh_checkpoint_find(const vh_checkpoint *checkpoint, const char *name)
{
    const vh_checkpoint_entry *wanted = &(vh_checkpoint_entry){name};
    const GPtrArray *entries = checkpoint->entries;
    if (!name || entries->len == 0)
        return NULL;
    void **found = bsearch(&wanted, entries->pdata, entries->len, sizeof wanted, compare_entries);
    return found ? *found : NULL;
}
