#include <inttypes.h>
#include <stdio.h>

#include "cli/commands.h"
#include "cli/select.h"
#include "varhold/table.h"

static bool in_full, all;

/* A variable, or a table with the shape and size that its rows have now. */
typedef struct {
    const vh_variable *variable;
    vh_shape shape;
    size_t bytes;
    uint64_t candidates;
} listed;

static listed describe(const vh_variable *variable, const vh_table_size *size)
{
    listed item = {variable, *vh_variable_shape(variable), vh_variable_bytes(variable)};
    if (vh_variable_table(variable)) {
        item.shape.dims[0] = (int64_t)size->rows;
        item.bytes = vh_shape_count(&item.shape) * vh_dtype_size(vh_variable_dtype(variable));
        item.candidates = size->candidates;
    }
    return item;
}

static const char *optimizer_of(const vh_variable *variable)
{
    vh_optimizer_kind kind = vh_variable_optimizer_kind(variable);
    return kind == VH_NO_OPTIMIZER ? NULL : vh_optimizer_name(kind);
}

static json_t *text_or_null(const char *text)
{
    return text ? cli_json_text(text) : json_null();
}

static json_t *definition_json(const vh_variable_def *def)
{
    return json_pack("{so so so so sb sb si si}", "variable_name", text_or_null(def->variable_name),
                     "initial_value_name", text_or_null(def->initial_value_name),
                     "initializer_name", text_or_null(def->initializer_name), "snapshot_name",
                     text_or_null(def->snapshot_name), "is_resource", def->is_resource, "trainable",
                     def->trainable, "synchronization", def->synchronization, "aggregation",
                     def->aggregation);
}

/* Printed piecemeal: building a tree for each of 100,000 variables would take most of the time. */
static void print_numbers(const char *key, const int64_t *values, int count)
{
    printf("\"%s\": [", key);
    for (int i = 0; i < count; i++)
        printf(i ? ", %" PRId64 : "%" PRId64, values[i]);
    fputs("], ", stdout);
}

static void print_slices_json(const vh_variable *variable, char *const *quoted_servers)
{
    const vh_shape *shape = vh_variable_shape(variable);
    fputs("\"slices\": [", stdout);
    for (int i = 0; i < vh_variable_slice_count(variable); i++) {
        vh_box box = vh_variable_slice_box(variable, i);
        int shard = vh_variable_slice_shard(variable, i);
        fputs(i ? ", {" : "{", stdout);
        print_numbers("offset", box.start, shape->rank);
        print_numbers("shape", box.size.dims, shape->rank);
        printf("\"shard\": %d, \"server\": %s}", shard, quoted_servers[shard]);
    }
    putchar(']');
}

static void print_variable_json(listed item, char *const *quoted_servers)
{
    const vh_variable *variable = item.variable;
    g_autofree char *name = cli_quote(vh_variable_name(variable));
    printf("{\"name\": %s, \"dtype\": \"%s\", ", name, vh_dtype_name(vh_variable_dtype(variable)));
    print_numbers("shape", item.shape.dims, item.shape.rank);
    printf("\"bytes\": %zu, ", item.bytes);
    if (vh_variable_table(variable)) {
        g_autofree char *settings = vh_table_settings_to_json(vh_variable_table(variable));
        printf("\"table\": %s, \"candidates\": %" PRIu64, settings, item.candidates);
    } else {
        print_slices_json(variable, quoted_servers);
    }
    if (optimizer_of(variable)) {
        printf(", \"optimizer\": \"%s\", \"slots\": [", optimizer_of(variable));
        for (int i = 0; vh_variable_slot_name(variable, i); i++)
            printf(i ? ", \"%s\"" : "\"%s\"", vh_variable_slot_name(variable, i));
        putchar(']');
    }
    if (vh_variable_definition(variable)) {
        json_auto_t *definition = definition_json(vh_variable_definition(variable));
        fputs(", \"definition\": ", stdout);
        json_dumpf(definition, stdout, 0);
    }
    putchar('}');
}

static void print_json(const vh_client *client, const GPtrArray *variables,
                       const vh_table_size *sizes)
{
    g_auto(GStrv) servers = g_new0(char *, vh_client_shard_count(client) + 1);
    for (int i = 0; i < vh_client_shard_count(client); i++)
        servers[i] = cli_quote(vh_client_shard_address(client, i));
    fputs("{\"variables\": [", stdout);
    for (size_t i = 0; i < variables->len; i++) {
        fputs(i ? ", " : "", stdout);
        print_variable_json(describe(variables->pdata[i], &sizes[i]), servers);
    }
    puts("]}");
}

static char *shards_text(const vh_variable *variable)
{
    enum {
        SHOWN = 8
    };
    if (vh_variable_table(variable))
        return g_strdup("all (table)");
    GString *text = g_string_new(NULL);
    int count = vh_variable_slice_count(variable);
    for (int i = 0; i < MIN(count, SHOWN); i++)
        g_string_append_printf(text, i ? ",%d" : "%d", vh_variable_slice_shard(variable, i));
    if (count > SHOWN)
        g_string_append_printf(text, ",... (%d slices)", count);
    return g_string_free(text, FALSE);
}

static void print_table(const GPtrArray *variables, const vh_table_size *sizes)
{
    cli_table *table = cli_table_new("NAME,TYPE,SHAPE,>SIZE,SHARDS,OPTIMIZER");
    for (size_t i = 0; i < variables->len; i++) {
        const vh_variable *variable = variables->pdata[i];
        listed item = describe(variable, &sizes[i]);
        g_autofree char *size = cli_size_text(item.bytes);
        g_autofree char *shards = shards_text(variable);
        cli_table_add(table, "%s", vh_variable_name(variable));
        cli_table_add(table, "%s", vh_dtype_name(vh_variable_dtype(variable)));
        cli_table_add(table, "%s", vh_shape_format(&item.shape).text);
        cli_table_add(table, "%s", vh_variable_dtype(variable) == VH_STRING ? "-" : size);
        cli_table_add(table, "%s", shards);
        cli_table_add(table, "%s", optimizer_of(variable) ? optimizer_of(variable) : "");
    }
    cli_table_print(table);
}

static void print_slice(const vh_client *client, const vh_variable *variable, int slice)
{
    vh_box box = vh_variable_slice_box(variable, slice);
    int shard = vh_variable_slice_shard(variable, slice);
    g_autofree char *server = cli_printable(vh_client_shard_address(client, shard));
    fputs("  slice [", stdout);
    for (int i = 0; i < box.size.rank; i++)
        printf("%s%" PRId64 ":%" PRId64, i ? "," : "", box.start[i],
               box.start[i] + box.size.dims[i]);
    printf("] on shard %d (%s)\n", shard, server);
}

static void print_in_full(const vh_client *client, listed item)
{
    const vh_variable *variable = item.variable;
    g_autofree char *name = cli_printable(vh_variable_name(variable));
    printf("%s  %s %s\n", name, vh_dtype_name(vh_variable_dtype(variable)),
           vh_shape_format(&item.shape).text);
    if (vh_variable_table(variable)) {
        g_autofree char *settings = vh_table_settings_to_json(vh_variable_table(variable));
        printf("  table %s\n  candidates %" PRIu64 "\n", settings, item.candidates);
    }
    for (int i = 0; !vh_variable_table(variable) && i < vh_variable_slice_count(variable); i++)
        print_slice(client, variable, i);
    if (optimizer_of(variable))
        printf("  optimizer %s\n", optimizer_of(variable));
    for (int i = 0; vh_variable_slot_name(variable, i); i++)
        printf("  slot %s\n", vh_variable_slot_name(variable, i));
    if (vh_variable_definition(variable)) {
        fputs("  definition ", stdout);
        cli_print_json(definition_json(vh_variable_definition(variable)));
    }
}

static vh_status list(const cli_list *patterns)
{
    g_autoptr(vh_client) client = NULL;
    VH_TRY(cli_connect(0, &client));
    g_autoptr(GPtrArray) variables = NULL;
    VH_TRY(cli_select(client, patterns, all ? VH_WITH_HIDDEN : 0, true, &variables));
    g_autofree vh_table_size *sizes = g_new0(vh_table_size, variables->len);
    for (size_t i = 0; i < variables->len; i++) {
        if (vh_variable_table(variables->pdata[i]))
            VH_TRY(vh_table_count(variables->pdata[i], &sizes[i]));
    }
    if (cli.json)
        print_json(client, variables, sizes);
    else if (!in_full)
        print_table(variables, sizes);
    else
        for (size_t i = 0; i < variables->len; i++)
            print_in_full(client, describe(variables->pdata[i], &sizes[i]));
    return vh_client_close(g_steal_pointer(&client));
}

static const cli_option options[] = {
    {"long", CLI_FLAG, &in_full, NULL, "Show each slice, its server, slots and the VariableDef",
     'l'},
    {"all", CLI_FLAG, &all, NULL, "Show varhold's own records too", 'a'},
    {0},
};

const cli_command cli_ls = {
    .run = list,
    .usage = "[PATTERN...]",
    .max_arguments = -1,
    .details = "Patterns take *, ? and [...] as in a shell, and * also matches a slash.",
    .example = "varhold ls 'hidden/*' --cluster 127.0.0.1:7070",
    .shared = CLI_STORE,
    .options = {options},
};
