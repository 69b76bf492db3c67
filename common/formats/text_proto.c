#include "common/formats/text_proto.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common/formats/text_tokens.h"
#include "common/tensorflow_types.h"
#include "proto/tf_model.pb-c.h"

#define MAX_DEPTH 100

typedef struct {
    vh_tokens tokens;
    vh_arena *arena;
    GString *string; /* The last one read. */
    int depth;
} parser;

/* The value of one field, as protobuf-c lays it out. */
typedef union {
    int32_t int32;
    int64_t int64;
    float float32;
    double float64;
    protobuf_c_boolean boolean;
    char *string;
    ProtobufCBinaryData bytes;
    ProtobufCMessage *message;
} field_value;

static vh_status read_fields(parser *p, ProtobufCMessage *message, int closer);

static size_t value_size(ProtobufCType type)
{
    switch (type) {
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SINT64:
    case PROTOBUF_C_TYPE_SFIXED64:
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64:
    case PROTOBUF_C_TYPE_DOUBLE:
        return sizeof(int64_t);
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_MESSAGE:
        return sizeof(void *);
    case PROTOBUF_C_TYPE_BYTES:
        return sizeof(ProtobufCBinaryData);
    default:
        return sizeof(int32_t);
    }
}

static bool parse_integer(const char *text, ProtobufCType type, field_value *out)
{
    bool is_unsigned = type == PROTOBUF_C_TYPE_UINT32 || type == PROTOBUF_C_TYPE_FIXED32 ||
                       type == PROTOBUF_C_TYPE_UINT64 || type == PROTOBUF_C_TYPE_FIXED64;
    char *end;
    errno = 0;
    int64_t value =
        is_unsigned ? (int64_t)g_ascii_strtoull(text, &end, 0) : g_ascii_strtoll(text, &end, 0);
    if (*end || errno || (is_unsigned && *text == '-'))
        return false;
    if (value_size(type) == sizeof value) {
        out->int64 = value;
        return true;
    }
    out->int32 = (int32_t)value;
    return is_unsigned ? value == (uint32_t)value : value == out->int32;
}

static bool parse_float(const char *text, ProtobufCType type, field_value *out)
{
    char *end;
    double value = g_ascii_strtod(text, &end);
    if (type == PROTOBUF_C_TYPE_FLOAT)
        out->float32 = (float)value;
    else
        out->float64 = value;
    return end != text && (!*end || g_ascii_strcasecmp(end, "f") == 0);
}

static bool parse_boolean(const char *text, field_value *out)
{
    out->boolean = g_strv_contains((const char *[]){"true", "True", "t", "1", NULL}, text);
    return out->boolean ||
           g_strv_contains((const char *[]){"false", "False", "f", "0", NULL}, text);
}

static bool parse_enum(const char *text, const ProtobufCEnumDescriptor *type, field_value *out)
{
    const ProtobufCEnumValue *named = protobuf_c_enum_descriptor_get_value_by_name(type, text);
    if (named)
        out->int32 = named->value;
    return named || parse_integer(text, PROTOBUF_C_TYPE_INT32, out);
}

static bool parse_element_type(const char *text, field_value *out)
{
    bool is_reference = g_str_has_suffix(text, "_REF");
    g_autofree char *base = g_strndup(text, strlen(text) - (is_reference ? strlen("_REF") : 0));
    if (!parse_enum(base, &vh__tf__data_type__descriptor, out))
        return false;
    out->int32 += is_reference ? VH_REFERENCE_TYPE_OFFSET : 0;
    return true;
}

static bool parse_word(const char *text, const ProtobufCFieldDescriptor *field, field_value *out)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_FLOAT:
    case PROTOBUF_C_TYPE_DOUBLE:
        return parse_float(text, field->type, out);
    case PROTOBUF_C_TYPE_BOOL:
        return parse_boolean(text, out);
    case PROTOBUF_C_TYPE_ENUM:
        return parse_enum(text, field->descriptor, out);
    default:
        if (field->type == PROTOBUF_C_TYPE_INT32 && g_str_has_prefix(text, "DT_"))
            return parse_element_type(text, out);
        return parse_integer(text, field->type, out);
    }
}

static vh_status read_message(parser *p, const ProtobufCMessageDescriptor *type,
                              ProtobufCMessage **out)
{
    int closer = vh_tokens_accept(&p->tokens, '<') ? '>' : '}';
    if (closer == '}' && !vh_tokens_accept(&p->tokens, '{'))
        return vh_tokens_expected(&p->tokens, "'{'");
    if (++p->depth > MAX_DEPTH)
        return vh_fail(VH_LIMIT, "it nests too deeply, past %d levels", MAX_DEPTH);
    *out = vh_proto_new(p->arena, type);
    VH_TRY(read_fields(p, *out, closer));
    p->depth--;
    p->tokens.at++;
    return VH_OK;
}

static vh_status read_value(parser *p, const ProtobufCFieldDescriptor *field, field_value *out)
{
    if (field->type == PROTOBUF_C_TYPE_MESSAGE)
        return read_message(p, field->descriptor, &out->message);

    if (field->type == PROTOBUF_C_TYPE_STRING || field->type == PROTOBUF_C_TYPE_BYTES) {
        VH_TRY(vh_tokens_string(&p->tokens, p->string));
        void *copy = vh_arena_copy(p->arena, p->string->str, p->string->len + 1);
        if (field->type == PROTOBUF_C_TYPE_STRING)
            out->string = copy;
        else
            out->bytes = (ProtobufCBinaryData){p->string->len, copy};
        return VH_OK;
    }

    vh_word word;
    VH_TRY(vh_tokens_word(&p->tokens, "a value", &word));
    if (!parse_word(word.text, field, out))
        return vh_fail(VH_CORRUPT, "'%s' is no value for the field '%s'", word.text, field->name);
    return VH_OK;
}

static vh_status skip_value(parser *p)
{
    int next = vh_tokens_peek(&p->tokens);
    ProtobufCMessage *message;
    vh_word word;
    if (next == '{' || next == '<')
        return read_message(p, &vh__tf__opaque__descriptor, &message);
    if (next == '"' || next == '\'')
        return vh_tokens_string(&p->tokens, p->string);
    return vh_tokens_word(&p->tokens, "a value", &word);
}

/* The array's capacity is its length, rounded up to a power of two. */
static void append(vh_arena *arena, char **array, size_t *length, const void *item, size_t size)
{
    if ((*length & (*length - 1)) == 0) {
        char *grown = vh_arena_alloc(arena, MAX(2 * *length, 1) * size);
        if (*length)
            memcpy(grown, *array, *length * size);
        *array = grown;
    }
    memcpy(*array + (*length)++ * size, item, size);
}

/* Skips the value if `field` is NULL. */
static vh_status read_into(parser *p, ProtobufCMessage *message,
                           const ProtobufCFieldDescriptor *field)
{
    if (!field)
        return skip_value(p);
    field_value value = {0};
    VH_TRY(read_value(p, field, &value));

    void *place = (char *)message + field->offset;
    void *quantifier = (char *)message + field->quantifier_offset;
    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        append(p->arena, place, quantifier, &value, value_size(field->type));
        return VH_OK;
    }
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) {
        uint32_t *choice = quantifier;
        if (*choice)
            return vh_fail(VH_CORRUPT, "the field '%s' excludes an earlier one", field->name);
        *choice = field->id;
    }
    memcpy(place, &value, value_size(field->type));
    return VH_OK;
}

/* One value, or several in brackets. */
static vh_status read_values(parser *p, ProtobufCMessage *message,
                             const ProtobufCFieldDescriptor *field)
{
    vh_tokens_accept(&p->tokens, ':');
    bool takes_list = !field || field->label == PROTOBUF_C_LABEL_REPEATED;
    if (!takes_list || !vh_tokens_accept(&p->tokens, '['))
        return read_into(p, message, field);
    if (vh_tokens_accept(&p->tokens, ']'))
        return VH_OK;
    do {
        VH_TRY(read_into(p, message, field));
    } while (vh_tokens_accept(&p->tokens, ','));
    return vh_tokens_accept(&p->tokens, ']') ? VH_OK : vh_tokens_expected(&p->tokens, "']'");
}

/* "[TYPE_URL] {...}" spells out an Any. Of those, only TensorFlow's assets matter here. */
static vh_status read_spelled_out(parser *p, ProtobufCMessage *message)
{
    vh_word url;
    VH_TRY(vh_tokens_word(&p->tokens, "the name of a type", &url));
    if (!vh_tokens_accept(&p->tokens, ']'))
        return vh_tokens_expected(&p->tokens, "']'");
    if (message->descriptor != &vh__tf__any__descriptor ||
        !g_str_has_suffix(url.text, ".AssetFileDef"))
        return read_values(p, message, NULL);

    ProtobufCMessage *asset = NULL;
    vh_tokens_accept(&p->tokens, ':');
    VH_TRY(read_message(p, &vh__tf__asset_file_def__descriptor, &asset));
    Vh__Tf__Any *any = (Vh__Tf__Any *)message;
    any->type_url = vh_arena_strdup(p->arena, url.text);
    any->value = vh_proto_pack(p->arena, asset);
    return VH_OK;
}

/* `seen` has a bit for each of the message's first 64 fields. */
static vh_status read_field(parser *p, ProtobufCMessage *message, uint64_t *seen)
{
    if (vh_tokens_accept(&p->tokens, '['))
        return read_spelled_out(p, message);

    vh_word name;
    VH_TRY(
        vh_tokens_word(&p->tokens, p->depth ? "a field's name or '}'" : "a field's name", &name));
    const ProtobufCMessageDescriptor *type = message->descriptor;
    if (type->n_fields == 0)
        return read_values(p, message, NULL);

    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(type, name.text);
    if (!field && vh_tokens_peek(&p->tokens) == EOF)
        return vh_tokens_expected(&p->tokens, "a field and its value");
    if (!field)
        return vh_fail(VH_CORRUPT, "a %s has no field '%s'", type->short_name, name.text);
    uint64_t bit = field - type->fields < 64 ? UINT64_C(1) << (field - type->fields) : 0;
    if (field->label != PROTOBUF_C_LABEL_REPEATED && (*seen & bit))
        return vh_fail(VH_CORRUPT, "the field '%s' is given twice", name.text);
    *seen |= bit;
    return read_values(p, message, field);
}

static vh_status read_fields(parser *p, ProtobufCMessage *message, int closer)
{
    uint64_t seen = 0;
    while (vh_tokens_peek(&p->tokens) != closer) {
        VH_TRY(read_field(p, message, &seen));
        if (!vh_tokens_accept(&p->tokens, ','))
            vh_tokens_accept(&p->tokens, ';');
    }
    return VH_OK;
}

vh_status vh_text_proto_parse(vh_arena *arena, const ProtobufCMessageDescriptor *type,
                              const char *text, size_t size, void *out)
{
    g_autoptr(GString) string = g_string_new(NULL);
    parser p = {vh_tokens_over(size ? text : "", size), arena, string};
    ProtobufCMessage *message = vh_proto_new(arena, type);
    vh_status status = read_fields(&p, message, EOF);
    if (status != VH_OK)
        message = NULL;
    memcpy(out, &message, sizeof message);
    return vh_context(status, "line %zu", vh_tokens_line(&p.tokens));
}
