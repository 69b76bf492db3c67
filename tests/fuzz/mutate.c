#include "tests/fuzz/mutate.h"

#include <string.h>

#include "tests/fuzz/pieces.h"

#define GROWTH_BYTES 64

typedef struct {
    GRand *dice;
    vh_arena *arena;
    byte_mutator *mutate;
    size_t fields_seen;
    ProtobufCMessage *message; /* The field picked so far, and its message. */
    const ProtobufCFieldDescriptor *field;
} mutation;

static size_t roll(mutation *m, size_t sides)
{
    return g_rand_int(m->dice) % sides;
}

static void mutate_bytes(mutation *m, const uint8_t **data, size_t *size)
{
    uint8_t *copy = vh_arena_alloc(m->arena, *size + GROWTH_BYTES + 1);
    if (*size > 0)
        memcpy(copy, *data, *size);
    *size = m->mutate(copy, *size, *size + GROWTH_BYTES);
    copy[*size] = 0;
    *data = copy;
}

static size_t element_size(ProtobufCType type)
{
    switch (type) {
    case PROTOBUF_C_TYPE_BYTES:
        return sizeof(ProtobufCBinaryData);
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_MESSAGE:
        return sizeof(void *);
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SINT64:
    case PROTOBUF_C_TYPE_SFIXED64:
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64:
    case PROTOBUF_C_TYPE_DOUBLE:
        return sizeof(uint64_t);
    default:
        return sizeof(uint32_t);
    }
}

static void mutate_number(mutation *m, void *at, size_t size)
{
    uint64_t old = 0, power = (uint64_t)1 << roll(m, 8 * size);
    memcpy(&old, at, size);
    uint64_t choices[] = {0, roll(m, 4), roll(m, 100), old + 1, old - 1, power, power - 1, -power};
    if (roll(m, 4) == 0)
        m->mutate(at, size, size); /* It knows the numbers that were compared with this one. */
    else
        memcpy(at, &choices[roll(m, G_N_ELEMENTS(choices))], size);
}

static void mutate_element(mutation *m, void *at)
{
    const ProtobufCFieldDescriptor *field = m->field;
    if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
        *(void **)at = vh_proto_new(m->arena, field->descriptor);
    } else if (field->type == PROTOBUF_C_TYPE_STRING) {
        const char **text = at;
        mutate_bytes(m, (const uint8_t **)text, &(size_t){*text ? strlen(*text) : 0});
    } else if (field->type == PROTOBUF_C_TYPE_BYTES) {
        ProtobufCBinaryData *bytes = at;
        mutate_bytes(m, (const uint8_t **)&bytes->data, &bytes->len);
    } else if (field->type == PROTOBUF_C_TYPE_ENUM) {
        const ProtobufCEnumDescriptor *values = field->descriptor;
        *(int *)at = values->values[roll(m, values->n_values)].value;
    } else {
        mutate_number(m, at, element_size(field->type));
    }
}

/* Repeats, drops, overwrites or changes one element. */
static void mutate_list(mutation *m, char **list, size_t *count)
{
    size_t size = element_size(m->field->type);
    char *items = vh_arena_alloc(m->arena, (*count + 1) * size);
    if (*count > 0)
        memcpy(items, *list, *count * size);
    *list = items;
    size_t action = *count ? roll(m, 5) : SIZE_MAX;
    *count = MAX(*count, 1);
    char *item = items + roll(m, *count) * size;
    if (action == 0)
        memcpy(items + (*count)++ * size, item, size);
    else if (action == 1)
        memmove(item, item + size, items + --*count * size - item);
    else if (action == 2)
        memmove(item, items + roll(m, *count) * size, size);
    else
        mutate_element(m, item);
}

static void mutate_field(mutation *m)
{
    const ProtobufCFieldDescriptor *field = m->field;
    void *member = (char *)m->message + field->offset;
    void *quantifier = (char *)m->message + field->quantifier_offset;
    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        mutate_list(m, member, quantifier);
        return;
    }
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF && *(uint32_t *)quantifier != field->id) {
        *(uint32_t *)quantifier = field->id;
        memset(member, 0, element_size(field->type));
    }
    if (field->type == PROTOBUF_C_TYPE_MESSAGE && *(void **)member)
        *(void **)member = NULL;
    else
        mutate_element(m, member);
}

/* Gives every field of the message, and of those in it, the same chance. */
static void pick_field(mutation *m, ProtobufCMessage *message)
{
    for (unsigned i = 0; message && i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        void *member = (char *)message + field->offset;
        void *quantifier = (char *)message + field->quantifier_offset;
        bool absent =
            field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF && *(uint32_t *)quantifier != field->id;
        if ((!absent || roll(m, 8) == 0) && roll(m, ++m->fields_seen) == 0) {
            m->message = message;
            m->field = field;
        }
        if (absent || field->type != PROTOBUF_C_TYPE_MESSAGE)
            continue;
        if (field->label != PROTOBUF_C_LABEL_REPEATED)
            pick_field(m, *(void **)member);
        else
            for (size_t j = 0; j < *(size_t *)quantifier; j++)
                pick_field(m, (*(void ***)member)[j]);
    }
}

static void mutate_piece(mutation *m, piece *chosen)
{
    const ProtobufCMessageDescriptor *type = piece_type(chosen->kind);
    ProtobufCMessage *message = NULL;
    if (type && roll(m, 10) > 0 &&
        vh_proto_parse(m->arena, type, chosen->data, chosen->size, &message) == VH_OK)
        pick_field(m, message);
    if (!m->field) {
        mutate_bytes(m, &chosen->data, &chosen->size);
        return;
    }
    mutate_field(m);
    ProtobufCBinaryData packed = vh_proto_pack(m->arena, message);
    chosen->data = packed.data;
    chosen->size = packed.len;
}

static void mutate_row(mutation *m, GArray *pieces)
{
    guint place = roll(m, pieces->len);
    piece *chosen = &g_array_index(pieces, piece, place);
    piece *other = &g_array_index(pieces, piece, roll(m, pieces->len));
    switch (roll(m, 20)) {
    case 0:
        g_array_remove_index(pieces, place);
        break;
    case 1:
        g_array_insert_vals(pieces, place, (piece[]){*other}, 1);
        break;
    case 2:
        g_array_insert_vals(pieces, place, &(piece){PIECE_CHOICE, roll(m, 256)}, 1);
        break;
    case 3:
        chosen->number = roll(m, 256);
        break;
    default:
        mutate_piece(m, chosen->size >= other->size || roll(m, 2) ? chosen : other);
    }
}

size_t mutate_pieces(uint8_t *data, size_t size, size_t most, unsigned seed, byte_mutator *mutate)
{
    g_autoptr(GRand) dice = g_rand_new_with_seed(seed);
    g_autoptr(vh_arena) arena = vh_arena_new();
    g_autoptr(GArray) pieces = g_array_new(false, false, sizeof(piece));
    piece_reader reader = {data, data + size};
    for (piece next; pieces_next(&reader, &next);)
        g_array_append_val(pieces, next);
    if (pieces->len == 0)
        return mutate(data, size, most);
    mutate_row(&(mutation){dice, arena, mutate}, pieces);

    g_autoptr(GByteArray) joined = g_byte_array_sized_new(size);
    for (guint i = 0; i < pieces->len; i++)
        seed_add(joined, g_array_index(pieces, piece, i));
    size = MIN(joined->len, most);
    memcpy(data, joined->data, size);
    return size;
}
