#include "tests/support/ops.h"

#include <math.h>

#include "common/tensor.h"
#include "worker/kernels/signature.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

static json_t *parse_json(const char *text)
{
    g_autofree char *quoted = g_strdelimit(g_strdup(text), "'", '"');
    json_error_t error;
    json_t *json = json_loads(quoted, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
    if (!json)
        fail_msg("%s in %s", error.text, text);
    return json;
}

static void flatten(json_t *json, json_t *flat)
{
    if (!json_is_array(json))
        json_array_append(flat, json);
    for (size_t i = 0; i < json_array_size(json); i++)
        flatten(json_array_get(json, i), flat);
}

/* The type of the numbers in a tensor, of which a complex element has two. */
static vh_dtype part_type(vh_dtype dtype)
{
    return dtype == VH_COMPLEX64 ? VH_FLOAT32 : dtype == VH_COMPLEX128 ? VH_FLOAT64 : dtype;
}

static size_t part_count(const vh_tensor *tensor)
{
    return vh_tensor_bytes(tensor) / vh_dtype_size(part_type(vh_tensor_dtype(tensor)));
}

static void set_part(vh_tensor *tensor, size_t i, const json_t *json)
{
    vh_dtype dtype = part_type(vh_tensor_dtype(tensor));
    void *data = vh_tensor_data(tensor);
    const char *text = json_string_value(json);
    double real = text ? g_ascii_strtod(text, NULL) : json_number_value(json);
    int64_t integer = json_is_true(json) ? 1 : json_integer_value(json);
    if (dtype == VH_STRING)
        assert_ok(vh_tensor_set_string(tensor, i, text, json_string_length(json)));
    else if (dtype == VH_FLOAT64)
        ((double *)data)[i] = real;
    else if (dtype == VH_FLOAT32)
        ((float *)data)[i] = (float)real;
    else if (dtype == VH_FLOAT16)
        ((uint16_t *)data)[i] = vh_float16_from_float((float)real);
    else if (dtype == VH_BFLOAT16)
        ((uint16_t *)data)[i] = vh_bfloat16_from_float((float)real);
    else
        memcpy((char *)data + i * vh_dtype_size(dtype), &integer, vh_dtype_size(dtype));
}

vh_tensor *parse_tensor(const char *text)
{
    size_t name_size = strcspn(text, "[ "), head_size = strcspn(text, " ");
    g_autofree char *name = g_strndup(text, name_size);
    vh_dtype dtype;
    assert_ok(vh_dtype_parse(name, &dtype));
    g_autoptr(json_t) values = parse_json(text + head_size);
    vh_shape shape = {0};
    if (name_size < head_size) {
        g_autofree char *dims_text = g_strndup(text + name_size, head_size - name_size);
        g_autoptr(json_t) dims = parse_json(dims_text);
        for (; (size_t)shape.rank < json_array_size(dims); shape.rank++)
            shape.dims[shape.rank] = json_integer_value(json_array_get(dims, shape.rank));
    } else {
        for (json_t *level = values; json_is_array(level); level = json_array_get(level, 0))
            shape.dims[shape.rank++] = (int64_t)json_array_size(level);
    }
    g_autoptr(json_t) flat = json_array();
    flatten(values, flat);
    vh_tensor *tensor;
    assert_ok(vh_tensor_new(dtype, &shape, &tensor));
    if (json_array_size(flat) != part_count(tensor))
        fail_msg("the values do not fill the shape in %s", text);
    for (size_t i = 0; i < json_array_size(flat); i++)
        set_part(tensor, i, json_array_get(flat, i));
    return tensor;
}

static double get_part(const vh_tensor *tensor, size_t i)
{
    vh_dtype dtype = part_type(vh_tensor_dtype(tensor));
    const void *data = vh_tensor_data(tensor);
    if (dtype == VH_FLOAT64)
        return ((const double *)data)[i];
    if (dtype == VH_FLOAT32)
        return ((const float *)data)[i];
    if (dtype == VH_FLOAT16)
        return vh_float16_to_float(((const uint16_t *)data)[i]);
    if (dtype == VH_BFLOAT16)
        return vh_bfloat16_to_float(((const uint16_t *)data)[i]);
    size_t size = vh_dtype_size(dtype), spare = 64 - 8 * size;
    uint64_t bits = 0;
    memcpy(&bits, (const char *)data + i * size, size);
    return vh_dtype_is(dtype, VH_KIND_SIGNED) ? (double)((int64_t)(bits << spare) >> spare)
                                              : (double)bits;
}

static bool is_near(const vh_tensor *got, const vh_tensor *want, double tolerance)
{
    vh_dtype dtype = vh_tensor_dtype(want);
    if (!vh_dtype_is(dtype, VH_KIND_FLOAT | VH_KIND_COMPLEX) || vh_tensor_dtype(got) != dtype ||
        !vh_shape_equal(vh_tensor_shape(got), vh_tensor_shape(want)))
        return vh_tensor_equal(got, want);
    for (size_t i = 0; i < part_count(want); i++) {
        double x = get_part(got, i), y = get_part(want, i);
        if (isfinite(y) ? !(fabs(x - y) <= tolerance * (1 + fabs(y)))
                        : x != y && !(isnan(x) && isnan(y)))
            return false;
    }
    return true;
}

void check_tensor(const vh_tensor *got, const char *want, double tolerance, const char *file,
                  int line)
{
    assert_non_null(got);
    g_autoptr(vh_tensor) wanted = parse_tensor(want);
    if (is_near(got, wanted, tolerance))
        return;
    print_error("want %s\n got %s%s", want, vh_dtype_name(vh_tensor_dtype(got)),
                vh_shape_format(vh_tensor_shape(got)).text);
    const vh_string *strings = vh_tensor_data(got);
    for (size_t i = 0; i < part_count(got); i++) {
        if (vh_tensor_dtype(got) == VH_STRING)
            print_error(" '%.*s'", (int)strings[i].size, strings[i].size ? strings[i].data : "");
        else
            print_error(" %.9g", get_part(got, i));
    }
    print_error("\n");
    _fail(file, line);
}

struct op_bench {
    vh_op_table *table;
    vh_resources *resources;
    vh_arena *arena;
    GPtrArray *kernels, *tensors;
};

op_bench *op_bench_new(void)
{
    op_bench *bench = g_new(op_bench, 1);
    *bench = (op_bench){vh_op_table_new(), vh_resources_new(), vh_arena_new(),
                        g_ptr_array_new_with_free_func((GDestroyNotify)vh_kernel_free),
                        g_ptr_array_new_with_free_func((GDestroyNotify)vh_tensor_free)};
    return bench;
}

void op_bench_free(op_bench *bench)
{
    g_ptr_array_unref(bench->tensors);
    g_ptr_array_unref(bench->kernels);
    vh_arena_free(bench->arena);
    vh_resources_free(bench->resources);
    vh_op_table_free(bench->table);
    g_free(bench);
}

vh_op_table *op_bench_table(op_bench *bench)
{
    return bench->table;
}

vh_tensor *bench_tensor(op_bench *bench, const char *text)
{
    vh_tensor *tensor = parse_tensor(text);
    g_ptr_array_add(bench->tensors, tensor);
    return tensor;
}

static size_t count_tensors(vh_tensor *const *tensors)
{
    size_t count = 0;
    while (tensors && tensors[count])
        count++;
    return count;
}

/* The attribute that says how many tensors an argument is, or NULL if it is always one. */
static const char *size_attribute(const vh_signature *signature, const vh_argument *argument)
{
    const vh_attribute *type = vh_signature_attribute(signature, argument->type);
    return type && type->is_list ? argument->type : argument->count;
}

/* -1 if the attributes do not say. */
static int64_t given_size(const vh_signature *signature, const vh_argument *argument, json_t *given)
{
    const char *name = size_attribute(signature, argument);
    json_t *value = name ? json_object_get(given, name) : NULL;
    if (!value)
        return name ? -1 : 1;
    return json_is_array(value) ? (int64_t)json_array_size(value) : json_integer_value(value);
}

/* Lists of unstated size get equal shares of the inputs that the other arguments leave. */
static int64_t unstated_size(const vh_signature *signature, json_t *given, int64_t inputs)
{
    int64_t lists = 0;
    for (size_t i = 0; i < signature->argument_count && !signature->arguments[i].is_output; i++) {
        int64_t size = given_size(signature, &signature->arguments[i], given);
        lists += size < 0;
        inputs -= MAX(size, 0);
    }
    return lists ? inputs / lists : 0;
}

static void infer_attributes(const vh_signature *signature, vh_tensor *const *inputs, json_t *given)
{
    int64_t count = (int64_t)count_tensors(inputs), next = 0;
    int64_t share = unstated_size(signature, given, count);
    for (size_t i = 0; i < signature->argument_count && !signature->arguments[i].is_output; i++) {
        const vh_argument *argument = &signature->arguments[i];
        int64_t size = given_size(signature, argument, given);
        size = size < 0 ? share : size;
        if (argument->count)
            json_object_set_new(given, argument->count, json_integer(size));
        g_autoptr(json_t) types = json_array();
        for (; size > 0 && next < count; size--)
            json_array_append_new(types,
                                  json_string(vh_dtype_name(vh_tensor_dtype(inputs[next++]))));
        const vh_attribute *type = vh_signature_attribute(signature, argument->type);
        if (type && !json_object_get(given, type->name))
            json_object_set(given, type->name, type->is_list ? types : json_array_get(types, 0));
    }
}

static Vh__Tf__Tensor *tensor_message(op_bench *bench, const json_t *json)
{
    const vh_tensor *tensor = bench_tensor(bench, json_string_value(json));
    const vh_shape *shape = vh_tensor_shape(tensor);
    assert_true(vh_tensor_dtype(tensor) != VH_STRING);
    g_autoptr(json_t) dims = json_array();
    for (int i = 0; i < shape->rank; i++)
        json_array_append_new(dims, json_integer(shape->dims[i]));
    Vh__Tf__AttrValue *value;
    assert_ok(vh_attribute_from_json(
        bench->arena, &(vh_attribute){"", VH__TF__ATTR_VALUE__VALUE_SHAPE}, dims, &value));
    Vh__Tf__Tensor *message = vh_proto_new(bench->arena, &vh__tf__tensor__descriptor);
    message->dtype = vh_tensor_dtype(tensor);
    message->tensor_shape = value->shape;
    message->tensor_content =
        (ProtobufCBinaryData){vh_tensor_bytes(tensor), vh_tensor_data(tensor)};
    return message;
}

static Vh__Tf__AttrValue *attribute_message(op_bench *bench, const vh_attribute *attribute,
                                            const json_t *json)
{
    Vh__Tf__AttrValue *value = vh_proto_new(bench->arena, &vh__tf__attr_value__descriptor);
    if (attribute->kind != VH__TF__ATTR_VALUE__VALUE_TENSOR) {
        assert_ok(vh_attribute_from_json(bench->arena, attribute, json, &value));
    } else if (attribute->is_list) {
        value->value_case = VH__TF__ATTR_VALUE__VALUE_LIST;
        Vh__Tf__AttrList *list = value->list =
            vh_proto_new(bench->arena, &vh__tf__attr_list__descriptor);
        list->tensor = vh_arena_alloc(bench->arena, json_array_size(json) * sizeof *list->tensor);
        for (; list->n_tensor < json_array_size(json); list->n_tensor++)
            list->tensor[list->n_tensor] =
                tensor_message(bench, json_array_get(json, list->n_tensor));
    } else {
        value->value_case = attribute->kind;
        value->tensor = tensor_message(bench, json);
    }
    return value;
}

vh_status bench_kernel(op_bench *bench, const char *name, const char *attributes,
                       vh_tensor *const *inputs, vh_kernel **out)
{
    const vh_op *op = vh_op_table_find(bench->table, name);
    if (!op)
        return vh_fail(VH_NOT_FOUND, "there is no op %s", name);
    vh_signature signature;
    assert_ok(vh_signature_parse(bench->arena, op, &signature));
    g_autofree char *object = g_strdup_printf("{%s}", attributes);
    g_autoptr(json_t) given = parse_json(object);
    infer_attributes(&signature, inputs, given);

    Vh__Tf__NodeDef def = VH__TF__NODE_DEF__INIT;
    def.name = def.op = (char *)name;
    def.attr = vh_arena_alloc(bench->arena, json_object_size(given) * sizeof *def.attr);
    for (void *item = json_object_iter(given); item; item = json_object_iter_next(given, item)) {
        const vh_attribute *attribute =
            vh_signature_attribute(&signature, json_object_iter_key(item));
        if (!attribute)
            return vh_fail(VH_NOT_FOUND, "%s declares no '%s'", name, json_object_iter_key(item));
        Vh__Tf__Attr *attr = def.attr[def.n_attr++] =
            vh_proto_new(bench->arena, &vh__tf__attr__descriptor);
        attr->key = (char *)attribute->name;
        attr->value = attribute_message(bench, attribute, json_object_iter_value(item));
    }
    VH_TRY(vh_kernel_new(op, &def, bench->resources, out));
    g_ptr_array_add(bench->kernels, *out);
    assert_int_equal(vh_kernel_input_count(*out), count_tensors(inputs));
    return VH_OK;
}

vh_status bench_try(op_bench *bench, const char *op, const char *attributes,
                    vh_tensor *const *inputs, vh_tensor ***outputs)
{
    vh_kernel *kernel = NULL;
    VH_TRY(bench_kernel(bench, op, attributes, inputs, &kernel));
    /* A second count keeps the kernel from writing over an input. */
    for (size_t i = 0; i < count_tensors(inputs); i++)
        g_ptr_array_add(bench->tensors, vh_tensor_ref(inputs[i]));
    *outputs =
        vh_arena_alloc(bench->arena, (vh_kernel_output_count(kernel) + 1) * sizeof **outputs);
    VH_TRY(vh_kernel_run(kernel, 0, inputs, *outputs));
    for (size_t i = 0; i < count_tensors(*outputs); i++)
        g_ptr_array_add(bench->tensors, (*outputs)[i]);
    return VH_OK;
}

vh_tensor **bench_run(op_bench *bench, const char *op, const char *attributes,
                      vh_tensor *const *inputs)
{
    vh_tensor **outputs = NULL;
    assert_ok(vh_context(bench_try(bench, op, attributes, inputs, &outputs), "%s", op));
    return outputs;
}

static vh_tensor **parse_all(op_bench *bench, const char *const *texts)
{
    size_t count = texts ? g_strv_length((char **)texts) : 0;
    vh_tensor **tensors = vh_arena_alloc(bench->arena, (count + 1) * sizeof *tensors);
    for (size_t i = 0; i < count; i++)
        tensors[i] = bench_tensor(bench, texts[i]);
    return tensors;
}

void check_op(const char *op, const char *attributes, const char *const *inputs,
              const char *const *outputs, double tolerance, const char *file, int line)
{
    g_autoptr(op_bench) bench = op_bench_new();
    vh_tensor **got = NULL;
    check_status(bench_try(bench, op, attributes, parse_all(bench, inputs), &got), VH_OK, "", file,
                 line);
    size_t count = outputs ? g_strv_length((char **)outputs) : 0;
    _assert_int_equal(count_tensors(got), count, file, line);
    for (size_t i = 0; got && i < count; i++)
        check_tensor(got[i], outputs[i], tolerance, file, line);
}

void check_op_fails(const char *op, const char *attributes, const char *const *inputs,
                    const char *text, const char *file, int line)
{
    g_autoptr(op_bench) bench = op_bench_new();
    vh_tensor **got;
    vh_status status = bench_try(bench, op, attributes, parse_all(bench, inputs), &got);
    check_status(status, status == VH_OK ? VH_INVALID_ARGUMENT : status, text, file, line);
}
