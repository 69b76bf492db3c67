#include "tests/support/files.h"
#include "common/order.h"

#include <unistd.h>

int enter_scratch(void **state)
{
    *state = make_scratch();
    return chdir(*state);
}

int leave_scratch(void **state)
{
    int result = chdir("/");
    remove_scratch(*state);
    return result;
}

void given_bytes(const char *path, const void *data, size_t size)
{
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(data, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
}

char *contents_of(const char *path, size_t *size)
{
    char *data = NULL;
    assert_true(g_file_get_contents(path, &data, size, NULL));
    return data;
}

char *listing_of(const char *folder)
{
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    for (const char *name; (name = g_dir_read_name(entries));)
        g_ptr_array_add(names, g_strdup(name));
    g_ptr_array_sort(names, vh_compare_texts_at);
    g_ptr_array_add(names, NULL);
    return g_strjoinv(" ", (char **)names->pdata);
}

vh_tensor *random_tensor(GRand *dice, vh_dtype dtype, const vh_shape *shape)
{
    vh_tensor *tensor = NULL;
    assert_ok(vh_tensor_new(dtype, shape, &tensor));
    if (dtype != VH_STRING) {
        uint8_t *bytes = vh_tensor_data(tensor);
        for (size_t i = 0, size = vh_tensor_bytes(tensor); i < size; i++)
            bytes[i] = g_rand_int(dice) % (dtype == VH_BOOL ? 2 : 256);
        return tensor;
    }
    static const char alphabet[] = "\0\xff\",;\t\r\n a1";
    for (int64_t i = 0; i < vh_tensor_count(tensor); i++) {
        char text[8];
        size_t size = g_rand_int(dice) % sizeof text;
        for (size_t k = 0; k < size; k++)
            text[k] = alphabet[g_rand_int_range(dice, k + 1 == size, sizeof alphabet - 1)];
        assert_ok(vh_tensor_set_string(tensor, i, text, size));
    }
    return tensor;
}

void run_command(const char *command)
{
    int ending;
    assert_true(g_spawn_command_line_sync(command, NULL, NULL, &ending, NULL));
    assert_int_equal(ending, 0);
}
