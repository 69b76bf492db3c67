#include "cli/commands.h"
#include "cli/table.h"
#include "varhold/file.h"

static const char *dtype_name;
static int64_t partitions;
static uint64_t axis;
static bool replace, as_table;

static vh_status check_fit(const vh_variable *variable, const vh_tensor *value, const char *path)
{
    if (partitions && partitions != vh_variable_slice_count(variable))
        return vh_fail(VH_MISMATCH, "'%s' has %d slices; --replace would make it anew",
                       vh_variable_name(variable), vh_variable_slice_count(variable));
    if (vh_tensor_dtype(value) == vh_variable_dtype(variable) &&
        vh_shape_equal(vh_tensor_shape(value), vh_variable_shape(variable)))
        return VH_OK;
    return vh_fail(VH_MISMATCH,
                   "'%s' has dtype %s and shape %s, but '%s' holds %s %s; --replace would make it "
                   "anew",
                   vh_variable_name(variable), vh_dtype_name(vh_variable_dtype(variable)),
                   vh_shape_format(vh_variable_shape(variable)).text, path,
                   vh_dtype_name(vh_tensor_dtype(value)),
                   vh_shape_format(vh_tensor_shape(value)).text);
}

/* Text takes the type and shape of the variable that it is `meant_for`, which may be NULL. */
static vh_status load(const char *path, vh_dtype asked, const vh_variable *meant_for,
                      vh_tensor **out)
{
    vh_dtype dtype = asked || !meant_for ? asked : vh_variable_dtype(meant_for);
    VH_TRY(vh_file_load_as(path, dtype, meant_for ? vh_variable_shape(meant_for) : NULL, out));
    if (asked && vh_tensor_dtype(*out) != asked)
        return vh_fail(VH_INVALID_ARGUMENT, "'%s' holds %s, and --dtype does not convert it to %s",
                       path, vh_dtype_name(vh_tensor_dtype(*out)), vh_dtype_name(asked));
    return meant_for ? check_fit(meant_for, *out, path) : VH_OK;
}

static vh_status create(vh_client *client, const char *name, const vh_variable *replaced,
                        const vh_tensor *value)
{
    vh_variable_spec spec = {
        .name = name,
        .dtype = vh_tensor_dtype(value),
        .shape = *vh_tensor_shape(value),
        .layout = {.partitions = (int)MIN(partitions, INT_MAX), .axis = (int)MIN(axis, INT_MAX)},
    };
    g_autoptr(vh_transaction) transaction = NULL;
    g_autoptr(vh_variable) variable = NULL;
    VH_TRY(vh_transaction_begin(client, VH_SHARE, &transaction));
    VH_TRY(vh_transaction_create(transaction, &spec, replaced, &variable));
    VH_TRY(vh_transaction_write(transaction, variable, NULL, value));
    return vh_transaction_commit(transaction, 0);
}

static vh_status put_variable(vh_client *client, const char *name, const vh_variable *existing,
                              const char *path, vh_dtype *dtype, vh_shape *shape)
{
    bool creating = !existing || replace;
    g_autoptr(vh_tensor) value = NULL;
    VH_TRY(load(path, *dtype, creating ? NULL : existing, &value));
    if (cli_signal())
        return vh_fail(VH_CANCELLED, "interrupted");
    *dtype = vh_tensor_dtype(value);
    *shape = *vh_tensor_shape(value);
    return creating ? create(client, name, existing, value)
                    : vh_variable_assign(existing, value, VH_SHARE);
}

static vh_status put_table(vh_client *client, const char *name, const vh_variable *existing,
                           const char *path, vh_dtype *dtype, vh_shape *shape)
{
    bool keeps = existing && !replace;
    if (dtype_name || partitions || axis)
        return vh_fail(VH_INVALID_ARGUMENT, "a table takes no --dtype, --partitions or --axis");
    if (keeps && !vh_variable_table(existing))
        return vh_fail(VH_MISMATCH, "'%s' is no table; --replace would make it anew", name);
    return cli_import_rows(client, name, existing, keeps, path, dtype, shape);
}

static vh_status put(const cli_list *arguments)
{
    const char *name = arguments->items[0], *path = arguments->items[1];
    vh_dtype dtype = VH_NO_DTYPE;
    vh_shape shape = {0};
    if (dtype_name)
        VH_TRY(vh_dtype_parse(dtype_name, &dtype));
    g_autoptr(vh_client) client = NULL;
    VH_TRY(cli_connect(CLI_CREATE, &client));
    g_autoptr(vh_variable) existing = NULL;
    vh_status found = vh_client_find(client, name, &existing);
    if (found != VH_NOT_FOUND)
        VH_TRY(found);

    bool creating = !existing || replace;
    bool is_table = as_table || (!creating && vh_variable_table(existing));
    VH_TRY((is_table ? put_table : put_variable)(client, name, existing, path, &dtype, &shape));
    VH_TRY(vh_client_close(g_steal_pointer(&client)));
    if (cli.json)
        cli_print_json(json_pack("{so ss so sb}", "name", cli_json_text(name), "dtype",
                                 vh_dtype_name(dtype), "shape", cli_json_shape(&shape), "created",
                                 creating));
    return VH_OK;
}

static const cli_option options[] = {
    {"dtype", CLI_TEXT, &dtype_name, "TYPE", "The type of the values in a text file, as float32"},
    {"partitions", CLI_COUNT, &partitions, "N", "Cut a new variable into this many slices"},
    {"axis", CLI_NUMBER, &axis, "A", "Cut along this axis (default: 0)"},
    {"table", CLI_FLAG, &as_table, NULL, "Make a table, from a file with ids and values"},
    {"replace", CLI_FLAG, &replace, NULL,
     "Make the variable anew, with no optimizer, whatever its type and shape were"},
    {0},
};

const cli_command cli_put = {
    .run = put,
    .usage = "NAME FILE",
    .min_arguments = 2,
    .max_arguments = 2,
    .details =
        "FILE is .npy, CSV, JSON or IDX, gzipped or not, or a member such as data.npz:x. "
        "For a table it is .npz, .safetensors or a bundle, whose rows replace all of the table's.",
    .example = "varhold put weights weights.npy --data store",
    .shared = CLI_STORE,
    .options = {options},
};
