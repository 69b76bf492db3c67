#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/table.h"
#include "varhold/file.h"

static const char *output, *ids_text;
static bool whole;

/* A variable, or else a slot named "VARIABLE/SLOT". */
static vh_status find(vh_client *client, const char *name, vh_variable **out)
{
    vh_status status = vh_client_find(client, name, out);
    const char *slash = strrchr(name, '/');
    if (status != VH_NOT_FOUND || !slash)
        return status;
    g_autofree char *first_error = g_strdup(vh_last_error());
    g_autofree char *owner_name = g_strndup(name, slash - name);
    g_autoptr(vh_variable) owner = NULL;
    if (vh_client_find(client, owner_name, &owner) == VH_OK &&
        vh_variable_slot(owner, slash + 1, out) == VH_OK)
        return VH_OK;
    return vh_fail(VH_NOT_FOUND, "%s", first_error);
}

static vh_status read_value(vh_client *client, const vh_variable *variable, vh_tensor **out)
{
    if (!ids_text)
        return vh_variable_read(variable, out);
    g_autofree char *list =
        *ids_text == '[' ? g_strdup(ids_text) : g_strdup_printf("[%s]", ids_text);
    g_autoptr(vh_tensor) ids = NULL;
    VH_TRY(vh_context(vh_tensor_parse(list, VH_INT64, &ids), "--ids"));
    vh_read read = {variable, .ids = ids, .read_only = true};
    VH_TRY(vh_client_read(client, &read, 1, 0));
    *out = read.value;
    return VH_OK;
}

static void report_saved(vh_dtype dtype, const vh_shape *shape)
{
    if (cli.json)
        cli_print_json(json_pack("{so ss so}", "file", cli_json_text(output), "dtype",
                                 vh_dtype_name(dtype), "shape", cli_json_shape(shape)));
}

static vh_status get_table(const vh_variable *table)
{
    if (!output)
        return cli_print_rows(table, whole);
    uint64_t rows = 0;
    VH_TRY(cli_export_rows(table, output, &rows));
    report_saved(vh_variable_dtype(table),
                 VH_SHAPE((int64_t)rows, vh_variable_shape(table)->dims[1]));
    return VH_OK;
}

static vh_status get(const cli_list *arguments)
{
    g_autoptr(vh_client) client = NULL;
    g_autoptr(vh_variable) variable = NULL;
    g_autoptr(vh_tensor) value = NULL;
    VH_TRY(cli_connect(0, &client));
    VH_TRY(find(client, arguments->items[0], &variable));
    bool streams = vh_variable_table(variable) && !ids_text;
    VH_TRY(streams ? get_table(variable) : read_value(client, variable, &value));
    VH_TRY(vh_client_close(g_steal_pointer(&client)));
    if (streams)
        return VH_OK;
    if (output) {
        VH_TRY(vh_file_save(output, value));
        report_saved(vh_tensor_dtype(value), vh_tensor_shape(value));
        return VH_OK;
    }
    g_autofree char *text = NULL;
    VH_TRY(cli.json ? vh_tensor_to_json(value, &text) : vh_tensor_format(value, whole, &text));
    puts(text);
    return VH_OK;
}

static const cli_option options[] = {
    {"output", CLI_TEXT, &output, "FILE", "Write a .npy, .csv, .json or .idx file", 'o'},
    {"whole", CLI_FLAG, &whole, NULL, "Print every element of a large variable or table"},
    {"ids", CLI_TEXT, &ids_text, "ID,...", "Only these rows; a table admits none for it"},
    {0},
};

const cli_command cli_get = {
    .run = get,
    .usage = "NAME",
    .min_arguments = 1,
    .max_arguments = 1,
    .details = "Prints as NumPy does. NAME may also be an optimizer's slot, as in w/exp_avg. "
               "A table is written as ids and values, to .npz, .safetensors or a bundle's prefix.",
    .example = "varhold get hidden/kernel -o kernel.npy --cluster 127.0.0.1:7070",
    .shared = CLI_STORE,
    .options = {options},
};
