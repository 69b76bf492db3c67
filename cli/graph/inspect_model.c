#include "cli/graph/inspect_model.h"

#include <stdio.h>

#include "varhold/model.h"

bool cli_is_model(const char *path)
{
    g_autofree char *binary = g_build_filename(path, "saved_model.pb", NULL);
    g_autofree char *text = g_build_filename(path, "saved_model.pbtxt", NULL);
    return g_str_has_suffix(path, ".meta") || g_str_has_suffix(path, ".pb") ||
           g_str_has_suffix(path, ".pbtxt") || g_file_test(binary, G_FILE_TEST_EXISTS) ||
           g_file_test(text, G_FILE_TEST_EXISTS);
}

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

/* Strings as they are, and sizes with "?" for an unknown one. */
static char *join(const json_t *list, const char *separator)
{
    GString *joined = g_string_new("");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        g_string_append(joined, i ? separator : "");
        if (json_integer_value(item) < 0 || json_is_string(item))
            g_string_append(joined, json_is_string(item) ? json_string_value(item) : "?");
        else
            g_string_append_printf(joined, "%" JSON_INTEGER_FORMAT, json_integer_value(item));
    }
    return g_string_free(joined, false);
}

static void add_tensor(cli_table *table, const json_t *tensor)
{
    const json_t *shape = json_object_get(tensor, "shape");
    g_autofree char *dims = join(shape, ",");
    cli_table_add(table, "%s", text_at(tensor, "name"));
    cli_table_add(table, "%s", text_at(tensor, "dtype"));
    if (json_is_null(shape))
        cli_table_add(table, "any");
    else
        cli_table_add(table, "[%s]", dims);
}

static void print_line(const char *label, const char *text)
{
    g_autofree char *printable = cli_printable(text);
    printf("%s%s\n", label, printable);
}

static void print_signature(const json_t *signature)
{
    static const char *const sides[][2] = {{"inputs", "in"}, {"outputs", "out"}};
    print_line("\nsignature ", text_at(signature, "name"));
    cli_table *table = cli_table_new("SIDE,KEY,DTYPE,SHAPE,TENSOR");
    for (size_t side = 0; side < G_N_ELEMENTS(sides); side++) {
        const json_t *ports = json_object_get(signature, sides[side][0]);
        for (size_t i = 0; i < json_array_size(ports); i++) {
            cli_table_add(table, "%s", sides[side][1]);
            add_tensor(table, json_array_get(ports, i));
            cli_table_add(table, "%s", text_at(json_array_get(ports, i), "tensor"));
        }
    }
    cli_table_print(table);
    if (text_at(signature, "problem"))
        print_line("cannot run: ", text_at(signature, "problem"));
}

static void print_placeholders(const json_t *placeholders)
{
    cli_table *table = cli_table_new("PLACEHOLDER,DTYPE,SHAPE");
    for (size_t i = 0; i < json_array_size(placeholders); i++)
        add_tensor(table, json_array_get(placeholders, i));
    printf("%s", json_array_size(placeholders) ? "\n" : "");
    cli_table_print(table);
}

static void print_variables(const json_t *variables)
{
    cli_table *table = cli_table_new("VARIABLE,DTYPE,SHAPE,>PARTS,ALIASES");
    for (size_t i = 0; i < json_array_size(variables); i++) {
        const json_t *variable = json_array_get(variables, i);
        g_autofree char *aliases = join(json_object_get(variable, "aliases"), ", ");
        add_tensor(table, variable);
        cli_table_add(table, "%" JSON_INTEGER_FORMAT,
                      json_integer_value(json_object_get(variable, "partitions")));
        cli_table_add(table, "%s", aliases);
    }
    printf("%s", json_array_size(variables) ? "\n" : "");
    cli_table_print(table);
}

void cli_print_model(const json_t *model)
{
    const json_t *signatures = json_object_get(model, "signatures");
    printf("%s with %" JSON_INTEGER_FORMAT " nodes", text_at(model, "format"),
           json_integer_value(json_object_get(model, "nodes")));
    print_line(" in ", text_at(model, "file"));

    for (size_t i = 0; i < json_array_size(signatures); i++)
        print_signature(json_array_get(signatures, i));
    if (json_array_size(signatures) == 0)
        print_placeholders(json_object_get(model, "placeholders"));
    print_variables(json_object_get(model, "variables"));
    g_autofree char *lacking = join(json_object_get(model, "unsupported_ops"), ", ");
    print_line("\nunsupported ops, which matter only to a run that needs them: ",
               *lacking ? lacking : "none");
}

vh_status cli_describe_model(const char *path, const char *const *plugins, const char *tags,
                             json_t **out)
{
    vh_session_options options = {sizeof options, .plugins = plugins, .tags = tags};
    char *json;
    VH_TRY(vh_model_describe(path, &options, &json));
    *out = json_loads(json, 0, NULL);
    free(json);
    return VH_OK;
}
