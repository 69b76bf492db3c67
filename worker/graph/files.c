/* Finds and parses a model's file, and finds its checkpoint. */
#include <string.h>

#include "common/formats/input.h"
#include "common/formats/text_proto.h"
#include "common/order.h"
#include "worker/graph/loading.h"

#define SNIFFED_BYTES 256

static bool is_file(const char *path)
{
    return g_file_test(path, G_FILE_TEST_EXISTS) && !g_file_test(path, G_FILE_TEST_IS_DIR);
}

/* `stem` plus `ending` if that is a file, else NULL. */
static char *existing(const char *stem, const char *ending)
{
    g_autofree char *path = g_strconcat(stem, ending, NULL);
    return is_file(path) ? g_steal_pointer(&path) : NULL;
}

static vh_status find_in_folder(const char *folder, char **out)
{
    if ((*out = existing(folder, "/saved_model.pb")) ||
        (*out = existing(folder, "/saved_model.pbtxt")))
        return VH_OK;

    g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
    int count = 0;
    for (const char *name; dir && (name = g_dir_read_name(dir));)
        if (g_str_has_suffix(name, ".meta") && count++ == 0)
            *out = g_build_filename(folder, name, NULL);
    if (count > 1)
        return vh_fail(VH_INVALID_ARGUMENT, "the folder has %d .meta files; name one", count);
    return count ? VH_OK
                 : vh_fail(VH_NOT_FOUND, "the folder has no saved_model.pb and no .meta file");
}

/* The caller g_free()s `*out`, on failure too. */
static vh_status find_file(const char *path, char **out)
{
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        return find_in_folder(path, out);
    g_autofree char *prefix =
        g_strndup(path, strlen(path) - (g_str_has_suffix(path, ".index") ? strlen(".index") : 0));
    if ((*out = existing(prefix, ".meta")) || (*out = existing(path, "")))
        return VH_OK;
    return vh_fail(VH_NOT_FOUND, "there is no such file or folder");
}

/* The tags and lengths at the start of any binary model include control characters. */
static bool is_text(const vh_span *bytes)
{
    for (size_t i = 0; i < MIN(bytes->size, SNIFFED_BYTES); i++)
        if (g_ascii_iscntrl(bytes->data[i]) && !g_ascii_isspace(bytes->data[i]))
            return false;
    return true;
}

static vh_status parse(vh_model *model, const ProtobufCMessageDescriptor *type, void *out)
{
    g_auto(vh_span) bytes = {0};
    VH_TRY(vh_input_load(model->file, &bytes));
    VH_TRY(vh_input_decode_text(&bytes));
    if (is_text(&bytes))
        return vh_text_proto_parse(model->arena, type, bytes.data, bytes.size, out);
    return vh_proto_parse(model->arena, type, bytes.data, bytes.size, out);
}

/* The tags in order, with commas between them. Frees `tags`. */
static char *join_tags(char **tags)
{
    g_auto(GStrv) sorted = tags;
    for (char **tag = sorted; *tag; tag++)
        g_strstrip(*tag);
    qsort(sorted, g_strv_length(sorted), sizeof *sorted, vh_compare_texts_at);
    return g_strjoinv(",", sorted);
}

char *vh_meta_graph_tags(const Vh__Tf__MetaGraphDef *meta)
{
    size_t count = meta->meta_info_def ? meta->meta_info_def->n_tags : 0;
    char **tags = g_new0(char *, count + 1);
    for (size_t i = 0; i < count; i++)
        tags[i] = g_strdup(meta->meta_info_def->tags[i]);
    return join_tags(tags);
}

static vh_status read_saved_model(vh_model *model, const char *tags)
{
    Vh__Tf__SavedModel *saved;
    VH_TRY(parse(model, &vh__tf__saved_model__descriptor, &saved));
    if (saved->n_meta_graphs == 0)
        return vh_fail(VH_CORRUPT, "it is empty or truncated: it holds no graph");

    model->format = VH_MODEL_SAVED_MODEL;
    g_autofree char *wanted = join_tags(g_strsplit(tags ? tags : "serve", ",", -1));
    g_autoptr(GString) offered = g_string_new(NULL);
    for (size_t i = 0; i < saved->n_meta_graphs; i++) {
        g_autofree char *own = vh_meta_graph_tags(saved->meta_graphs[i]);
        if (strcmp(own, wanted) == 0 || (!tags && saved->n_meta_graphs == 1)) {
            model->meta = saved->meta_graphs[i];
            return VH_OK;
        }
        g_string_append_printf(offered, "%s'%s'", i ? ", " : "", own);
    }
    return vh_fail(VH_NOT_FOUND, "no graph has the tags '%s'; there are %s", wanted, offered->str);
}

static vh_status read_meta_graph(vh_model *model)
{
    model->format = VH_MODEL_META_GRAPH;
    return parse(model, &vh__tf__meta_graph_def__descriptor, &model->meta);
}

static vh_status read_graph_def(vh_model *model)
{
    Vh__Tf__GraphDef *graph;
    VH_TRY(parse(model, &vh__tf__graph_def__descriptor, &graph));
    vh_model_wrap_graph(model, graph);
    return VH_OK;
}

vh_status vh_model_read_file(vh_model *model, const char *path, const char *tags)
{
    g_autofree char *file = NULL;
    VH_TRY(find_file(path, &file));
    model->file = vh_arena_strdup(model->arena, file);

    g_autofree char *name = g_path_get_basename(file);
    if (strcmp(name, "saved_model.pb") == 0 || strcmp(name, "saved_model.pbtxt") == 0)
        VH_TRY(read_saved_model(model, tags));
    else if (tags)
        return vh_fail(VH_INVALID_ARGUMENT, "only a SavedModel has tags");
    else if (vh_path_ends_in(name, ".meta") || vh_path_ends_in(name, ".meta.pbtxt"))
        VH_TRY(read_meta_graph(model));
    else
        VH_TRY(read_graph_def(model));

    if (!model->meta->graph_def || model->meta->graph_def->n_node == 0)
        return vh_fail(VH_CORRUPT, "it is empty or truncated: it holds no nodes");
    return VH_OK;
}

static bool expects_checkpoint(const vh_model *model)
{
    for (int i = 0; model->meta->saver_def && i < model->variable_count; i++)
        if (model->variables[i].checkpoint_key)
            return true;
    return false;
}

/* Starting from initializers when a checkpoint is only partly there would be silently wrong. */
vh_status vh_model_find_checkpoint(vh_model *model)
{
    if (model->format == VH_MODEL_GRAPH_DEF)
        return VH_OK;
    bool is_saved_model = model->format == VH_MODEL_SAVED_MODEL;
    g_autofree char *folder = g_path_get_dirname(model->file);
    g_autofree char *lower = g_ascii_strdown(model->file, -1);
    g_autofree char *prefix = is_saved_model
                                  ? g_build_filename(folder, "variables", "variables", NULL)
                                  : g_strndup(model->file, g_strrstr(lower, ".meta") - lower);

    g_autofree char *index = existing(prefix, ".index");
    g_autofree char *data = existing(prefix, ".data-00000-of-00001");
    if (index)
        model->checkpoint = vh_arena_strdup(model->arena, prefix);
    else if (is_file(prefix))
        return vh_fail(VH_UNSUPPORTED, "its checkpoint '%s' is in the format before bundles",
                       prefix);
    else if (data || (is_saved_model && expects_checkpoint(model)))
        return vh_fail(VH_NOT_FOUND, "its checkpoint lacks the file '%s.index'", prefix);
    return VH_OK;
}
