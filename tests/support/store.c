#include "tests/support/store.h"

#include "varhold/snapshot.h"

vh_tensor *filled_with(float value, const vh_shape *shape)
{
    vh_tensor *tensor;
    assert_ok(vh_tensor_new(VH_FLOAT32, shape, &tensor));
    float *values = vh_tensor_data(tensor);
    for (int64_t i = 0, count = vh_tensor_count(tensor); i < count; i++)
        values[i] = value;
    return tensor;
}

vh_variable *given_variable(vh_client *client, const char *name, int64_t length, int partitions)
{
    vh_variable *variable;
    vh_variable_spec spec = {name, VH_FLOAT32, {1, {length}}, {partitions}};
    assert_ok(vh_client_create(client, &spec, NULL, 0, &variable));
    return variable;
}

vh_variable *found(vh_client *client, const char *name)
{
    vh_variable *variable;
    assert_ok(vh_client_find(client, name, &variable));
    return variable;
}

vh_status add_to_all(const vh_variable *variable, float amount, unsigned flags)
{
    g_autoptr(vh_tensor) scalar = filled_with(amount, VH_SCALAR);
    return vh_variable_add(variable, scalar, flags);
}

vh_status assign_to_all(const vh_variable *variable, float value, unsigned flags)
{
    g_autoptr(vh_tensor) tensor = filled_with(value, vh_variable_shape(variable));
    return vh_variable_assign(variable, tensor, flags);
}

float uniform_value(const vh_tensor *tensor)
{
    float *values;
    assert_ok(vh_tensor_float32(tensor, &values));
    assert_memory_equal(values, values + 1, vh_tensor_bytes(tensor) - sizeof *values);
    return values[0];
}

float value_of(const vh_variable *variable)
{
    g_autoptr(vh_tensor) value = NULL;
    assert_ok(vh_variable_read(variable, &value));
    return uniform_value(value);
}

void given_layers(vh_client *client, int count)
{
    for (int i = 0; i < count; i++) {
        g_autofree char *name = g_strdup_printf("layer%d", i);
        assert_ok(vh_client_create(client, &(vh_variable_spec){name, VH_FLOAT32, {1, {2}}}, NULL,
                                   VH_NO_WAIT, NULL));
    }
    assert_ok(vh_client_flush(client));
}

vh_status set_all_and_publish(vh_client *client, const vh_variable_list *list, float value)
{
    g_autoptr(vh_tensor) scalar = filled_with(value, VH_SCALAR);
    g_autofree vh_update *updates = g_new(vh_update, list->count);
    for (size_t i = 0; i < list->count; i++)
        updates[i] = (vh_update){VH_ASSIGN, {list->items[i]}, scalar};
    VH_TRY(vh_client_update(client, updates, list->count, NULL, VH_NO_WAIT));
    return vh_client_publish(client, "weights", (const vh_variable *const *)list->items,
                             list->count, NULL);
}

vh_status value_of_all(const vh_variable_list *list, float *out)
{
    g_autofree vh_read *reads = g_new(vh_read, list->count);
    for (size_t i = 0; i < list->count; i++)
        reads[i] = (vh_read){list->items[i]};
    VH_TRY(vh_client_read(list->items[0]->client, reads, list->count, 0));
    for (size_t i = 0; i < list->count; i++) {
        g_autoptr(vh_tensor) value = reads[i].value;
        assert_true(i == 0 || uniform_value(value) == *out);
        *out = uniform_value(value);
    }
    return VH_OK;
}

vh_client *open_store(const char *dir)
{
    vh_client *client;
    assert_ok(vh_client_open(dir, NULL, &client));
    return client;
}
