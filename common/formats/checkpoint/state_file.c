#include "common/formats/checkpoint/state_file.h"

#include <string.h>

#include "common/formats/checkpoint/paths.h"
#include "common/formats/input.h"
#include "common/formats/output.h"
#include "common/formats/text_proto.h"
#include "proto/tf_bundle.pb-c.h"

static vh_status read_state(vh_arena *arena, const char *path, Vh__Tf__CheckpointState **out)
{
    g_auto(vh_span) text = {0};
    VH_TRY(vh_input_load(path, &text));
    VH_TRY(vh_context(vh_input_decode_text(&text), "'%s'", path));
    return vh_context(vh_text_proto_parse(arena, &vh__tf__checkpoint_state__descriptor, text.data,
                                          text.size, out),
                      "'%s'", path);
}

/* A folder that was moved or copied still names its old place, so its own files come first. */
static char *resolve(const char *folder, const char *listed)
{
    const char *name = listed + strlen(listed);
    while (name > listed && name[-1] != '/' && name[-1] != '\\')
        name--;
    bool is_absolute = g_path_is_absolute(listed);
    g_autofree char *as_listed = g_build_filename(is_absolute ? "" : folder, listed, NULL);
    g_autofree char *beside = g_build_filename(folder, name, NULL);
    if (vh_checkpoint_exists(beside) && (is_absolute || !vh_checkpoint_exists(as_listed)))
        return g_steal_pointer(&beside);
    return vh_checkpoint_exists(as_listed) ? g_steal_pointer(&as_listed) : NULL;
}

vh_status vh_state_file_newest(const char *path, char **out)
{
    g_autoptr(vh_arena) arena = vh_arena_new();
    g_autofree char *folder = g_path_get_dirname(path);
    Vh__Tf__CheckpointState *state = NULL;
    VH_TRY(read_state(arena, path, &state));
    *out = resolve(folder, state->model_checkpoint_path);
    if (!*out)
        return vh_fail(VH_NOT_FOUND, "'%s' names the checkpoint '%s', which is not there", path,
                       state->model_checkpoint_path);
    return VH_OK;
}

static void append_path(GString *text, const char *field, const char *path)
{
    g_autofree char *escaped = g_strescape(path, NULL);
    g_string_append_printf(text, "%s: \"%s\"\n", field, escaped);
}

vh_status vh_state_file_update(const char *prefix)
{
    g_autoptr(vh_arena) arena = vh_arena_new();
    g_autofree char *folder = g_path_get_dirname(prefix), *name = g_path_get_basename(prefix);
    g_autofree char *path = g_build_filename(folder, VH_STATE_FILE, NULL);
    g_autofree char *newest = g_build_filename(folder, name, NULL);
    Vh__Tf__CheckpointState *state = NULL;
    if (g_file_test(path, G_FILE_TEST_EXISTS) &&
        (!g_file_test(path, G_FILE_TEST_IS_REGULAR) || read_state(arena, path, &state) != VH_OK))
        return VH_OK; /* Someone else's file, which only has the name. */

    g_autoptr(GString) text = g_string_new(NULL);
    append_path(text, "model_checkpoint_path", name);
    for (size_t i = 0; state && i < state->n_all_model_checkpoint_paths; i++) {
        g_autofree char *older = resolve(folder, state->all_model_checkpoint_paths[i]);
        if (older && strcmp(older, newest) != 0)
            append_path(text, "all_model_checkpoint_paths", state->all_model_checkpoint_paths[i]);
    }
    append_path(text, "all_model_checkpoint_paths", name);
    vh_status status = vh_output_replace(path, text->str, text->len);
    return status == VH_BUSY ? VH_OK : status; /* A save that ends with ours is as new. */
}
