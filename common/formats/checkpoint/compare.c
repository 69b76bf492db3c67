/* How a tensor differs between two checkpoints. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/box.h"
#include "common/formats/checkpoint/pieces.h"
#include "common/formats/checkpoint/rows.h"
#include "common/formats/element.h"
#include "common/order.h"

static void compare_numbers(vh_dtype dtype, const char *a, const char *b, vh_difference *out)
{
    vh_dtype part = vh_element_part_dtype(dtype);
    double distance = 0;
    for (size_t at = 0; at < vh_dtype_size(dtype); at += vh_dtype_size(part)) {
        double x = vh_element_to_double(part, a + at), y = vh_element_to_double(part, b + at);
        if (x != y && !(isnan(x) && isnan(y)))
            distance = hypot(distance, x - y);
    }
    out->count++;
    if (isnan(distance) || distance > out->largest)
        out->largest = distance;
}

static void compare_values(const vh_tensor *a, const vh_tensor *b, vh_difference *out)
{
    if (vh_tensor_equal(a, b))
        return;
    vh_dtype dtype = vh_tensor_dtype(a);
    size_t size = vh_dtype_size(dtype);
    for (size_t at = 0; at < vh_tensor_bytes(a); at += size) {
        const char *x = (char *)vh_tensor_data(a) + at, *y = (char *)vh_tensor_data(b) + at;
        if (dtype == VH_STRING) {
            const vh_string *s = (const vh_string *)x, *t = (const vh_string *)y;
            out->count += s->size != t->size || (s->size && memcmp(s->data, t->data, s->size) != 0);
        } else if (memcmp(x, y, size) != 0) {
            compare_numbers(dtype, x, y, out);
        }
    }
}

typedef struct {
    const vh_tensor *whole;
    vh_difference *difference;
} comparison;

static vh_status compare_piece(void *context, const int64_t *start, const vh_tensor *piece)
{
    comparison *with = context;
    vh_box box = vh_box_whole(vh_tensor_shape(piece));
    memcpy(box.start, start, box.size.rank * sizeof *start);
    g_autoptr(vh_tensor) other = NULL;
    VH_TRY(vh_tensor_slice(with->whole, &box, &other));
    compare_values(piece, other, with->difference);
    return VH_OK;
}

static bool is_read_by_rows(const vh_stored_entry *entry)
{
    const vh_checkpoint_entry *about = &entry->about;
    return entry->part_count == 1 && about->dtype != VH_STRING && about->shape.rank > 0 &&
           vh_shape_count(&about->shape) > 0;
}

static vh_status compare_by_rows(vh_checkpoint *a, vh_checkpoint *b,
                                 const vh_checkpoint_entry *about, vh_difference *out)
{
    g_autoptr(vh_row_reader) first = NULL;
    g_autoptr(vh_row_reader) second = NULL;
    VH_TRY(vh_row_reader_open(a, about->name, &first));
    VH_TRY(vh_row_reader_open(b, about->name, &second));
    int64_t rows = about->shape.dims[0];
    size_t row_bytes = vh_shape_count(&about->shape) / rows * vh_dtype_size(about->dtype);
    int64_t step = MAX((int64_t)(VH_PIECE_BYTES / row_bytes), 1);
    for (int64_t done = 0; done < rows; done += step) {
        g_autoptr(vh_tensor) x = NULL;
        g_autoptr(vh_tensor) y = NULL;
        VH_TRY(vh_row_reader_next(first, MIN(step, rows - done), &x));
        VH_TRY(vh_row_reader_next(second, MIN(step, rows - done), &y));
        compare_values(x, y, out);
    }
    return VH_OK;
}

typedef struct {
    int64_t id, place;
} placed_id;

static int compare_ids(const void *a, const void *b)
{
    int64_t x = ((const placed_id *)a)->id, y = ((const placed_id *)b)->id;
    return VH_ORDER(x, y);
}

static vh_status read_by_id(vh_checkpoint *checkpoint, const char *name, const vh_tensor *ids,
                            vh_tensor **out)
{
    g_autoptr(vh_tensor) rows = NULL;
    VH_TRY(vh_checkpoint_read(checkpoint, name, NULL, &rows));
    int64_t count = vh_tensor_count(ids);
    g_autoptr(vh_tensor) pairs = NULL;
    VH_TRY(vh_tensor_new(VH_INT64, VH_SHAPE(count, 2), &pairs));
    placed_id *order = vh_tensor_data(pairs);
    for (int64_t i = 0; i < count; i++)
        order[i] = (placed_id){((const int64_t *)vh_tensor_data(ids))[i], i};
    qsort(order, count, sizeof *order, compare_ids);
    VH_TRY(vh_tensor_new(vh_tensor_dtype(rows), vh_tensor_shape(rows), out));
    size_t size = vh_tensor_bytes(rows) / MAX(count, 1);
    for (int64_t i = 0; i < count; i++)
        memcpy((char *)vh_tensor_data(*out) + i * size,
               (const char *)vh_tensor_data(rows) + order[i].place * size, size);
    return VH_OK;
}

vh_status vh_checkpoint_compare(vh_checkpoint *a, vh_checkpoint *b, const char *name,
                                vh_difference *out)
{
    VH_REQUIRE(out);
    *out = (vh_difference){0};
    const vh_stored_entry *first = NULL, *second = NULL;
    VH_TRY(vh_checkpoint_find_readable(a, name, &first));
    VH_TRY(vh_checkpoint_find_readable(b, name, &second));
    const vh_checkpoint_entry *x = &first->about, *y = &second->about;
    if (x->dtype != y->dtype || !vh_shape_equal(&x->shape, &y->shape))
        return vh_fail(VH_MISMATCH, "%s %s against %s %s", vh_dtype_name(x->dtype),
                       vh_shape_format(&x->shape).text, vh_dtype_name(y->dtype),
                       vh_shape_format(&y->shape).text);
    g_autoptr(vh_tensor) ids = NULL;
    g_autoptr(vh_tensor) other_ids = NULL;
    VH_TRY(vh_checkpoint_read_ids(a, name, &ids));
    VH_TRY(vh_checkpoint_read_ids(b, name, &other_ids));
    if (ids && other_ids && !vh_tensor_equal(ids, other_ids)) {
        g_autoptr(vh_tensor) by_id = NULL;
        g_autoptr(vh_tensor) other_by_id = NULL;
        VH_TRY(read_by_id(a, name, ids, &by_id));
        VH_TRY(read_by_id(b, name, other_ids, &other_by_id));
        compare_values(by_id, other_by_id, out);
        return VH_OK;
    }
    if (is_read_by_rows(first) && is_read_by_rows(second))
        return compare_by_rows(a, b, x, out);
    /* The two may be sliced differently, so one is held whole. */
    g_autoptr(vh_tensor) whole = NULL;
    VH_TRY(vh_checkpoint_read(a, name, NULL, &whole));
    return vh_checkpoint_stream(b, name, compare_piece, &(comparison){whole, out});
}
