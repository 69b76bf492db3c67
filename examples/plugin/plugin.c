/* An example plugin with two ops: one that computes, and one that reads every kind of attribute. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <varhold/kernel.h>

/* Scale: y = factor * x. */

static vh_status create_scale(const vh_node *node, void **state)
{
    float *factor = *state = malloc(sizeof *factor);
    if (!factor)
        return vh_fail(VH_NO_MEMORY, "there is no memory for the kernel");
    return vh_attr_float32(node, "factor", factor);
}

static vh_status scale(vh_call *call, void *state)
{
    const vh_tensor *input = vh_call_input(call, 0);
    vh_tensor *output;
    float *x, *y, factor = *(float *)state;
    VH_TRY(vh_call_reuse_output(call, 0, vh_tensor_shape(input), &output));
    VH_TRY(vh_tensor_float32(input, &x));
    VH_TRY(vh_tensor_float32(output, &y));
    for (int64_t i = vh_tensor_count(input); i-- > 0;)
        y[i] = factor * x[i];
    return VH_OK;
}

/* DescribeAttributes: a string with a line "NAME: VALUE..." for each attribute of the node. */

enum {
    MAX_VALUES = 8
};

/* For the kind K, describes the attributes "K_value" and "K_list", where the node has them. */
#define DESCRIBER(kind, T, ...)                                                             \
    static void print_##kind(FILE *text, const char *name, T *values, size_t count)         \
    {                                                                                       \
        fprintf(text, "%s:", name);                                                         \
        for (size_t i = 0; i < count; i++) {                                                \
            T value = values[i];                                                            \
            fprintf(text, " " __VA_ARGS__);                                                 \
        }                                                                                   \
        fputc('\n', text);                                                                  \
    }                                                                                       \
    static vh_status describe_##kind(const vh_node *node, FILE *text)                       \
    {                                                                                       \
        T values[MAX_VALUES];                                                               \
        size_t count;                                                                       \
        if (vh_attr_exists(node, #kind "_value")) {                                         \
            VH_TRY(vh_attr_##kind(node, #kind "_value", values));                           \
            print_##kind(text, #kind "_value", values, 1);                                  \
        }                                                                                   \
        if (vh_attr_exists(node, #kind "_list")) {                                          \
            VH_TRY(vh_attr_##kind##_list(node, #kind "_list", MAX_VALUES, values, &count)); \
            print_##kind(text, #kind "_list", values, count);                               \
        }                                                                                   \
        return VH_OK;                                                                       \
    }

DESCRIBER(type, vh_dtype, "%s", vh_dtype_name(value))
DESCRIBER(int32, int32_t, "%" PRId32, value)
DESCRIBER(int64, int64_t, "%" PRId64, value)
DESCRIBER(float32, float, "%g", value)
DESCRIBER(boolean, bool, "%s", value ? "true" : "false")
DESCRIBER(string, vh_string, "%.*s", (int)value.size, value.data)
DESCRIBER(shape, vh_shape, "%s", value.rank < 0 ? "?" : vh_shape_format(&value).text)
DESCRIBER(tensor, const vh_tensor *, "%s%s", vh_dtype_name(vh_tensor_dtype(value)),
          vh_shape_format(vh_tensor_shape(value)).text)
DESCRIBER(function, const char *, "%s", value)

static vh_status describe(const vh_node *node, FILE *text)
{
#define DESCRIBE(kind, T) VH_TRY(describe_##kind(node, text));
    VH_ATTR_KINDS(DESCRIBE)
    int64_t strings, bytes;
    if (vh_attr_exists(node, "string_list")) {
        VH_TRY(vh_attr_size(node, "string_list", &strings, &bytes));
        fprintf(text, "string_list has %" PRId64 " bytes in %" PRId64 " strings\n", bytes, strings);
    }
    return VH_OK;
}

/* Attributes can be read only here, so the state is the finished output. */
static vh_status create_description(const vh_node *node, void **state)
{
    char *data;
    size_t size;
    FILE *text = open_memstream(&data, &size);
    if (!text)
        return vh_fail(VH_NO_MEMORY, "there is no memory for the description");
    vh_status status = describe(node, text);
    fclose(text);
    vh_tensor *description = NULL;
    if (status == VH_OK)
        status = vh_tensor_from(VH_STRING, VH_SCALAR, &(vh_string){data, size}, &description);
    free(data);
    *state = description;
    return status;
}

static vh_status give_description(vh_call *call, void *state)
{
    vh_call_set_output(call, 0, state);
    return VH_OK;
}

static void destroy_description(void *state)
{
    vh_tensor_free(state);
}

static const vh_op ops[] = {
    {"Scale", "x:float32 -> y:float32", "factor:float=2", scale, create_scale, free},
    {"DescribeAttributes", "-> description:string",
     "type_value:type, type_list:list(type), "
     "int32_value:int, int32_list:list(int), "
     "int64_value:int, int64_list:list(int), "
     "float32_value:float, float32_list:list(float), "
     "boolean_value:bool, boolean_list:list(bool), "
     "string_value:string, string_list:list(string), "
     "shape_value:shape, shape_list:list(shape), "
     "tensor_value:tensor, tensor_list:list(tensor), "
     "function_value:func, function_list:list(func)",
     give_description, create_description, destroy_description},
};
VH_PLUGIN(ops);
