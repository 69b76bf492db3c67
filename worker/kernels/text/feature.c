#include "worker/kernels/text/feature.h"

#include "common/varint.h"

enum wire_type {
    VARINT = 0,
    FIXED64 = 1,
    BYTES = 2,
    FIXED32 = 5,
};

typedef struct field {
    uint64_t number;
    int type;
    vh_string value; /* As it lies, without the tag or a length. */
} field;

#define EXPECT_WELL_FORMED(condition) VH_CHECK(condition, "it is not a serialized Example")

/* Takes the first field off a message that is not empty. */
static vh_status take_field(vh_string *message, field *out)
{
    const uint8_t *next = (const uint8_t *)message->data, *end = next + message->size;
    uint64_t tag, size;
    EXPECT_WELL_FORMED(vh_read_varint(&next, end, &tag) && tag >> 3 != 0);
    *out = (field){tag >> 3, (int)(tag & 7)};
    const uint8_t *start = next;
    if (out->type == BYTES) {
        EXPECT_WELL_FORMED(vh_read_varint(&next, end, &size));
        start = next;
    } else if (out->type == VARINT) {
        EXPECT_WELL_FORMED(vh_read_varint(&next, end, &size));
        size = next - start;
    } else {
        EXPECT_WELL_FORMED(out->type == FIXED32 || out->type == FIXED64);
        size = out->type == FIXED32 ? 4 : 8;
    }
    EXPECT_WELL_FORMED(size <= (uint64_t)(end - start));
    out->value = (vh_string){(const char *)start, size};
    *message = (vh_string){(const char *)start + size, end - start - size};
    return VH_OK;
}

/* Steps to the next field number 1, where each of these messages has its contents. */
static vh_status take_first(vh_string *message, field *out)
{
    out->number = 0;
    while (message->size > 0 && out->number != 1)
        VH_TRY(take_field(message, out));
    return VH_OK;
}

static vh_status visit_entry(vh_string entry, vh_feature_fn *visit, void *context)
{
    vh_string parts[2] = {{0}};
    for (field part; entry.size > 0;) {
        VH_TRY(take_field(&entry, &part));
        EXPECT_WELL_FORMED(part.type == BYTES && part.number <= 2);
        parts[part.number - 1] = part.value;
    }
    visit(context, parts[0], parts[1]);
    return VH_OK;
}

vh_status vh_example_walk(vh_string example, vh_feature_fn *visit, void *context)
{
    for (field features, entry; example.size > 0;) {
        VH_TRY(take_first(&example, &features));
        while (features.number == 1 && features.type == BYTES && features.value.size > 0) {
            VH_TRY(take_field(&features.value, &entry));
            EXPECT_WELL_FORMED(entry.number == 1 && entry.type == BYTES);
            VH_TRY(visit_entry(entry.value, visit, context));
        }
    }
    return VH_OK;
}

/* One value of a list, or many that are packed. */
static vh_status read_values(const field *values, vh_dtype dtype, void *out, int64_t *count)
{
    vh_string bytes = values->value;
    if (dtype == VH_STRING) {
        EXPECT_WELL_FORMED(values->type == BYTES);
        if (out)
            ((vh_string *)out)[*count] = bytes;
        ++*count;
    } else if (dtype == VH_FLOAT32) {
        EXPECT_WELL_FORMED((values->type == BYTES || values->type == FIXED32) &&
                           bytes.size % 4 == 0);
        if (out)
            memcpy((float *)out + *count, bytes.data, bytes.size);
        *count += (int64_t)bytes.size / 4;
    } else {
        EXPECT_WELL_FORMED(values->type == BYTES || values->type == VARINT);
        const uint8_t *next = (const uint8_t *)bytes.data, *end = next + bytes.size;
        for (uint64_t value; next < end; ++*count) {
            EXPECT_WELL_FORMED(vh_read_varint(&next, end, &value));
            if (out)
                ((uint64_t *)out)[*count] = value;
        }
    }
    return VH_OK;
}

vh_status vh_feature_read(vh_string feature, vh_dtype dtype, void *out, int64_t *count)
{
    static const vh_dtype lists[] = {[1] = VH_STRING, [2] = VH_FLOAT32, [3] = VH_INT64};
    *count = feature.size > 0 ? 0 : -1;
    for (field list, values; feature.size > 0;) {
        VH_TRY(take_field(&feature, &list));
        EXPECT_WELL_FORMED(list.type == BYTES && list.number < G_N_ELEMENTS(lists));
        VH_CHECK(lists[list.number] == dtype, "it holds %s, not %s",
                 vh_dtype_name(lists[list.number]), vh_dtype_name(dtype));
        while (list.value.size > 0) {
            VH_TRY(take_first(&list.value, &values));
            if (values.number == 1)
                VH_TRY(read_values(&values, dtype, out, count));
        }
    }
    return VH_OK;
}
