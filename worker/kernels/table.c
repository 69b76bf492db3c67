/* The op table: the rows that VH_OPS() left in the library, and those of plugins. */
#include <dlfcn.h>

#include "worker/kernels/node.h"
#include "worker/kernels/op.h"

/* The linker defines these around the section. */
extern const vh_op_family *const __start_op_rows[] __attribute__((weak, visibility("hidden")));
extern const vh_op_family *const __stop_op_rows[] __attribute__((weak, visibility("hidden")));

struct vh_op_table {
    GHashTable *ops;      /* By name. */
    GHashTable *families; /* Titles, by op, for the built-in ones. */
    GPtrArray *libraries;
};

static void close_library(void *library)
{
    dlclose(library);
}

vh_op_table *vh_op_table_new(void)
{
    vh_op_table *table = g_new(vh_op_table, 1);
    *table = (vh_op_table){g_hash_table_new(g_str_hash, g_str_equal), g_hash_table_new(NULL, NULL),
                           g_ptr_array_new_with_free_func(close_library)};
    for (const vh_op_family *const *family = __start_op_rows; family != __stop_op_rows; family++) {
        for (size_t i = 0; i < (*family)->op_count; i++) {
            vh_op *op = (vh_op *)&(*family)->ops[i];
            if (!g_hash_table_insert(table->ops, (char *)op->name, op))
                g_error("op %s has two rows", op->name);
            g_hash_table_insert(table->families, op, (char *)(*family)->title);
        }
    }
    return table;
}

void vh_op_table_free(vh_op_table *table)
{
    if (!table)
        return;
    g_hash_table_unref(table->ops);
    g_hash_table_unref(table->families);
    g_ptr_array_unref(table->libraries);
    g_free(table);
}

void vh_op_table_add(vh_op_table *table, const vh_op *op)
{
    g_hash_table_insert(table->ops, (char *)op->name, (vh_op *)op);
}

static vh_status check_plugin(const vh_op_table *table, const vh_plugin *plugin)
{
    VH_CHECK(plugin, "it has no VH_PLUGIN(ops), so it is not a kernel plugin");
    if (plugin->abi != VH_KERNEL_ABI)
        return vh_fail(VH_UNSUPPORTED, "it was built for kernel ABI %d; rebuild it for ABI %d",
                       plugin->abi, VH_KERNEL_ABI);
    g_autoptr(vh_arena) arena = vh_arena_new();
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < plugin->op_count; i++) {
        const vh_op *op = &plugin->ops[i];
        VH_CHECK(op->name && *op->name && op->compute, "op %zu lacks a name or `compute`", i);
        VH_CHECK(!vh_op_table_find(table, op->name) && g_hash_table_add(names, (char *)op->name),
                 "there is already an op called %s", op->name);
        vh_signature signature;
        VH_TRY(vh_signature_parse(arena, op, &signature));
    }
    return VH_OK;
}

vh_status vh_op_table_load_plugin(vh_op_table *table, const char *path)
{
    VH_REQUIRE(table && path);
    /* Given a bare name, the loader would search the system's folders and not this one. */
    g_autofree char *file = g_canonicalize_filename(path, NULL);
    if (!g_file_test(file, G_FILE_TEST_EXISTS))
        return vh_fail(VH_NOT_FOUND, "plugin '%s' does not exist", path);
    /* Never unmapped: a tensor that outlives the table may have its `release` in the plugin. */
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    VH_CHECK(library, "cannot load plugin '%s': %s", path, dlerror());
    if (g_ptr_array_find(table->libraries, library, NULL)) {
        dlclose(library);
        return VH_OK;
    }
    const vh_plugin *plugin = dlsym(library, "vh_plugin_info");
    vh_status status = vh_context(check_plugin(table, plugin), "plugin '%s'", path);
    if (status != VH_OK) {
        dlclose(library);
        return status;
    }
    g_ptr_array_add(table->libraries, library);
    for (size_t i = 0; i < plugin->op_count; i++)
        vh_op_table_add(table, &plugin->ops[i]);
    return VH_OK;
}

const vh_op *vh_op_table_find(const vh_op_table *table, const char *name)
{
    return g_hash_table_lookup(table->ops, name);
}

const char *vh_op_table_family(const vh_op_table *table, const vh_op *op)
{
    return g_hash_table_lookup(table->families, op);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(const vh_op *const *)a)->name, (*(const vh_op *const *)b)->name);
}

const vh_op **vh_op_table_list(const vh_op_table *table)
{
    const vh_op **ops = g_new0(const vh_op *, g_hash_table_size(table->ops) + 1);
    size_t count = 0;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, table->ops);
    for (void *op; g_hash_table_iter_next(&iterator, NULL, &op);)
        ops[count++] = op;
    qsort(ops, count, sizeof *ops, compare_names);
    return ops;
}
