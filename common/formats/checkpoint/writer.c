#include "common/formats/checkpoint/writer.h"

#include <string.h>
#include <unistd.h>

#include "common/crc.h"
#include "common/formats/input.h"

#define MAX_SHARDS 99000
#define STAGED_INTERIM "interim"

const vh_shape *vh_planned_shape(const vh_planned_part *part)
{
    return part->slice ? &part->slice->size : part->shape;
}

vh_status vh_writer_start_shard(vh_writer *writer, FILE **out)
{
    if (writer->shard_count == MAX_SHARDS)
        return vh_fail(VH_LIMIT, "more than %d data files; make them larger", MAX_SHARDS);
    g_autofree char *name = g_strdup_printf("%zu", writer->shard_count++);
    return vh_staging_start(writer->staging, name, out);
}

vh_status vh_writer_copy_part(vh_writer *writer, vh_planned_part *part)
{
    part->size = vh_shape_count(vh_planned_shape(part)) * vh_dtype_size(part->dtype);
    for (uint64_t done = 0; done < part->size;) {
        g_autoptr(vh_tensor) piece = NULL;
        VH_TRY(writer->next_piece(writer->source, &piece));
        part->crc = vh_crc32c(part->crc, vh_tensor_data(piece), vh_tensor_bytes(piece));
        VH_TRY(vh_staging_write(writer->staging, vh_tensor_data(piece), vh_tensor_bytes(piece)));
        done += vh_tensor_bytes(piece);
    }
    return VH_OK;
}

/* The paths of the checkpoint's data files, each with the count that its name states. */
static GHashTable *list_shards(const char *path)
{
    g_autoptr(GPtrArray) files = vh_path_siblings(path);
    GHashTable *shards = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < files->len; i++) {
        size_t count = 0;
        g_autofree char *owner = vh_checkpoint_owning(files->pdata[i], &count);
        if (count > 0 && strcmp(owner, path) == 0)
            g_hash_table_insert(shards, g_strdup(files->pdata[i]), GSIZE_TO_POINTER(count));
    }
    return shards;
}

void vh_checkpoint_remove_shards(const char *path, size_t kept_count)
{
    g_autoptr(GHashTable) shards = list_shards(path);
    GHashTableIter each;
    g_hash_table_iter_init(&each, shards);
    for (void *file, *count; g_hash_table_iter_next(&each, &file, &count);) {
        if (GPOINTER_TO_SIZE(count) != kept_count)
            unlink(file);
    }
}

static gboolean has_count(void *, void *count, void *wanted)
{
    return count == wanted;
}

/* The lowest count, from the true one up, under whose names no old checkpoint can have data. */
static size_t free_count(const vh_writer *writer)
{
    g_autoptr(GHashTable) shards = list_shards(writer->path);
    size_t count = writer->shard_count;
    while (vh_checkpoint_exists(writer->path) &&
           g_hash_table_find(shards, has_count, GSIZE_TO_POINTER(count)))
        count++;
    return count;
}

static vh_status stage_index(vh_writer *writer, const char *name, size_t count)
{
    g_autoptr(GString) index = writer->format->index(writer, count);
    VH_TRY(vh_staging_start(writer->staging, name, NULL));
    VH_TRY(vh_staging_write(writer->staging, index->str, index->len));
    return vh_staging_finish(writer->staging);
}

static vh_status publish_shards(vh_writer *writer, size_t count)
{
    for (size_t i = 0; i < writer->shard_count; i++) {
        g_autofree char *name = g_strdup_printf("%zu", i);
        g_autofree char *path = vh_checkpoint_shard_path(writer->path, i, count);
        VH_TRY(vh_staging_publish(writer->staging, name, path));
    }
    return VH_OK;
}

/* Gives the data files, named as `count` of them, their true names too. */
static bool link_shards(const vh_writer *writer, size_t count)
{
    for (size_t i = 0; i < writer->shard_count; i++) {
        g_autofree char *from = vh_checkpoint_shard_path(writer->path, i, count);
        g_autofree char *to = vh_checkpoint_shard_path(writer->path, i, writer->shard_count);
        if (link(from, to) != 0)
            return false;
    }
    g_autofree char *folder = g_path_get_dirname(writer->path);
    return vh_sync_path(folder) == VH_OK;
}

/*
 * Only renaming the main file is atomic, so the data files must be in place before, under names
 * that the old main file does not use. If it uses the true ones, the new checkpoint first appears
 * as one with more data files, the last of them unused. Without hard links it stays so.
 */
vh_status vh_writer_publish(vh_writer *writer)
{
    g_autofree char *main_file = vh_checkpoint_main_file(writer->path);
    if (!writer->format->index)
        return vh_staging_publish(writer->staging, VH_STAGED_MAIN, main_file);
    size_t count = free_count(writer);
    VH_TRY(stage_index(writer, VH_STAGED_MAIN, writer->shard_count));
    if (count != writer->shard_count)
        VH_TRY(stage_index(writer, STAGED_INTERIM, count));
    VH_TRY(publish_shards(writer, count));
    if (count != writer->shard_count) {
        VH_TRY(vh_staging_publish(writer->staging, STAGED_INTERIM, main_file));
        vh_checkpoint_remove_shards(writer->path, count);
        if (!link_shards(writer, count))
            return VH_OK;
    }
    VH_TRY(vh_staging_publish(writer->staging, VH_STAGED_MAIN, main_file));
    vh_checkpoint_remove_shards(writer->path, writer->shard_count);
    return VH_OK;
}
