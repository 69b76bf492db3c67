/* What a model runs once in each session: its init ops, and the filling of its saved tables. */
#include "worker/kernels/op.h"
#include "worker/runtime/session/session.h"

vh_status vh_plan_with_assets(vh_runtime *runtime, vh_plan_request request, vh_plan **out)
{
    const vh_model *model = runtime->model;
    g_autofree vh_ir_output *feeds = g_new(vh_ir_output, model->asset_count);
    for (int i = 0; i < model->asset_count; i++)
        feeds[i] = model->assets[i].output;
    request.feeds = feeds;
    request.feed_count = model->asset_count;
    return vh_plan_new(runtime, &request, out);
}

vh_status vh_run_with_assets(const vh_model *model, vh_plan *plan, vh_tensor **values)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func((GDestroyNotify)vh_tensor_free);
    for (int i = 0; i < model->asset_count; i++) {
        vh_string text = {model->assets[i].path, strlen(model->assets[i].path)};
        vh_tensor *path;
        VH_TRY(vh_tensor_from(VH_STRING, VH_SCALAR, &text, &path));
        g_ptr_array_add(paths, path);
    }
    return vh_plan_run(plan, &(vh_step){0}, (const vh_tensor *const *)paths->pdata, values);
}

static vh_status plan_init(vh_session *session, const vh_ir_node *init, vh_plan **out)
{
    return vh_plan_with_assets(session->runtime,
                               (vh_plan_request){.targets = &init, .target_count = 1}, out);
}

/* An init op that cannot run may only set up an input pipeline, which the user feeds past. */
void vh_check_start(vh_session *session, GHashTable *used, GHashTable *assigned)
{
    for (int i = 0; !session->has_started && i < session->model->init_count; i++) {
        g_autoptr(vh_plan) plan = NULL;
        const vh_ir_node *init = session->model->inits[i];
        if (plan_init(session, init, &plan) == VH_OK)
            vh_plan_list_cells(plan, used, assigned);
        else if (!session->start_problem)
            session->start_problem =
                g_strdup_printf("the init op '%s' cannot run: %s", init->name, vh_last_error());
    }
}

static vh_status run_init(vh_session *session, const vh_ir_node *init)
{
    g_autoptr(vh_plan) plan = NULL;
    if (plan_init(session, init, &plan) != VH_OK)
        return VH_OK; /* See vh_check_start(). */
    return vh_run_with_assets(session->model, plan, NULL);
}

static vh_status fill_table(vh_session *session, const vh_model_table *table)
{
    vh_checkpoint *checkpoint;
    g_autoptr(vh_tensor) keys = NULL;
    g_autoptr(vh_tensor) values = NULL;
    g_autoptr(vh_plan) plan = NULL;
    VH_CHECK(table->import->input_count == 3, "it does not have three inputs");
    VH_TRY(vh_open_own_checkpoint(session, &checkpoint));
    VH_TRY(vh_checkpoint_read(checkpoint, table->keys_key, NULL, &keys));
    VH_TRY(vh_checkpoint_read(checkpoint, table->values_key, NULL, &values));
    vh_plan_request request = {table->import->inputs + 1, NULL, &table->import, 2, 0, 1};
    VH_TRY(vh_plan_new(session->runtime, &request, &plan));
    return vh_plan_run(plan, &(vh_step){0}, (const vh_tensor *[]){keys, values}, NULL);
}

vh_status vh_start(vh_session *session)
{
    const vh_model *model = session->model;
    if (session->has_started)
        return VH_OK;
    for (int i = 0; model->checkpoint && i < model->table_count; i++)
        VH_TRY(vh_context(fill_table(session, &model->tables[i]), "restoring a table with '%s'",
                          model->tables[i].import->name));
    for (int i = 0; i < model->init_count; i++)
        VH_TRY(vh_context(run_init(session, model->inits[i]), "the init op '%s'",
                          model->inits[i]->name));
    session->has_started = true;
    return VH_OK;
}
