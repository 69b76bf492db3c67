/* What a MetaGraphDef says about using its graph: signatures, assets and init ops. */
#include <stdlib.h>
#include <string.h>

#include "common/order.h"
#include "worker/graph/loading.h"

#define INIT_SIGNATURE "__saved_model_init_op"

const Vh__Tf__Collection *vh_model_collection(const vh_model *model, const char *key,
                                              Vh__Tf__Collection__KindCase kind)
{
    for (size_t i = model->meta->n_collection_def; i-- > 0;) {
        const Vh__Tf__CollectionEntry *entry = model->meta->collection_def[i];
        if (strcmp(entry->key, key) == 0)
            return entry->value && entry->value->kind_case == kind ? entry->value : NULL;
    }
    return NULL;
}

static vh_status add_port(const vh_model *model, vh_model_port port, GArray *ports)
{
    VH_TRY(vh_ir_find_output(model->graph, port.tensor, &port.output));
    g_array_append_val(ports, port);
    return VH_OK;
}

static vh_status add_sparse_ports(const vh_model *model, const vh_model_port *whole,
                                  const Vh__Tf__SparseInfo *sparse, GArray *ports)
{
    int64_t rank = whole->shape.rank;
    vh_model_port pieces[] = {
        {"indices", sparse->indices_tensor_name, .dtype = VH_INT64, .shape = {2, {-1, rank}}},
        {"values", sparse->values_tensor_name, .dtype = whole->dtype, .shape = {1, {-1}}},
        {"dense_shape", sparse->dense_shape_tensor_name, .dtype = VH_INT64, .shape = {1, {rank}}},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(pieces); i++) {
        pieces[i].key = vh_arena_printf(model->arena, "%s/%s", whole->key, pieces[i].key);
        VH_TRY(add_port(model, pieces[i], ports));
    }
    return VH_OK;
}

static vh_status add_ports(const vh_model *model, const char *key, const Vh__Tf__TensorInfo *info,
                           GArray *ports)
{
    if (!info || !info->encoding_case)
        return vh_fail(VH_INVALID_ARGUMENT, "'%s' names no tensor", key);
    vh_model_port port = {key, .dtype = vh_base_dtype(info->dtype)};
    VH_TRY(vh_partial_shape_from_proto(info->tensor_shape, &port.shape));
    if (info->encoding_case == VH__TF__TENSOR_INFO__ENCODING_NAME) {
        port.tensor = info->name;
        return add_port(model, port, ports);
    }
    if (info->encoding_case == VH__TF__TENSOR_INFO__ENCODING_COO_SPARSE)
        return add_sparse_ports(model, &port, info->coo_sparse, ports);
    for (size_t i = 0; i < info->composite_tensor->n_components; i++)
        VH_TRY(add_ports(model, vh_arena_printf(model->arena, "%s/%zu", key, i),
                         info->composite_tensor->components[i], ports));
    return VH_OK;
}

static vh_status read_ports(const vh_model *model, Vh__Tf__TensorInfoEntry *const *entries,
                            size_t entry_count, vh_model_port **out, int *count)
{
    g_autoptr(GArray) ports = g_array_new(false, false, sizeof(vh_model_port));
    for (size_t i = 0; i < entry_count; i++)
        VH_TRY(add_ports(model, entries[i]->key, entries[i]->value, ports));
    g_array_sort(ports, vh_compare_texts_at);
    *out = VH_KEEP_ARRAY(model, ports, count);
    return VH_OK;
}

static vh_status read_signature(const vh_model *model, const Vh__Tf__SignatureDef *def,
                                vh_model_signature *out)
{
    out->method = def->method_name;
    VH_TRY(read_ports(model, def->inputs, def->n_inputs, &out->inputs, &out->input_count));
    VH_TRY(read_ports(model, def->outputs, def->n_outputs, &out->outputs, &out->output_count));
    for (size_t i = 0; i < def->n_defaults; i++) {
        vh_model_port *port = bsearch(&def->defaults[i]->key, out->inputs, out->input_count,
                                      sizeof *port, vh_compare_texts_at);
        if (port)
            port->default_value = def->defaults[i]->value;
    }
    return VH_OK;
}

/* The signature that names the init op is no signature to call, and goes into `inits`. */
static vh_status read_signatures(vh_model *model, GPtrArray *inits)
{
    g_autoptr(GArray) signatures = g_array_new(false, false, sizeof(vh_model_signature));
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = model->meta->n_signature_def; i-- > 0;) {
        const Vh__Tf__SignatureEntry *entry = model->meta->signature_def[i];
        if (!g_hash_table_add(seen, entry->key) || !entry->value)
            continue;
        vh_model_signature signature = {entry->key};
        VH_TRY(vh_context(read_signature(model, entry->value, &signature), "signature '%s'",
                          entry->key));
        if (strcmp(entry->key, INIT_SIGNATURE) != 0)
            g_array_append_val(signatures, signature);
        else if (signature.output_count)
            g_ptr_array_add(inits, (void *)signature.outputs[0].output.node);
    }
    g_array_sort(signatures, vh_compare_texts_at);
    model->signatures = VH_KEEP_ARRAY(model, signatures, &model->signature_count);
    return VH_OK;
}

/* Takes the first of the places where one version of TensorFlow or another keeps its init ops. */
static vh_status read_inits(vh_model *model, GPtrArray *inits)
{
    static const char *const keys[] = {"saved_model_main_op", "legacy_init_op",
                                       "table_initializer"};
    for (size_t i = 0; i < G_N_ELEMENTS(keys) && inits->len == 0; i++) {
        const Vh__Tf__Collection *collection =
            vh_model_collection(model, keys[i], VH__TF__COLLECTION__KIND_NODE_LIST);
        for (size_t j = 0; collection && j < collection->node_list->n_value; j++) {
            vh_ir_output init;
            VH_TRY(
                vh_context(vh_ir_find_output(model->graph, collection->node_list->value[j], &init),
                           "the collection '%s'", keys[i]));
            g_ptr_array_add(inits, (void *)init.node);
        }
    }
    model->inits = VH_KEEP_POINTERS(model, inits, &model->init_count);
    return VH_OK;
}

static vh_status add_asset(const vh_model *model, const Vh__Tf__AssetFileDef *def, GArray *assets)
{
    const Vh__Tf__TensorInfo *info = def->tensor_info;
    g_autofree char *steps = g_strconcat("/", def->filename, "/", NULL);
    if (!info || info->encoding_case != VH__TF__TENSOR_INFO__ENCODING_NAME || strstr(steps, "/../"))
        return vh_fail(VH_INVALID_ARGUMENT,
                       "the asset '%s' names no tensor, or is outside the model", def->filename);
    g_autofree char *folder = g_path_get_dirname(model->file);
    vh_model_asset asset = {
        .path = vh_arena_printf(model->arena, "%s/assets/%s", folder, def->filename)};
    VH_TRY(vh_context(vh_ir_find_output(model->graph, info->name, &asset.output), "asset '%s'",
                      def->filename));
    g_array_append_val(assets, asset);
    return VH_OK;
}

static vh_status read_assets(vh_model *model)
{
    g_autoptr(GArray) assets = g_array_new(false, false, sizeof(vh_model_asset));
    for (size_t i = 0; i < model->meta->n_asset_file_def; i++)
        VH_TRY(add_asset(model, model->meta->asset_file_def[i], assets));

    const Vh__Tf__Collection *older =
        assets->len
            ? NULL
            : vh_model_collection(model, "saved_model_assets", VH__TF__COLLECTION__KIND_ANY_LIST);
    for (size_t i = 0; older && i < older->any_list->n_value; i++) {
        ProtobufCBinaryData bytes = older->any_list->value[i]->value;
        Vh__Tf__AssetFileDef *def;
        VH_TRY(vh_proto_parse(model->arena, &vh__tf__asset_file_def__descriptor, bytes.data,
                              bytes.len, &def));
        VH_TRY(add_asset(model, def, assets));
    }
    model->assets = VH_KEEP_ARRAY(model, assets, &model->asset_count);
    return VH_OK;
}

vh_status vh_model_read_interface(vh_model *model)
{
    g_autoptr(GPtrArray) inits = g_ptr_array_new();
    VH_TRY(read_signatures(model, inits));
    VH_TRY(read_inits(model, inits));
    return model->format == VH_MODEL_SAVED_MODEL ? read_assets(model) : VH_OK;
}

vh_status vh_model_find_signature(const vh_model *model, const char *key,
                                  const vh_model_signature **out)
{
    *out =
        bsearch(&key, model->signatures, model->signature_count, sizeof **out, vh_compare_texts_at);
    if (*out)
        return VH_OK;
    g_autoptr(GString) keys = g_string_new(model->signature_count ? "" : "none");
    for (int i = 0; i < model->signature_count; i++)
        g_string_append_printf(keys, "%s%s", i ? ", " : "", model->signatures[i].key);
    return vh_fail(VH_NOT_FOUND, "the model has no signature '%s'; it has %s", key, keys->str);
}
