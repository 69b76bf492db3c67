#include "worker/kernels/container/table.h"

#include "worker/kernels/array/move.h"
#include "worker/kernels/array/shape.h"
#include "worker/kernels/container/handle.h"
#include "worker/kernels/text/strings.h"

/* One allocation, in which the bytes of the key and of any strings follow the value. */
typedef struct entry {
    vh_string key;
    alignas(16) char value[];
} entry;

struct vh_lookup {
    vh_lookup_type type;
    GMutex lock;
    GHashTable *entries; /* NULL until it is filled. */
};

static GHashTable *new_entries(void)
{
    return g_hash_table_new_full(vh_string_key_hash, vh_string_key_equal, g_free, NULL);
}

static void destroy_table(void *object)
{
    vh_lookup *table = object;
    g_clear_pointer(&table->entries, g_hash_table_unref);
    g_mutex_clear(&table->lock);
    g_free(table);
}

const vh_object_type vh_lookup_object = {"lookup table", destroy_table};

vh_tensor *vh_lookup_new(const vh_lookup_type *type)
{
    vh_lookup *table = g_new(vh_lookup, 1);
    *table = (vh_lookup){*type, .entries = type->is_mutable ? new_entries() : NULL};
    g_mutex_init(&table->lock);
    return vh_tensor_new_object(VH_RESOURCE, &vh_lookup_object, table);
}

const vh_lookup_type *vh_lookup_type_of(const vh_lookup *table)
{
    return &table->type;
}

int64_t vh_lookup_size(vh_lookup *table)
{
    VH_HOLD(&table->lock);
    return table->entries ? g_hash_table_size(table->entries) : 0;
}

static vh_string key_at(const vh_tensor *keys, int64_t i)
{
    return vh_tensor_dtype(keys) == VH_STRING
               ? vh_strings(keys)[i]
               : (vh_string){vh_element_at(keys, i), vh_element_size(keys)};
}

static size_t value_bytes(const vh_lookup_type *type)
{
    return vh_shape_count(&type->value_shape) * vh_dtype_size(type->value);
}

static int64_t strings_in_value(const vh_lookup_type *type)
{
    return type->value == VH_STRING ? vh_shape_count(&type->value_shape) : 0;
}

static char *keep_bytes(char *next, vh_string *text)
{
    if (text->size > 0)
        text->data = memcpy(next, text->data, text->size);
    return next + text->size;
}

static vh_status add_entry(GHashTable *entries, const vh_lookup_type *type, vh_string key,
                           const void *value)
{
    size_t size = sizeof(entry) + value_bytes(type) + key.size;
    for (int64_t i = 0; i < strings_in_value(type); i++)
        size += ((const vh_string *)value)[i].size;
    entry *added = g_try_malloc(size);
    if (!added)
        return vh_fail(VH_NO_MEMORY, "there is no memory for the table");
    added->key = key;
    char *next = keep_bytes(mempcpy(added->value, value, value_bytes(type)), &added->key);
    for (int64_t i = 0; i < strings_in_value(type); i++)
        next = keep_bytes(next, (vh_string *)added->value + i);
    g_hash_table_add(entries, added);
    return VH_OK;
}

static bool has_value(const entry *found, const vh_lookup_type *type, const void *value)
{
    for (int64_t i = 0; i < strings_in_value(type); i++) {
        if (!vh_string_equal(((const vh_string *)found->value)[i], ((const vh_string *)value)[i]))
            return false;
    }
    return type->value == VH_STRING || memcmp(found->value, value, value_bytes(type)) == 0;
}

static vh_status check_dtypes(const vh_lookup_type *type, const vh_tensor *keys,
                              const vh_tensor *values)
{
    vh_dtype key = vh_tensor_dtype(keys), value = values ? vh_tensor_dtype(values) : type->value;
    VH_CHECK(key == type->key && value == type->value, "the table maps %s to %s, not %s to %s",
             vh_dtype_name(type->key), vh_dtype_name(type->value), vh_dtype_name(key),
             vh_dtype_name(value));
    return VH_OK;
}

static vh_status check_pairs(const vh_lookup_type *type, const vh_tensor *keys,
                             const vh_tensor *values)
{
    VH_TRY(check_dtypes(type, keys, values));
    VH_CHECK(!values || vh_shape_has_ends(vh_tensor_shape(values), vh_tensor_shape(keys),
                                          vh_rank(keys), &type->value_shape, 0),
             "values %s do not fit keys %s", VH_SHAPE_TEXT(values), VH_SHAPE_TEXT(keys));
    return VH_OK;
}

static bool same_entries(GHashTable *a, GHashTable *b, const vh_lookup_type *type)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, a);
    for (void *each; g_hash_table_iter_next(&iterator, &each, NULL);) {
        const entry *found = g_hash_table_lookup(b, each);
        if (!found || !has_value(found, type, ((entry *)each)->value))
            return false;
    }
    return g_hash_table_size(a) == g_hash_table_size(b);
}

vh_status vh_lookup_fill(vh_lookup *table, const vh_tensor *keys, const vh_tensor *values)
{
    const vh_lookup_type *type = &table->type;
    VH_TRY(check_pairs(type, keys, values));
    g_autoptr(GHashTable) entries = new_entries();
    for (int64_t i = 0; i < vh_tensor_count(keys); i++) {
        vh_string key = key_at(keys, i);
        const char *value = (const char *)vh_tensor_data(values) + i * value_bytes(type);
        const entry *found = type->is_mutable ? NULL : g_hash_table_lookup(entries, &key);
        VH_CHECK(!found || has_value(found, type, value),
                 "key number %" PRId64 " repeats an earlier one with another value", i + 1);
        VH_TRY(add_entry(entries, type, key, value));
    }
    VH_HOLD(&table->lock);
    VH_CHECK(type->is_mutable || !table->entries || same_entries(entries, table->entries, type),
             "the table was already initialized with other entries");
    g_clear_pointer(&table->entries, g_hash_table_unref);
    table->entries = g_steal_pointer(&entries);
    return VH_OK;
}

vh_status vh_lookup_update(vh_lookup *table, const vh_tensor *keys, const vh_tensor *values)
{
    const vh_lookup_type *type = &table->type;
    VH_CHECK(type->is_mutable, "the table is not mutable");
    VH_TRY(check_pairs(type, keys, values));
    VH_HOLD(&table->lock);
    for (int64_t i = 0; i < vh_tensor_count(keys); i++) {
        vh_string key = key_at(keys, i);
        if (values)
            VH_TRY(add_entry(table->entries, type, key,
                             (const char *)vh_tensor_data(values) + i * value_bytes(type)));
        else
            g_hash_table_remove(table->entries, &key);
    }
    return VH_OK;
}

vh_status vh_lookup_find(vh_lookup *table, const vh_tensor *keys, const vh_tensor *fallback,
                         vh_tensor **out)
{
    const vh_lookup_type *type = &table->type;
    vh_shape shape;
    VH_TRY(check_dtypes(type, keys, fallback));
    VH_TRY(vh_shape_splice(&type->value_shape, 0, 0, vh_tensor_shape(keys), &shape));
    bool for_each = vh_shape_equal(vh_tensor_shape(fallback), &shape);
    VH_CHECK(for_each || vh_shape_equal(vh_tensor_shape(fallback), &type->value_shape),
             "default_value has the shape %s, not %s", VH_SHAPE_TEXT(fallback),
             vh_shape_format(&type->value_shape).text);
    VH_HOLD(&table->lock);
    VH_CHECK(table->entries, "the table is not initialized");
    VH_TRY(vh_tensor_new(type->value, &shape, out));
    size_t size = value_bytes(type);
    char *to = vh_tensor_data(*out);
    const char *defaults = vh_tensor_data(fallback);
    for (int64_t i = 0; i < vh_tensor_count(keys); i++) {
        vh_string key = key_at(keys, i);
        const entry *found = g_hash_table_lookup(table->entries, &key);
        memcpy(to + i * size, found ? found->value : defaults + (for_each ? i * size : 0), size);
    }
    vh_tensor_own_strings(*out);
    return VH_OK;
}

vh_status vh_lookup_export(vh_lookup *table, vh_tensor **keys, vh_tensor **values)
{
    const vh_lookup_type *type = &table->type;
    VH_HOLD(&table->lock);
    VH_CHECK(table->entries, "the table is not initialized");
    vh_shape count = {1, {g_hash_table_size(table->entries)}}, shape;
    VH_TRY(vh_shape_splice(&type->value_shape, 0, 0, &count, &shape));
    VH_TRY(vh_tensor_new(type->key, &count, keys));
    VH_TRY(vh_tensor_new(type->value, &shape, values));
    char *next_key = vh_tensor_data(*keys), *next_value = vh_tensor_data(*values);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, table->entries);
    for (void *each; g_hash_table_iter_next(&iterator, &each, NULL);) {
        const entry *found = each;
        next_key =
            mempcpy(next_key, type->key == VH_STRING ? (const char *)&found->key : found->key.data,
                    vh_dtype_size(type->key));
        next_value = mempcpy(next_value, found->value, value_bytes(type));
    }
    vh_tensor_own_strings(*keys);
    vh_tensor_own_strings(*values);
    return VH_OK;
}
