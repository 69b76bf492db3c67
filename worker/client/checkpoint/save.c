#include <stdlib.h>
#include <string.h>

#include "common/formats/checkpoint/object_graph.h"
#include "common/options.h"
#include "varhold/snapshot.h"
#include "worker/client/checkpoint/columns.h"
#include "worker/client/checkpoint/manifest.h"
#include "worker/client/checkpoint/selection.h"
#include "worker/client/checkpoint/write.h"

typedef struct {
    vh_writer writer;
    vh_selection selection;
    vh_arena *arena;
    vh_snapshot *snapshot;
    json_t *manifest;
    GArray *items;    /* vh_checkpoint_item. */
    GArray *trained;  /* Those that stand for a variable with an optimizer. */
    GPtrArray *slots; /* The handles of those for slots. */
    vh_tensor *object_graph;
    size_t variables;
} saving;

static void saving_clear(saving *self)
{
    vh_tensor_free(self->object_graph);
    g_ptr_array_unref(self->slots);
    g_array_unref(self->trained);
    g_array_unref(self->items);
    json_decref(self->manifest);
    vh_snapshot_free(self->snapshot);
    vh_arena_free(self->arena);
    vh_selection_clear(&self->selection);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(saving, saving_clear)

static void note(saving *self, const char *section, const char *key, json_t *value)
{
    json_object_set_new(json_object_get(self->manifest, section), key, value);
}

static vh_checkpoint_item add_item(saving *self, const char *key, const vh_variable *variable)
{
    vh_checkpoint_item item = {vh_arena_strdup(self->arena, key), .variable = variable};
    int count = vh_variable_slice_count(variable);
    if (count > 1) {
        vh_box *slices = vh_arena_alloc(self->arena, count * sizeof *slices);
        for (int i = 0; i < count; i++)
            slices[i] = vh_variable_slice_box(variable, i);
        item.slice_count = count;
        item.slices = slices;
    }
    g_array_append_val(self->items, item);
    return item;
}

static void describe(saving *self, const vh_checkpoint_item *item, const vh_variable_state *state)
{
    json_t *described =
        vh_manifest_describe(item->variable, state, item->slices, item->slice_count);
    if (described)
        note(self, "variables", item->name, described);
}

static vh_status describe_trained(saving *self, vh_client *client)
{
    size_t count = self->trained->len;
    const vh_checkpoint_item *items = (vh_checkpoint_item *)self->trained->data;
    g_autofree const vh_variable **variables = g_new(const vh_variable *, count);
    g_autofree vh_variable_state *states = g_new(vh_variable_state, count);
    for (size_t i = 0; i < count; i++)
        variables[i] = items[i].variable;
    VH_TRY(vh_client_stat(client, variables, count, states));
    for (size_t i = 0; i < count; i++)
        describe(self, &items[i], &states[i]);
    self->writer.prefers_foreign_header &= count == 0;
    return VH_OK;
}

/* Those with an optimizer wait, so that their states come in one round trip. */
static void describe_soon(saving *self, vh_checkpoint_item item)
{
    if (vh_variable_optimizer_kind(item.variable) == VH_NO_OPTIMIZER)
        describe(self, &item, &(vh_variable_state){0});
    else
        g_array_append_val(self->trained, item);
}

static void add_table(saving *self, const char *key, const vh_variable *table)
{
    describe_soon(self, (vh_checkpoint_item){vh_arena_strdup(self->arena, key), .variable = table});
    self->writer.prefers_foreign_header = false;
    vh_saved_columns columns = vh_columns_of(table);
    for (int i = 0; i < columns.count; i++) {
        g_autofree char *name = g_strconcat(key, "/", columns.items[i].name, NULL);
        vh_checkpoint_item item = {vh_arena_strdup(self->arena, name), .variable = table,
                                   .column = columns.items[i].name};
        g_array_append_val(self->items, item);
    }
}

static vh_status add_variable(saving *self, const char *key, const vh_variable *variable)
{
    if (vh_variable_table(variable)) {
        add_table(self, key, variable);
        return VH_OK;
    }
    describe_soon(self, add_item(self, key, variable));
    const char *name = NULL;
    for (int i = 0; (name = vh_variable_slot_name(variable, i)); i++) {
        vh_variable *slot = NULL;
        VH_TRY(vh_variable_slot(variable, name, &slot));
        g_ptr_array_add(self->slots, slot);
        g_autofree char *slot_key = g_strconcat(key, "/", name, NULL);
        add_item(self, slot_key, slot);
    }
    return VH_OK;
}

static vh_status add_record(saving *self, const char *key, const vh_variable *variable)
{
    g_autoptr(vh_tensor) value = NULL;
    VH_TRY(vh_variable_read(variable, &value));
    note(self, "records", key, vh_manifest_from_record(value));
    if (strcmp(key, VH_HIDDEN_PREFIX VH_FOREIGN_HEADER_KEY) == 0 &&
        vh_tensor_dtype(value) == VH_UINT8)
        self->writer.foreign_header =
            memcpy(vh_arena_alloc(self->arena, vh_tensor_bytes(value) + 1), vh_tensor_data(value),
                   vh_tensor_bytes(value));
    else
        self->writer.prefers_foreign_header = false;
    return VH_OK;
}

static vh_status add_variables(saving *self)
{
    bool is_bundle = vh_format_of(self->writer.path) == VH_BUNDLE;
    const vh_variable_list *list = vh_snapshot_variables(self->snapshot);
    for (size_t i = 0; i < list->count; i++) {
        const vh_variable *variable = list->items[i];
        g_autofree char *key = vh_selection_key(&self->selection, vh_variable_name(variable));
        if (!key || !vh_selection_takes(&self->selection, key))
            continue;
        bool is_hidden = vh_name_is_hidden(key);
        bool is_record = is_hidden || (!is_bundle && strcmp(key, VH_OBJECT_GRAPH_KEY) == 0);
        VH_TRY(is_record && vh_manifest_can_hold(variable) ? add_record(self, key, variable)
                                                           : add_variable(self, key, variable));
        self->variables += !is_hidden;
    }
    VH_TRY(vh_selection_check_used(&self->selection));
    if (self->variables == 0 && *self->selection.scope)
        return vh_fail(VH_NOT_FOUND, "no variable's name starts with '%s'", self->selection.scope);
    return VH_OK;
}

static void add_progress(saving *self)
{
    size_t count = 0;
    const vh_progress *jobs = vh_snapshot_progress(self->snapshot, &count);
    for (size_t i = 0; i < count && self->selection.pattern_count == 0; i++) {
        g_autofree char *key = vh_selection_key(&self->selection, jobs[i].key);
        if (key) {
            note(self, "progress", key, json_integer((json_int_t)jobs[i].step));
            self->writer.prefers_foreign_header = false;
        }
    }
}

/* Without a graph that leads to an object-based key, TensorFlow silently skips that key. */
static vh_status complete_object_graph(saving *self)
{
    g_autoptr(GPtrArray) keys = g_ptr_array_new();
    g_autoptr(vh_tensor) stored = NULL;
    vh_checkpoint_item *stored_item = NULL;
    for (size_t i = 0; i < self->items->len; i++) {
        vh_checkpoint_item *item = &g_array_index(self->items, vh_checkpoint_item, i);
        if (strcmp(item->name, VH_OBJECT_GRAPH_KEY) == 0)
            stored_item = item;
        else
            g_ptr_array_add(keys, (char *)item->name);
    }
    if (stored_item)
        VH_TRY(vh_variable_read(stored_item->variable, &stored));
    VH_TRY(vh_object_graph_build(keys, stored, &self->object_graph));
    vh_checkpoint_item built = {VH_OBJECT_GRAPH_KEY, self->object_graph};
    if (self->object_graph && stored_item)
        *stored_item = built;
    else if (self->object_graph)
        g_array_append_val(self->items, built);
    return VH_OK;
}

vh_status vh_client_save(vh_client *client, const char *path, const vh_save_options *options,
                         vh_checkpoint_report *report)
{
    if (report)
        *report = (vh_checkpoint_report){0};
    VH_REQUIRE(client && path && *path);
    vh_save_options given;
    VH_TRY(vh_options_read(options, &given, sizeof given));
    g_autofree char *target = vh_checkpoint_target(path);
    g_auto(saving) self = {
        .writer = {target, .prefers_foreign_header = true},
        .selection = vh_selection_of(given.scope, given.patterns, NULL, 0),
        .arena = vh_arena_new(),
        .manifest = vh_manifest_new(),
        .items = g_array_new(false, false, sizeof(vh_checkpoint_item)),
        .trained = g_array_new(false, false, sizeof(vh_checkpoint_item)),
        .slots = g_ptr_array_new_with_free_func((GDestroyNotify)vh_variable_free),
    };
    /* A scope's hidden variables have another prefix, so the one cut must take everything. */
    VH_TRY(vh_client_snapshot(client, "", VH_WITH_HIDDEN | VH_WITH_TABLES, &self.snapshot));
    VH_TRY(add_variables(&self));
    VH_TRY(describe_trained(&self, client));
    add_progress(&self);
    if (vh_format_of(target) == VH_BUNDLE)
        VH_TRY(complete_object_graph(&self));

    g_autofree char *manifest = json_dumps(self.manifest, JSON_COMPACT | JSON_ENSURE_ASCII);
    self.writer.manifest = manifest;
    vh_write_options how = {sizeof how, given.shard_bytes, .meter = given.meter};
    uint64_t bytes = 0;
    VH_TRY(vh_writer_run(&self.writer, client, (vh_checkpoint_item *)self.items->data,
                         self.items->len, &how, &bytes));
    if (report)
        *report = (vh_checkpoint_report){g_steal_pointer(&target), self.variables, bytes};
    return VH_OK;
}

void vh_checkpoint_report_clear(vh_checkpoint_report *report)
{
    if (!report)
        return;
    g_free(report->path);
    g_strfreev(report->missing);
    g_strfreev(report->extra);
    *report = (vh_checkpoint_report){0};
}
