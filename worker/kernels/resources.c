#include "worker/kernels/resources.h"

#include "common/tensor.h"

struct vh_resources {
    GMutex lock;
    GHashTable *handles; /* By GBytes. */
};

vh_resources *vh_resources_new(void)
{
    vh_resources *resources = g_new(vh_resources, 1);
    g_mutex_init(&resources->lock);
    resources->handles = g_hash_table_new_full(
        g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, (GDestroyNotify)vh_tensor_free);
    return resources;
}

void vh_resources_free(vh_resources *resources)
{
    if (!resources)
        return;
    g_hash_table_unref(resources->handles);
    g_mutex_clear(&resources->lock);
    g_free(resources);
}

vh_tensor *vh_resources_add(vh_resources *resources, vh_string name, const vh_tensor *handle)
{
    g_autoptr(GBytes) key = g_bytes_new(name.data, name.size);
    g_mutex_lock(&resources->lock);
    if (handle && !g_hash_table_contains(resources->handles, key))
        g_hash_table_insert(resources->handles, g_bytes_ref(key), vh_tensor_ref(handle));
    vh_tensor *found = vh_tensor_ref(g_hash_table_lookup(resources->handles, key));
    g_mutex_unlock(&resources->lock);
    return found;
}

vh_tensor *vh_resources_find(vh_resources *resources, vh_string name)
{
    return vh_resources_add(resources, name, NULL);
}

void vh_resources_remove(vh_resources *resources, vh_string name)
{
    g_autoptr(GBytes) key = g_bytes_new(name.data, name.size);
    g_mutex_lock(&resources->lock);
    g_hash_table_remove(resources->handles, key);
    g_mutex_unlock(&resources->lock);
}
