/* A variable's first value: a setting, else the model's checkpoint, else its initializer. */
#include "varhold/file.h"
#include "worker/kernels/array/move.h"
#include "worker/runtime/session/session.h"

/* Each initializer that reads another variable runs that one's from within. */
#define MAX_INITIALIZER_DEPTH 200

static vh_status expect_fit(const vh_model_variable *variable, const vh_shape *wanted,
                            const char *source, vh_dtype dtype, const vh_shape *shape)
{
    VH_CHECK(dtype == variable->dtype && vh_shape_matches(wanted, shape),
             "variable '%s' is %s%s, but %s is %s%s", variable->name,
             vh_dtype_name(variable->dtype), vh_shape_format(wanted).text, source,
             vh_dtype_name(dtype), vh_shape_format(shape).text);
    return VH_OK;
}

vh_status vh_add_setting(vh_session *session, const char *text)
{
    const char *equals = strchr(text, '=');
    VH_CHECK(equals, "expected VARIABLE=VALUE");
    g_autofree char *name = g_strndup(text, equals - text);
    const vh_model_variable *variable = vh_model_find_variable(session->model, name);
    if (!variable)
        return vh_fail(VH_NOT_FOUND, "the model has no variable '%s'", name);
    g_autoptr(vh_tensor) value = NULL;
    VH_TRY(vh_tensor_parse(equals + 1, variable->dtype, &value));
    if (vh_rank(value) == 0 && vh_shape_is_known(&variable->shape)) {
        g_autoptr(vh_tensor) element = g_steal_pointer(&value);
        VH_TRY(vh_tensor_new(vh_tensor_dtype(element), &variable->shape, &value));
        vh_fill(vh_tensor_data(value), vh_tensor_data(element), vh_element_size(value),
                vh_tensor_count(value));
        vh_tensor_own_strings(value);
    }
    VH_TRY(expect_fit(variable, &variable->shape, "the value", vh_tensor_dtype(value),
                      vh_tensor_shape(value)));
    g_hash_table_insert(session->settings, (void *)variable, g_steal_pointer(&value));
    return VH_OK;
}

vh_status vh_open_own_checkpoint(vh_session *session, vh_checkpoint **out)
{
    if (!session->checkpoint)
        VH_TRY(vh_checkpoint_open(session->model->checkpoint, &session->checkpoint));
    *out = session->checkpoint;
    return VH_OK;
}

vh_status vh_find_own_entry(vh_session *session, const vh_model_variable *variable,
                            const vh_checkpoint_entry **out)
{
    *out = NULL;
    if (!session->model->checkpoint || !variable->checkpoint_key ||
        g_hash_table_contains(session->settings, variable))
        return VH_OK;
    vh_checkpoint *checkpoint;
    VH_TRY(vh_open_own_checkpoint(session, &checkpoint));
    *out = vh_checkpoint_find(checkpoint, variable->checkpoint_key);
    VH_CHECK(*out, "variable '%s' is missing from the model's checkpoint '%s'", variable->name,
             session->model->checkpoint);
    return expect_fit(variable, &variable->shape, "the checkpoint's", (*out)->dtype,
                      &(*out)->shape);
}

/* Initializers run apart from the store: the variables that they read have their own values. */
static vh_runtime *initializers_of(vh_session *session)
{
    if (session->initializers)
        return session->initializers;
    session->initializers =
        vh_runtime_new(session->model, session->ops, NULL, NULL, session->runtime->seed);
    vh_cells *cells = &session->initializers->cells;
    cells->read_only = true;
    cells->supply = vh_own_value;
    cells->context = session;
    for (int i = 0; i < cells->count; i++)
        cells->items[i].is_local = true;
    return session->initializers;
}

static vh_status fail_absent(vh_cell *cell, const char *reason)
{
    char *absence = g_strconcat(reason, vh_last_error(), NULL);
    g_free(cell->absence);
    cell->absence = absence;
    return vh_cell_fail_absent(cell);
}

static vh_status run_initializer(vh_session *session, vh_cell *cell, vh_tensor **out)
{
    const vh_model_part *part = &cell->variable->parts[cell->part];
    if (!part->initial_value.node) {
        vh_set_error("the model has no checkpoint value or initializer for it");
        return fail_absent(cell, "");
    }
    g_autoptr(vh_plan) plan = NULL;
    vh_plan_request request = {.fetches = &part->initial_value, .fetch_count = 1};
    if (vh_plan_with_assets(initializers_of(session), request, &plan) != VH_OK)
        return fail_absent(cell, "its initializer cannot run: ");
    VH_CHECK(g_hash_table_size(session->initializing) < MAX_INITIALIZER_DEPTH &&
                 g_hash_table_add(session->initializing, cell),
             "the initializer of '%s' depends on itself, or on too long a chain", part->name);
    g_autoptr(vh_tensor) value = NULL;
    vh_status status = vh_run_with_assets(session->model, plan, &value);
    g_hash_table_remove(session->initializing, cell);
    if (status == VH_NOT_FOUND)
        return fail_absent(cell, "its initializer cannot run: ");
    VH_TRY(vh_context(status, "initializing '%s'", part->name));
    VH_TRY(expect_fit(cell->variable, vh_cell_declared_shape(cell), "its initial value",
                      vh_tensor_dtype(value), vh_tensor_shape(value)));
    *out = g_steal_pointer(&value);
    return VH_OK;
}

vh_status vh_own_value(void *context, const vh_model_variable *variable, int part, vh_tensor **out)
{
    vh_session *session = context;
    const vh_box *box = variable->part_count > 1 ? &variable->parts[part].box : NULL;
    const vh_tensor *setting = g_hash_table_lookup(session->settings, variable);
    if (setting && box)
        return vh_tensor_slice(setting, box, out);
    *out = vh_tensor_ref(setting);
    if (setting)
        return VH_OK;
    const vh_checkpoint_entry *entry;
    VH_TRY(vh_find_own_entry(session, variable, &entry));
    if (entry)
        return vh_checkpoint_read(session->checkpoint, entry->name, box, out);
    return run_initializer(session, vh_cell_at(&session->runtime->cells, variable, part), out);
}
