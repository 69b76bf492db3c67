/* Puts a model's variables in the store: all or none, and once however many sessions try. */
#include "worker/kernels/op.h"
#include "worker/runtime/placement.h"
#include "worker/runtime/session/record.h"
#include "worker/runtime/session/session.h"

typedef enum {
    USE_STORED,
    CREATE,
    OVERWRITE
} action;

typedef struct {
    vh_session *session;
    const vh_model *model;
    vh_cells *cells;
    const char *launch; /* May be NULL. */
    char *digest;       /* Of the model's checkpoint. */
    const vh_model_variable **order;
    vh_variable **stored; /* By id. */
    action *actions;      /* By id. */
    vh_record record;
    vh_transaction *transaction;
} binder;

static void clear_binder(binder *b)
{
    vh_transaction_free(b->transaction);
    vh_record_clear(&b->record);
    for (int i = 0; i < b->model->variable_count; i++)
        vh_variable_free(b->stored[i]);
    g_free(b->stored);
    g_free(b->actions);
    g_free(b->order);
    g_free(b->digest);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(binder, clear_binder)

/* `*out` is NULL if the store lacks it. */
static vh_status find_stored(vh_session *session, const vh_model_variable *variable,
                             vh_variable **out)
{
    const char *name = vh_cell_at(&session->runtime->cells, variable, 0)->name;
    *out = NULL;
    vh_status status = vh_client_find(session->client, name, out);
    return status == VH_NOT_FOUND ? VH_OK : status;
}

vh_status vh_count_stored(vh_session *session, int *out)
{
    *out = 0;
    for (int i = 0; i < session->model->variable_count; i++) {
        g_autoptr(vh_variable) stored = NULL;
        VH_TRY(find_stored(session, &session->model->variables[i], &stored));
        *out += stored != NULL;
    }
    return VH_OK;
}

/* A bundle's index has every tensor's checksum, so it tells checkpoints apart. */
static vh_status digest_checkpoint(binder *b)
{
    if (!b->model->checkpoint)
        return VH_OK;
    g_autofree char *path = g_strconcat(b->model->checkpoint, ".index", NULL);
    g_autoptr(GError) error = NULL;
    g_autoptr(GMappedFile) index = g_mapped_file_new(path, false, &error);
    if (!index)
        return vh_fail(VH_IO, "%s", error->message);
    b->digest = g_compute_checksum_for_data(G_CHECKSUM_SHA256,
                                            (const guchar *)g_mapped_file_get_contents(index),
                                            g_mapped_file_get_length(index));
    b->digest[16] = '\0';
    return VH_OK;
}

static const char *digest_for(const binder *b, const vh_model_variable *variable)
{
    return variable->checkpoint_key ? b->digest : NULL;
}

/* A variable with no origin was put there on purpose, and a model with no value claims nothing. */
static bool has_other_origin(const binder *b, const vh_model_variable *variable)
{
    const char *origin = vh_record_text(b->record.origins, variable->name);
    return *origin && digest_for(b, variable) && strcmp(origin, digest_for(b, variable)) != 0;
}

static vh_status decide(const binder *b, const vh_model_variable *variable, action *out)
{
    const vh_session *session = b->session;
    const vh_variable *stored = b->stored[variable->id];
    *out = CREATE;
    if (!stored)
        return VH_OK;
    /* The workers of one launch, and their successors, replace and set only once between them. */
    bool is_done = b->launch &&
                   strcmp(vh_record_text(b->record.launches, variable->name), b->launch) == 0 &&
                   !has_other_origin(b, variable) && vh_check_stored(variable, stored) == VH_OK;
    bool is_first = !session->has_bound && !is_done;
    if (is_first && session->conflict == VH_REPLACE)
        return VH_OK;
    VH_TRY(vh_check_stored(variable, stored));
    if (session->conflict != VH_KEEP && !session->has_bound && has_other_origin(b, variable))
        return vh_fail(VH_MISMATCH,
                       "variable '%s' in the store did not start from this model's checkpoint "
                       "'%s', but from another; " VH_WAYS_OUT,
                       vh_variable_name(stored), b->model->checkpoint);
    const vh_tensor *setting = is_first ? g_hash_table_lookup(session->settings, variable) : NULL;
    if (!setting)
        *out = USE_STORED;
    else if (vh_shape_equal(vh_tensor_shape(setting), vh_variable_shape(stored)))
        *out = OVERWRITE;
    return VH_OK;
}

static vh_variable_def definition_of(const Vh__Tf__VariableDef *def)
{
    return (vh_variable_def){def->variable_name,   def->initial_value_name, def->initializer_name,
                             def->snapshot_name,   def->is_resource,        def->trainable,
                             def->synchronization, def->aggregation};
}

/* A replacement of the same shape keeps the old layout, so that others' handles stay valid. */
static vh_status create(binder *b, const vh_model_variable *variable, const vh_shape *shape)
{
    g_autoptr(vh_variable) old = g_steal_pointer(&b->stored[variable->id]);
    g_auto(vh_placement) place = {0};
    if (!old || !vh_shape_equal(vh_variable_shape(old), shape))
        VH_TRY(vh_place(b->cells, variable, shape, b->stored, &place));
    vh_variable_spec spec = {vh_cell_at(b->cells, variable, 0)->name, variable->dtype, *shape,
                             place.layout};
    vh_variable_def definition;
    if (variable->parts[0].definition) {
        definition = definition_of(variable->parts[0].definition);
        spec.definition = &definition;
    }
    return vh_transaction_create(b->transaction, &spec, old, &b->stored[variable->id]);
}

typedef struct {
    vh_transaction *transaction;
    const vh_variable *variable;
} destination;

static vh_status write_piece(void *context, const int64_t *start, const vh_tensor *piece)
{
    const destination *to = context;
    bool is_whole = vh_shape_equal(vh_tensor_shape(piece), vh_variable_shape(to->variable));
    return vh_transaction_write(to->transaction, to->variable, is_whole ? NULL : start, piece);
}

/* Gives VH_NOT_FOUND, before it has written anything, if the model has no value for it. */
static vh_status fill(binder *b, const vh_model_variable *variable)
{
    vh_variable **stored = &b->stored[variable->id];
    const vh_checkpoint_entry *entry;
    VH_TRY(vh_find_own_entry(b->session, variable, &entry));
    if (entry) {
        VH_TRY(create(b, variable, &entry->shape));
        return vh_checkpoint_stream(b->session->checkpoint, entry->name, write_piece,
                                    &(destination){b->transaction, *stored});
    }
    for (int i = 0; i < variable->part_count; i++) {
        g_autoptr(vh_tensor) value = NULL;
        vh_status status = vh_own_value(b->session, variable, i, &value);
        VH_TRY(status == VH_NOT_FOUND && i > 0 ? VH_INVALID_ARGUMENT : status);
        if (i == 0 && b->actions[variable->id] == CREATE)
            VH_TRY(create(b, variable,
                          variable->part_count > 1 ? &variable->shape : vh_tensor_shape(value)));
        VH_TRY(write_piece(&(destination){b->transaction, *stored}, variable->parts[i].box.start,
                           value));
    }
    return VH_OK;
}

/* A variable that starts again ends the jobs that trained it, and so their progress. */
static void note_filled(binder *b, const vh_model_variable *variable)
{
    if (b->launch && (b->session->conflict == VH_REPLACE ||
                      g_hash_table_contains(b->session->settings, variable)))
        json_object_set_new(b->record.launches, variable->name, json_string(b->launch));
    if (b->actions[variable->id] != CREATE)
        return;
    const char *digest = digest_for(b, variable), *name;
    json_object_set_new(b->record.origins, variable->name,
                        json_string(digest ? digest : "initializer"));
    json_t *job;
    void *next;
    json_object_foreach_safe (b->record.jobs, next, name, job) {
        if (strcmp(vh_record_text(job, "variable"), variable->name) == 0)
            json_object_del(b->record.jobs, name);
    }
}

static vh_status allow_no_value(const binder *b, const vh_model_variable *variable,
                                GHashTable *needed)
{
    if (b->stored[variable->id])
        return vh_check_stored(variable, b->stored[variable->id]);
    for (int i = 0; i < variable->part_count; i++)
        if (g_hash_table_contains(needed, vh_cell_at(b->cells, variable, i)))
            return vh_cell_fail_absent(vh_cell_at(b->cells, variable, 0));
    return VH_OK;
}

static vh_status fill_store(binder *b, GHashTable *needed)
{
    bool has_changes = false;
    for (int i = 0; i < b->model->variable_count; i++) {
        const vh_model_variable *variable = b->order[i];
        if (b->actions[variable->id] == USE_STORED)
            continue;
        if (!b->transaction)
            VH_TRY(vh_transaction_begin(b->session->client, VH_SHARE, &b->transaction));
        vh_cell *cell = vh_cell_at(b->cells, variable, 0);
        g_clear_pointer(&cell->absence, g_free);
        vh_status status = fill(b, variable);
        if (status == VH_NOT_FOUND && cell->absence) {
            VH_TRY(allow_no_value(b, variable, needed));
            continue;
        }
        VH_TRY(status);
        note_filled(b, variable);
        has_changes = true;
    }
    if (!has_changes)
        return VH_OK;
    VH_TRY(vh_record_commit(&b->record, b->transaction));
    b->session->has_bound = true;
    return VH_OK;
}

/* Without the right to move it, a variable that is sliced otherwise is read whole and cut here. */
static vh_status copy_parts_if_sliced_otherwise(binder *b, const vh_model_variable *variable)
{
    const vh_variable *stored = b->stored[variable->id];
    bool fits = true;
    for (int i = 0; variable->part_count > 1 && i < variable->part_count; i++)
        fits &= vh_find_slice(stored, &variable->parts[i].box) >= 0;
    for (int i = 0; !fits && i < variable->part_count; i++) {
        vh_cell *cell = vh_cell_at(b->cells, variable, i);
        cell->is_local = true;
        VH_TRY(vh_variable_read_box(stored, &variable->parts[i].box, &cell->local));
    }
    return VH_OK;
}

static vh_status try_to_bind(vh_session *session, GHashTable *needed, bool read_only)
{
    const vh_model *model = session->model;
    const char *launch = g_getenv("VARHOLD_JOB");
    g_auto(binder) b = {
        session,
        model,
        &session->runtime->cells,
        launch && *launch ? launch : NULL,
        .order = vh_leaders_first(model),
        .stored = g_new0(vh_variable *, model->variable_count),
        .actions = g_new0(action, model->variable_count),
    };
    VH_TRY(digest_checkpoint(&b));
    for (int i = 0; i < model->variable_count; i++)
        VH_TRY(find_stored(session, &model->variables[i], &b.stored[i]));
    /* Read last, the record is at least as new as the variables. */
    VH_TRY(vh_record_read(session->client, session->scope, &b.record));
    for (int i = 0; i < model->variable_count; i++)
        VH_TRY(decide(&b, &model->variables[i], &b.actions[i]));

    for (int i = 0; i < b.cells->count; i++) {
        vh_cell *cell = &b.cells->items[i];
        cell->is_local = read_only && b.actions[cell->variable->id] != USE_STORED;
        g_clear_pointer(&cell->local, vh_tensor_free);
    }
    if (!read_only)
        VH_TRY(fill_store(&b, needed));
    for (int i = 0; i < model->variable_count; i++) {
        const vh_model_variable *variable = b.order[i];
        if (read_only && b.actions[variable->id] == USE_STORED)
            VH_TRY(copy_parts_if_sliced_otherwise(&b, variable));
        else if (!read_only && b.stored[variable->id])
            VH_TRY(vh_settle(b.cells, variable, b.stored));
    }
    return VH_OK;
}

vh_status vh_bind(vh_session *session, GHashTable *needed, bool read_only)
{
    vh_cells_forget(&session->runtime->cells);
    session->runtime->cells.read_only = read_only;
    if (session->model->variable_count == 0)
        return VH_OK;
    vh_status status;
    int attempts = 0;
    do
        status = try_to_bind(session, needed, read_only);
    while (vh_should_retry(status, &attempts));
    g_clear_pointer(&session->initializers, vh_runtime_free);
    session->has_bound |= status == VH_OK && !read_only;
    return status;
}
