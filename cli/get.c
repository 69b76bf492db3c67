#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "varhold/file.h"

static const char *output;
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

static vh_status read_value(const char *name, vh_tensor **out)
{
    g_autoptr(vh_client) client = NULL;
    VH_TRY(cli_connect(0, &client));
    g_autoptr(vh_variable) variable = NULL;
    VH_TRY(find(client, name, &variable));
    VH_TRY(vh_variable_read(variable, out));
    return vh_client_close(g_steal_pointer(&client));
}

static vh_status get(const cli_list *arguments)
{
    g_autoptr(vh_tensor) value = NULL;
    VH_TRY(read_value(arguments->items[0], &value));
    if (output) {
        VH_TRY(vh_file_save(output, value));
        if (cli.json)
            cli_print_json(json_pack("{so ss so}", "file", cli_json_text(output), "dtype",
                                     vh_dtype_name(vh_tensor_dtype(value)), "shape",
                                     cli_json_shape(vh_tensor_shape(value))));
        return VH_OK;
    }
    g_autofree char *text = NULL;
    VH_TRY(cli.json ? vh_tensor_to_json(value, &text) : vh_tensor_format(value, whole, &text));
    puts(text);
    return VH_OK;
}

static const cli_option options[] = {
    {"output", CLI_TEXT, &output, "FILE", "Write a .npy, .csv, .json or .idx file", 'o'},
    {"whole", CLI_FLAG, &whole, NULL, "Print every element of a large variable"},
    {0},
};

const cli_command cli_get = {
    .run = get,
    .usage = "NAME",
    .min_arguments = 1,
    .max_arguments = 1,
    .details = "Prints as NumPy does. NAME may also be an optimizer's slot, as in w/exp_avg.",
    .example = "varhold get hidden/kernel -o kernel.npy --cluster 127.0.0.1:7070",
    .shared = CLI_STORE,
    .options = {options},
};
