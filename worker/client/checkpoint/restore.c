/* Plans a restore against what the store holds, then streams it into one transaction. */
#include <string.h>

#include "common/formats/checkpoint/rows.h"
#include "common/options.h"
#include "common/order.h"
#include "varhold/snapshot.h"
#include "varhold/transaction.h"
#include "worker/client/checkpoint/columns.h"
#include "worker/client/checkpoint/manifest.h"
#include "worker/client/checkpoint/selection.h"
#include "worker/client/variable/handle.h"

/* One variable to put into the store. */
typedef struct {
    const char *key;
    vh_variable_spec spec;
    const vh_variable *replaced;
    const vh_tensor *record; /* Its value, if that is not among the checkpoint's tensors. */
    const vh_stored_columns *columns; /* Its rows, if it is a table. */
    bool has_slots, keeps_optimizer;
} arrival;

typedef struct {
    vh_client *client;
    vh_restore_options options;
    vh_selection selection;
    vh_checkpoint *checkpoint;
    json_t *manifest;
    vh_arena *arena;
    vh_variable_list stored;
    GHashTable *untouched; /* The stored variables that nothing replaces, by name. */
    GHashTable *names;     /* Of the arrivals. */
    GPtrArray *arrivals, *records, *missing, *extra;
    vh_transaction *transaction;
    const vh_variable *filling;
    size_t variables;
    uint64_t done, total;
} restoring;

static void restoring_clear(restoring *self)
{
    vh_transaction_free(self->transaction);
    g_ptr_array_unref(self->extra);
    g_ptr_array_unref(self->missing);
    g_ptr_array_unref(self->records);
    g_ptr_array_unref(self->arrivals);
    g_hash_table_unref(self->names);
    g_hash_table_unref(self->untouched);
    vh_variable_list_clear(&self->stored);
    vh_arena_free(self->arena);
    json_decref(self->manifest);
    vh_checkpoint_free(self->checkpoint);
    vh_selection_clear(&self->selection);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(restoring, restoring_clear)

static json_t *described_as(const restoring *self, const char *key)
{
    return json_object_get(json_object_get(self->manifest, "variables"), key);
}

static char *type_text(vh_dtype dtype, const vh_shape *shape, bool is_table)
{
    if (is_table)
        return g_strdup_printf("a table of %s rows of %" G_GINT64_FORMAT, vh_dtype_name(dtype),
                               shape->dims[1]);
    return g_strdup_printf("%s %s", vh_dtype_name(dtype), vh_shape_format(shape).text);
}

/* What the checkpoint does not say about a variable stays as the store has it. */
static vh_status inherit(restoring *self, arrival *next)
{
    const vh_variable *old = next->replaced;
    vh_variable_spec *spec = &next->spec;
    if (vh_variable_dtype(old) != spec->dtype || !vh_variable_table(old) != !spec->table ||
        !vh_shape_equal(vh_variable_shape(old), &spec->shape)) {
        if (self->options.replace || next->record || vh_name_is_hidden(spec->name))
            return VH_OK;
        g_autofree char *stored =
            type_text(vh_variable_dtype(old), vh_variable_shape(old), vh_variable_table(old));
        g_autofree char *saved = type_text(spec->dtype, &spec->shape, spec->table);
        return vh_fail(VH_MISMATCH,
                       "'%s' is %s in the store, but %s in the checkpoint; restore into another "
                       "scope, keep it by picking a subset, or replace it",
                       spec->name, stored, saved);
    }
    spec->layout = (vh_layout){0};
    if (!spec->definition)
        spec->definition = vh_variable_definition(old);
    next->keeps_optimizer = !spec->optimizer && vh_variable_optimizer_kind(old) != VH_NO_OPTIMIZER;
    return VH_OK;
}

static vh_status look_up_kept_optimizers(restoring *self)
{
    g_autoptr(GPtrArray) kept = g_ptr_array_new();
    for (size_t i = 0; i < self->arrivals->len; i++) {
        const arrival *next = self->arrivals->pdata[i];
        if (next->keeps_optimizer)
            g_ptr_array_add(kept, (vh_variable *)next->replaced);
    }
    vh_variable_state *state = vh_arena_alloc(self->arena, kept->len * sizeof *state);
    VH_TRY(vh_client_stat(self->client, (const vh_variable *const *)kept->pdata, kept->len, state));
    for (size_t i = 0; i < self->arrivals->len; i++) {
        arrival *next = self->arrivals->pdata[i];
        if (next->keeps_optimizer)
            next->spec.optimizer = &state++->optimizer;
    }
    return VH_OK;
}

static vh_status add_arrival(restoring *self, arrival planned)
{
    arrival *next = vh_arena_copy(self->arena, &planned, sizeof planned);
    g_autofree char *name = vh_selection_name(&self->selection, next->key);
    next->spec.name = vh_arena_strdup(self->arena, name);
    if (!g_hash_table_add(self->names, (char *)next->spec.name))
        return vh_fail(VH_INVALID_ARGUMENT, "two of its tensors would be called '%s'", name);
    next->replaced = g_hash_table_lookup(self->untouched, name);
    g_hash_table_remove(self->untouched, name);
    if (next->replaced)
        VH_TRY(inherit(self, next));
    g_ptr_array_add(self->arrivals, next);
    if (vh_name_is_hidden(name))
        return VH_OK;
    const vh_shape *shape = &next->spec.shape;
    int partitions = self->options.partitions;
    if (partitions > 0 && shape->rank > 0 && shape->dims[0] >= partitions)
        next->spec.layout = (vh_layout){.partitions = partitions};
    if (!next->replaced)
        g_ptr_array_add(self->extra, g_steal_pointer(&name));
    self->variables++;
    return VH_OK;
}

/* Whether the tensor is "VARIABLE/SLOT" for a variable whose optimizer has such a slot. */
static bool is_slot(const restoring *self, const char *key)
{
    const char *slash = strrchr(key, '/');
    g_autofree char *owner = slash ? g_strndup(key, slash - key) : NULL;
    if (!owner || !described_as(self, owner) || !vh_checkpoint_find(self->checkpoint, owner))
        return false;
    g_autoptr(vh_arena) arena = vh_arena_new();
    vh_variable_spec spec = {0};
    vh_slot slots[VH_MAX_SLOTS];
    if (vh_manifest_apply(arena, described_as(self, owner), &spec) != VH_OK || !spec.optimizer)
        return false;
    for (int i = vh_optimizer_slots(spec.optimizer, slots) - 1; i >= 0; i--) {
        if (strcmp(slots[i].name, slash + 1) == 0)
            return true;
    }
    return false;
}

static vh_status plan_table(restoring *self, const char *key)
{
    if (!vh_selection_takes(&self->selection, key))
        return VH_OK;
    g_autofree char *prefix = g_strconcat(key, "/", NULL);
    g_autofree char *values_key = g_strconcat(prefix, VH_VALUES_COLUMN, NULL);
    const vh_checkpoint_entry *values = vh_checkpoint_find(self->checkpoint, values_key);
    if (!values || values->shape.rank != 2)
        return vh_fail(VH_CORRUPT, "the matrix '%s' is missing", values_key);
    arrival next = {key, {.dtype = values->dtype, .shape = {2, {0, values->shape.dims[1]}}}};
    VH_TRY(vh_manifest_apply(self->arena, described_as(self, key), &next.spec));
    vh_stored_columns stored = {self->checkpoint, vh_arena_strdup(self->arena, prefix),
                                vh_columns_for(&next.spec)};
    if (vh_stored_columns_check(&stored, &self->total) != VH_OK)
        return vh_context(VH_CORRUPT, "table '%s'", key);
    next.columns = vh_arena_copy(self->arena, &stored, sizeof stored);
    return add_arrival(self, next);
}

static vh_status plan_tables(restoring *self)
{
    const char *key = NULL;
    json_t *described = NULL;
    json_object_foreach (json_object_get(self->manifest, "variables"), key, described) {
        if (json_object_get(described, "table"))
            VH_TRY(plan_table(self, key));
    }
    return VH_OK;
}

static vh_status plan_tensor(restoring *self, const vh_stored_entry *stored)
{
    const vh_checkpoint_entry *entry = &stored->about;
    g_autofree char *table = vh_manifest_table_of(self->manifest, entry->name);
    if (table || is_slot(self, entry->name) || !vh_selection_takes(&self->selection, entry->name))
        return VH_OK;
    if (stored->flaw)
        return vh_fail(VH_UNSUPPORTED, "'%s' cannot be read: %s; pick a subset without it",
                       entry->name, stored->flaw);
    arrival next = {entry->name, {.dtype = entry->dtype, .shape = entry->shape}};
    if (entry->slice_count > 1 && entry->slice_count <= VH_MAX_PARTITIONS)
        next.spec.layout = (vh_layout){(int)entry->slice_count, .slices = entry->slices};
    VH_TRY(vh_manifest_apply(self->arena, described_as(self, entry->name), &next.spec));
    next.has_slots = next.spec.optimizer != NULL;
    self->total += entry->bytes;
    vh_slot slots[VH_MAX_SLOTS];
    for (int i = next.has_slots ? vh_optimizer_slots(next.spec.optimizer, slots) : 0; i-- > 0;) {
        g_autofree char *key = g_strconcat(entry->name, "/", slots[i].name, NULL);
        const vh_checkpoint_entry *slot = vh_checkpoint_find(self->checkpoint, key);
        vh_shape shape = entry->shape;
        shape.rank = slots[i].per_row ? MIN(shape.rank, 1) : shape.rank;
        if (!slot || slot->dtype != entry->dtype ||
            vh_shape_count(&slot->shape) != vh_shape_count(&shape))
            return vh_fail(VH_CORRUPT, "the slot '%s' is missing, or does not fit", key);
        self->total += slot->bytes;
    }
    return add_arrival(self, next);
}

/* Takes over `value`. */
static vh_status plan_record(restoring *self, const char *key, vh_tensor *value)
{
    g_ptr_array_add(self->records, value);
    if (!vh_selection_takes(&self->selection, key))
        return VH_OK;
    vh_variable_spec spec = {.dtype = vh_tensor_dtype(value), .shape = *vh_tensor_shape(value)};
    return add_arrival(self, (arrival){key, spec, .record = value});
}

static vh_status plan_records(restoring *self)
{
    const char *key = NULL, *header = self->checkpoint->foreign_header;
    json_t *record = NULL;
    vh_tensor *value = NULL;
    json_object_foreach (json_object_get(self->manifest, "records"), key, record) {
        VH_TRY(vh_manifest_to_record(record, &value));
        VH_TRY(plan_record(self, key, value));
    }
    if (!header)
        return VH_OK;
    VH_TRY(vh_tensor_from(VH_UINT8, VH_SHAPE((int64_t)strlen(header)), header, &value));
    return plan_record(self, VH_HIDDEN_PREFIX VH_FOREIGN_HEADER_KEY, value);
}

static vh_status find_missing(restoring *self)
{
    for (size_t i = 0; i < self->stored.count; i++) {
        const char *name = vh_variable_name(self->stored.items[i]);
        g_autofree char *key = vh_selection_key(&self->selection, name);
        if (key && !vh_name_is_hidden(name) && g_hash_table_contains(self->untouched, name) &&
            vh_selection_takes(&self->selection, key))
            g_ptr_array_add(self->missing, g_strdup(name));
    }
    g_ptr_array_sort(self->extra, vh_compare_texts_at);
    const GPtrArray *missing = self->missing, *extra = self->extra;
    if (self->options.strict && missing->len > 0)
        return vh_fail(VH_MISMATCH, "it lacks %u of the store's variables, such as '%s'",
                       missing->len, (char *)missing->pdata[0]);
    if (self->options.strict && extra->len > 0)
        return vh_fail(VH_MISMATCH, "the store lacks %u of its variables, such as '%s'", extra->len,
                       (char *)extra->pdata[0]);
    return VH_OK;
}

static vh_status plan(restoring *self)
{
    VH_TRY(vh_manifest_parse(vh_checkpoint_manifest(self->checkpoint), &self->manifest));
    for (size_t i = 0; i < self->stored.count; i++)
        g_hash_table_insert(self->untouched, (char *)vh_variable_name(self->stored.items[i]),
                            self->stored.items[i]);
    for (size_t i = 0; i < vh_checkpoint_count(self->checkpoint); i++)
        VH_TRY(plan_tensor(self, self->checkpoint->entries->pdata[i]));
    VH_TRY(plan_tables(self));
    VH_TRY(plan_records(self));
    VH_TRY(vh_selection_check_used(&self->selection));
    VH_TRY(find_missing(self));
    return look_up_kept_optimizers(self);
}

static vh_status write_piece(void *context, const int64_t *start, const vh_tensor *piece)
{
    restoring *self = context;
    bool is_whole = vh_shape_equal(vh_tensor_shape(piece), vh_variable_shape(self->filling));
    VH_TRY(vh_transaction_write(self->transaction, self->filling, is_whole ? NULL : start, piece));
    self->done += vh_tensor_bytes(piece);
    return vh_meter_tell(&self->options.meter, self->done, self->total);
}

static vh_status fill(restoring *self, const vh_variable *variable, const char *key)
{
    self->filling = variable;
    return vh_checkpoint_stream(self->checkpoint, key, write_piece, self);
}

static vh_status send_arrival(restoring *self, const arrival *next)
{
    g_autoptr(vh_variable) variable = NULL;
    VH_TRY(vh_transaction_create(self->transaction, &next->spec, next->replaced, &variable));
    if (next->record)
        return vh_transaction_write(self->transaction, variable, NULL, next->record);
    if (next->columns)
        return vh_stored_columns_send(next->columns, self->transaction, variable,
                                      &self->options.meter, &self->done, self->total);
    VH_TRY(fill(self, variable, next->key));
    const char *name = NULL;
    for (int i = 0; next->has_slots && (name = vh_variable_slot_name(variable, i)); i++) {
        g_autoptr(vh_variable) slot = NULL;
        g_autofree char *key = g_strconcat(next->key, "/", name, NULL);
        VH_TRY(vh_variable_slot(variable, name, &slot));
        VH_TRY(fill(self, slot, key));
    }
    return VH_OK;
}

/* When one of our checkpoints takes a scope back in time, later jobs and records go too. */
static vh_status forget_the_rest(restoring *self, json_t *steps)
{
    vh_snapshot *snapshot = NULL;
    VH_TRY(vh_client_snapshot(self->client, VH_HIDDEN_PREFIX, 0, &snapshot));
    size_t count = 0;
    const vh_progress *jobs = vh_snapshot_progress(snapshot, &count);
    for (size_t i = 0; i < count; i++) {
        if (g_str_has_prefix(jobs[i].key, self->selection.scope))
            json_object_set_new(steps, jobs[i].key, json_integer(0));
    }
    vh_snapshot_free(snapshot);
    for (size_t i = 0; i < self->stored.count; i++) {
        const char *name = vh_variable_name(self->stored.items[i]);
        g_autofree char *key = vh_selection_key(&self->selection, name);
        if (key && vh_name_is_hidden(name) && g_hash_table_contains(self->untouched, name))
            VH_TRY(vh_transaction_delete(self->transaction, self->stored.items[i]));
    }
    return VH_OK;
}

static vh_status send_progress(restoring *self)
{
    g_autoptr(json_t) steps = json_object();
    if (vh_checkpoint_manifest(self->checkpoint) && self->missing->len == 0)
        VH_TRY(forget_the_rest(self, steps));
    const char *key = NULL;
    json_t *step = NULL;
    json_object_foreach (json_object_get(self->manifest, "progress"), key, step) {
        g_autofree char *name = vh_selection_name(&self->selection, key);
        json_object_set(steps, name, step);
    }
    json_object_foreach (steps, key, step) {
        vh_progress progress = {key, json_integer_value(step)};
        VH_TRY(vh_transaction_set_progress(self->transaction, &progress));
    }
    return VH_OK;
}

static vh_status carry_out(restoring *self)
{
    if (self->options.dry_run)
        return vh_checkpoint_verify(self->checkpoint, &self->options.meter);
    VH_TRY(vh_transaction_begin(self->client, VH_SHARE, &self->transaction));
    for (size_t i = 0; i < self->arrivals->len; i++)
        VH_TRY(send_arrival(self, self->arrivals->pdata[i]));
    if (self->selection.pattern_count == 0)
        VH_TRY(send_progress(self));
    VH_TRY(vh_meter_tell(&self->options.meter, self->total, self->total));
    return vh_transaction_commit(self->transaction, 0);
}

static char **take_names(GPtrArray *names)
{
    g_ptr_array_add(names, NULL);
    return (char **)g_ptr_array_steal(names, NULL);
}

vh_status vh_client_restore(vh_client *client, const char *path, const vh_restore_options *options,
                            vh_checkpoint_report *report)
{
    if (report)
        *report = (vh_checkpoint_report){0};
    vh_restore_options given;
    VH_TRY(vh_options_read(options, &given, sizeof given));
    VH_REQUIRE(client && given.partitions >= 0 && (given.renames || given.rename_count == 0));
    for (size_t i = 0; i < given.rename_count; i++)
        VH_REQUIRE(given.renames[i].from && given.renames[i].to);
    g_auto(restoring) self = {
        .client = client,
        .options = given,
        .selection =
            vh_selection_of(given.scope, given.patterns, given.renames, given.rename_count),
        .arena = vh_arena_new(),
        .untouched = g_hash_table_new(g_str_hash, g_str_equal),
        .names = g_hash_table_new(g_str_hash, g_str_equal),
        .arrivals = g_ptr_array_new(),
        .records = g_ptr_array_new_with_free_func((GDestroyNotify)vh_tensor_free),
        .missing = g_ptr_array_new_with_free_func(g_free),
        .extra = g_ptr_array_new_with_free_func(g_free),
    };
    VH_TRY(vh_checkpoint_open(path, &self.checkpoint));
    VH_TRY(vh_client_list(client, "", VH_WITH_HIDDEN | VH_WITH_TABLES, &self.stored));
    VH_TRY(vh_context(plan(&self), "checkpoint '%s'", vh_checkpoint_path(self.checkpoint)));
    VH_TRY(carry_out(&self));
    if (report)
        *report =
            (vh_checkpoint_report){g_strdup(vh_checkpoint_path(self.checkpoint)), self.variables,
                                   self.total, take_names(self.missing), take_names(self.extra)};
    return VH_OK;
}
