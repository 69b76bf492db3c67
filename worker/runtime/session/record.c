#include "worker/runtime/session/record.h"

#include <string.h>

#define FORMAT 1

void vh_record_clear(vh_record *record)
{
    g_free(record->name);
    vh_variable_free(record->stored);
    json_decref(record->root);
}

static vh_status read_root(vh_record *record)
{
    vh_variable_state state;
    g_autoptr(vh_tensor) text = NULL;
    VH_TRY(vh_variable_stat(record->stored, &state));
    VH_TRY(vh_variable_read(record->stored, &text));
    record->version = state.version;
    record->root = json_loadb(vh_tensor_data(text), vh_tensor_bytes(text), 0, NULL);
    return VH_OK;
}

vh_status vh_record_read(vh_client *client, const char *scope, vh_record *record)
{
    g_autofree char *name = vh_scoped_name(scope, "model");
    *record = (vh_record){g_strconcat(VH_HIDDEN_PREFIX, name, NULL)};
    vh_status status = vh_client_find(client, record->name, &record->stored);
    if (status == VH_NOT_FOUND) {
        record->root =
            json_pack("{si s{} s{} s{}}", "format", FORMAT, "origins", "launches", "jobs");
    } else {
        VH_TRY(status);
        status = read_root(record);
        VH_TRY(status == VH_NOT_FOUND ? VH_ABORTED : status);
    }
    json_int_t format = json_integer_value(json_object_get(record->root, "format"));
    if (format > FORMAT)
        return vh_fail(VH_UNSUPPORTED, "'%s' has format %lld, which needs a newer varhold",
                       record->name, format);
    record->origins = json_object_get(record->root, "origins");
    record->launches = json_object_get(record->root, "launches");
    record->jobs = json_object_get(record->root, "jobs");
    if (!json_is_object(record->origins) || !json_is_object(record->launches) ||
        !json_is_object(record->jobs))
        return vh_fail(VH_CORRUPT, "'%s' is not a record of models; remove it", record->name);
    return VH_OK;
}

vh_status vh_record_commit(const vh_record *record, vh_transaction *transaction)
{
    size_t flags = JSON_COMPACT | JSON_SORT_KEYS, size = json_dumpb(record->root, NULL, 0, flags);
    g_autoptr(vh_tensor) text = NULL;
    VH_TRY(vh_tensor_new(VH_UINT8, VH_SHAPE(size), &text));
    json_dumpb(record->root, vh_tensor_data(text), size, flags);

    vh_variable_spec spec = {record->name, VH_UINT8, *vh_tensor_shape(text)};
    g_autoptr(vh_variable) created = NULL;
    vh_status status = VH_OK;
    if (record->stored)
        status = vh_transaction_expect(transaction, record->stored, record->version);
    if (status == VH_OK)
        status = vh_transaction_create(transaction, &spec, record->stored, &created);
    if (status == VH_OK)
        status = vh_transaction_write(transaction, created, NULL, text);
    if (status == VH_OK)
        status = vh_transaction_commit(transaction, 0);
    return status == VH_NOT_FOUND ? VH_ABORTED : status;
}

const char *vh_record_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}
