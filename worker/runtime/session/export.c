/* Writing a model's files again, with the store's values in its checkpoint. */
#include "varhold/model.h"

#include <glib/gstdio.h>
#include <sys/stat.h>

#include "common/formats/output.h"
#include "varhold/snapshot.h"
#include "worker/runtime/session/session.h"

#define MAX_FOLDER_DEPTH 32

/* The tensors of the new checkpoint. */
typedef struct {
    vh_session *session;
    vh_snapshot *snapshot;
    GHashTable *stored; /* The snapshot's variables, by name. */
    GHashTable *keys;   /* Those that have an item. */
    GArray *items;
    GPtrArray *tensors; /* What the items point to. */
    vh_arena *arena;
} contents;

static void clear_contents(contents *c)
{
    vh_snapshot_free(c->snapshot);
    g_hash_table_unref(c->stored);
    g_hash_table_unref(c->keys);
    g_array_unref(c->items);
    g_ptr_array_unref(c->tensors);
    vh_arena_free(c->arena);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(contents, clear_contents)

static vh_status take_snapshot(contents *c)
{
    vh_session *session = c->session;
    int count;
    VH_TRY(vh_count_stored(session, &count));
    if (count == 0 && session->model->variable_count > 0)
        return vh_fail(VH_NOT_FOUND,
                       "the store holds none of the model's variables%s%s; train or "
                       "restore first, or name the scope",
                       session->scope ? " under " : "", session->scope ? session->scope : "");
    VH_TRY(vh_session_ready(session, NULL, true));
    g_autofree char *prefix = vh_scoped_name(session->scope, "");
    VH_TRY(vh_client_snapshot(session->client, prefix, 0, &c->snapshot));
    const vh_variable_list *list = vh_snapshot_variables(c->snapshot);
    for (size_t i = 0; i < list->count; i++)
        g_hash_table_insert(c->stored, (char *)vh_variable_name(list->items[i]), list->items[i]);
    return VH_OK;
}

/* For a variable that the store lacks, or that the session's options override. */
static vh_status fetch_value(contents *c, const vh_model_variable *variable, const vh_tensor **out)
{
    g_auto(vh_step_query) query = {0};
    vh_tensor *value;
    VH_TRY(vh_step_query_init(&query, c->session, NULL));
    g_ptr_array_add(query.variables, (void *)variable);
    VH_TRY(vh_step_query_plan(&query));
    VH_TRY(vh_step_query_run(&query, &(vh_step){0}, &value));
    g_ptr_array_add(c->tensors, value);
    *out = value;
    return VH_OK;
}

static vh_status add_variable(contents *c, const vh_model_variable *variable)
{
    const vh_model *model = c->session->model;
    /* Given no saver, TensorFlow makes one that goes by the variables' names. */
    const char *key = model->meta->saver_def || variable->checkpoint_key ? variable->checkpoint_key
                                                                         : variable->name;
    if (!key || !g_hash_table_add(c->keys, (char *)key))
        return VH_OK;
    const vh_model_variable *source = variable->original ? variable->original : variable;
    const vh_cell *cell = vh_cell_at(&c->session->runtime->cells, source, 0);
    vh_checkpoint_item item = {
        key, .variable = cell->is_local ? NULL : g_hash_table_lookup(c->stored, cell->name)};
    if (!item.variable)
        VH_TRY(fetch_value(c, source, &item.value));
    vh_box *slices = vh_arena_alloc(c->arena, variable->part_count * sizeof *slices);
    for (int i = 0; i < variable->part_count; i++)
        slices[item.slice_count++] = variable->parts[i].box;
    item.slices = slices;
    g_array_append_val(c->items, item);
    return VH_OK;
}

/* The object graph, lookup tables, and the variables of a SavedModel's other graphs. */
static vh_status add_other_entries(contents *c)
{
    vh_checkpoint *original;
    VH_TRY(vh_open_own_checkpoint(c->session, &original));
    for (size_t i = 0; i < vh_checkpoint_count(original); i++) {
        const vh_checkpoint_entry *entry = vh_checkpoint_at(original, i);
        if (g_hash_table_contains(c->keys, entry->name) ||
            g_str_has_prefix(entry->name, VH_HIDDEN_PREFIX))
            continue;
        vh_tensor *value;
        VH_TRY(vh_checkpoint_read(original, entry->name, NULL, &value));
        g_ptr_array_add(c->tensors, value);
        vh_checkpoint_item item = {entry->name, value, NULL, entry->slice_count, entry->slices};
        g_array_append_val(c->items, item);
    }
    return VH_OK;
}

static vh_status write_checkpoint(vh_session *session, const char *prefix, const vh_meter *meter)
{
    const vh_model *model = session->model;
    g_auto(contents) c = {session,
                          .stored = g_hash_table_new(g_str_hash, g_str_equal),
                          .keys = g_hash_table_new(g_str_hash, g_str_equal),
                          .items = g_array_new(false, false, sizeof(vh_checkpoint_item)),
                          .tensors = g_ptr_array_new_with_free_func((GDestroyNotify)vh_tensor_free),
                          .arena = vh_arena_new()};
    VH_TRY(take_snapshot(&c));
    for (int i = 0; i < model->variable_count; i++)
        VH_TRY(add_variable(&c, &model->variables[i]));
    if (model->checkpoint)
        VH_TRY(add_other_entries(&c));
    if (c.items->len == 0)
        return VH_OK;
    vh_write_options options = {sizeof options,
                                .no_state_file = model->format == VH_MODEL_SAVED_MODEL,
                                .meter = meter ? *meter : (vh_meter){0}};
    return vh_checkpoint_write(prefix, session->client, (vh_checkpoint_item *)(void *)c.items->data,
                               c.items->len, &options);
}

static vh_status map_file(const char *path, GBytes **out)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GMappedFile) file = g_mapped_file_new(path, false, &error);
    if (!file)
        return vh_fail(VH_IO, "%s", error->message);
    *out = g_mapped_file_get_bytes(file);
    return VH_OK;
}

static vh_status copy(const char *from, const char *to, int depth)
{
    g_autoptr(GDir) folder = g_dir_open(from, 0, NULL);
    if (!folder) {
        g_autoptr(GBytes) bytes = NULL;
        VH_TRY(map_file(from, &bytes));
        return vh_output_replace(to, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
    }
    if (depth > MAX_FOLDER_DEPTH)
        return vh_fail(VH_LIMIT, "the folders in '%s' nest too deeply", from);
    for (const char *name; (name = g_dir_read_name(folder));) {
        g_autofree char *inner_from = g_build_filename(from, name, NULL);
        g_autofree char *inner_to = g_build_filename(to, name, NULL);
        VH_TRY(copy(inner_from, inner_to, depth + 1));
    }
    return VH_OK;
}

/* The graph is written last and never changes, so the checkpoint alone makes an export whole. */
static vh_status check_destination(const char *graph_file, const char *destination)
{
    struct stat from, to;
    if (stat(graph_file, &from) != 0 || stat(destination, &to) != 0)
        return VH_OK;
    if (from.st_dev == to.st_dev && from.st_ino == to.st_ino)
        return vh_fail(VH_INVALID_ARGUMENT, "'%s' is the model itself; export to another place",
                       destination);
    g_autoptr(GBytes) ours = NULL;
    g_autoptr(GBytes) theirs = NULL;
    VH_TRY(map_file(graph_file, &ours));
    VH_TRY(map_file(destination, &theirs));
    if (!g_bytes_equal(ours, theirs))
        return vh_fail(VH_MISMATCH, "'%s' is another model; remove it, or export to another place",
                       destination);
    return VH_OK;
}

static vh_status export_meta_graph(vh_session *session, const char *out, const vh_meter *meter)
{
    g_autofree char *name = g_path_get_basename(session->model->file);
    bool is_folder = g_str_has_suffix(out, "/") || g_file_test(out, G_FILE_TEST_IS_DIR);
    g_autofree char *prefix = is_folder ? g_build_filename(out, name, NULL) : g_strdup(out);
    if (g_str_has_suffix(prefix, ".meta"))
        prefix[strlen(prefix) - strlen(".meta")] = '\0';
    if (g_str_has_suffix(prefix, ".npz") || strstr(prefix, ".safetensors"))
        return vh_fail(VH_INVALID_ARGUMENT,
                       "an export is in TensorFlow's format; `save` writes '%s'", out);
    g_autofree char *graph_file = g_strconcat(prefix, ".meta", NULL);
    VH_TRY(check_destination(session->model->file, graph_file));
    VH_TRY(write_checkpoint(session, prefix, meter));
    return copy(session->model->file, graph_file, 0);
}

static vh_status export_saved_model(vh_session *session, const char *out, const vh_meter *meter)
{
    /* Not fingerprint.pb, which is optional and would describe the old values. */
    static const char *const companions[] = {"assets", "assets.extra", "debug", "keras_metadata.pb",
                                             "tfhub_module.pb"};
    g_autofree char *folder = g_path_get_dirname(session->model->file);
    g_autofree char *name = g_path_get_basename(session->model->file);
    g_autofree char *graph_file = g_build_filename(out, name, NULL);
    g_autofree char *prefix = g_build_filename(out, "variables", "variables", NULL);
    g_autofree char *fingerprint = g_build_filename(out, "fingerprint.pb", NULL);
    VH_TRY(check_destination(session->model->file, graph_file));
    VH_TRY(write_checkpoint(session, prefix, meter));
    g_remove(fingerprint);
    for (size_t i = 0; i < G_N_ELEMENTS(companions); i++) {
        g_autofree char *from = g_build_filename(folder, companions[i], NULL);
        g_autofree char *to = g_build_filename(out, companions[i], NULL);
        if (g_file_test(from, G_FILE_TEST_EXISTS))
            VH_TRY(copy(from, to, 0));
    }
    return copy(session->model->file, graph_file, 0);
}

vh_status vh_session_export(vh_session *session, const char *out, const vh_meter *meter)
{
    VH_REQUIRE(session && out && *out);
    VH_HOLD(session);
    if (session->model->format == VH_MODEL_GRAPH_DEF)
        return vh_fail(VH_UNSUPPORTED,
                       "a bare GraphDef has no place for values; save a checkpoint instead");
    if (session->model->format == VH_MODEL_SAVED_MODEL)
        return export_saved_model(session, out, meter);
    return export_meta_graph(session, out, meter);
}
