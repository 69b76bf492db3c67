#include "paramserver/group/combine.h"

#include <stdckdint.h>

#include "common/distinct.h"
#include "paramserver/rules/mean.h"
#include "varhold/rule.h"

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_mean, vh_mean_clear)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_buffer, vh_buffer_free)

static bool is_same_memory(const void *a, const void *b, size_t size)
{
    return size == 0 || memcmp(a, b, size) == 0;
}

static bool is_same_formula(const vh_wire_op *a, const vh_wire_op *b)
{
    return a->has_operand == b->has_operand && a->n_scalars == b->n_scalars &&
           a->n_others == b->n_others && a->value.len == b->value.len &&
           is_same_memory(a->others, b->others, a->n_others * sizeof *a->others) &&
           is_same_memory(a->value.data, b->value.data, a->value.len);
}

static size_t operand_bytes(const vh_term *term)
{
    return term->operand ? term->operand->bytes : 0;
}

/* Gives the bytes of one row or, for dense updates, of the whole operand. */
static vh_status check_terms(const vh_terms *terms, vh_dtype dtype, size_t *unit)
{
    *unit = 0;
    for (const vh_term *term = terms->items; term < terms->items + terms->count; term++) {
        if (!is_same_formula(term->op, terms->items->op))
            return vh_fail(VH_MISMATCH, "the workers of a round update it in different ways");
        if (*unit == 0 && (!term->op->by_rows || term->op->id_count > 0))
            *unit = operand_bytes(term) / (term->op->by_rows ? term->op->id_count : 1);
    }
    VH_REQUIRE(*unit % vh_dtype_size(dtype) == 0);
    for (const vh_term *term = terms->items; term < terms->items + terms->count; term++) {
        size_t bytes;
        VH_REQUIRE(!ckd_mul(&bytes, *unit, term->op->by_rows ? term->op->id_count : 1) &&
                   bytes == operand_bytes(term));
    }
    return VH_OK;
}

static vh_wire_op *add_op(vh_combined *out, const vh_wire_op *like, size_t bytes)
{
    vh_wire_op *op = vh_arena_copy(out->arena, like, sizeof *like);
    op->source = 0;
    op->bytes = bytes;
    VH_WIRE_APPEND(out->arena, out, ops, op);
    return op;
}

/* Rates and the like are the same for all, and then keep their bits. */
static void average_scalars(const vh_terms *terms, vh_arena *arena, vh_wire_op *op)
{
    op->scalars = vh_arena_copy(arena, op->scalars, op->n_scalars * sizeof *op->scalars);
    for (size_t i = 0; i < op->n_scalars; i++) {
        double sum = op->scalars[i];
        bool differ = false;
        for (size_t k = 1; k < terms->count; k++) {
            sum += terms->items[k].op->scalars[i];
            differ |= terms->items[k].op->scalars[i] != op->scalars[i];
        }
        if (differ)
            op->scalars[i] = sum / (double)terms->count;
    }
}

static vh_status add_ids(vh_combined *out, const int64_t *ids, size_t count)
{
    char *room;
    VH_TRY(vh_payload_reserve(&out->payload, count * sizeof *ids, &room));
    if (count > 0)
        memcpy(room, ids, count * sizeof *ids);
    return VH_OK;
}

static vh_status add_operand(vh_combined *out, const vh_term *term)
{
    for (size_t offset = 0, run; offset < operand_bytes(term); offset += run) {
        char *room;
        run = vh_value_run(term->operand, offset, VH_CHUNK_BYTES);
        VH_TRY(vh_payload_reserve(&out->payload, run, &room));
        memcpy(room, vh_value_at(term->operand, offset), run);
    }
    return VH_OK;
}

static void add_mean(vh_combined *out, const vh_mean *mean, size_t bytes)
{
    for (size_t offset = 0; offset < bytes; offset += VH_CHUNK_BYTES)
        vh_payload_share(&out->payload,
                         vh_span_share(&mean->result, offset, MIN(bytes - offset, VH_CHUNK_BYTES)));
}

static vh_status apply_in_turn(const vh_terms *terms, vh_combined *out)
{
    for (const vh_term *term = terms->items; term < terms->items + terms->count; term++) {
        add_op(out, term->op, operand_bytes(term));
        VH_TRY(add_ids(out, term->ids, term->op->by_rows ? term->op->id_count : 0));
        VH_TRY(add_operand(out, term));
    }
    return VH_OK;
}

static bool have_same_operand(const vh_terms *terms, size_t bytes)
{
    const vh_value *first = terms->items[0].operand;
    for (size_t offset = 0; offset < bytes; offset += VH_CHUNK_BYTES) {
        for (size_t i = 1; i < terms->count; i++) {
            if (memcmp(vh_value_at(first, offset), vh_value_at(terms->items[i].operand, offset),
                       vh_value_run(first, offset, VH_CHUNK_BYTES)) != 0)
                return false;
        }
    }
    return true;
}

static bool has_mean(vh_dtype dtype)
{
    return vh_dtype_is(dtype, VH_KIND_FLOAT | VH_KIND_COMPLEX);
}

/* Whether a worker that lacks the update stands for an operand of zeros. */
static bool is_additive(vh_rule rule)
{
    return rule == VH_ADD || rule == VH_SUBTRACT || rule >= VH_PUSH;
}

static vh_status combine_dense(const vh_terms *terms, vh_dtype dtype, size_t divisor, size_t bytes,
                               vh_combined *out)
{
    average_scalars(terms, out->arena, add_op(out, terms->items->op, bytes));
    if (!has_mean(dtype) || bytes == 0 ||
        (divisor == terms->count && have_same_operand(terms, bytes)))
        return add_operand(out, terms->items);
    g_auto(vh_mean) mean = {0};
    VH_TRY(vh_mean_init(&mean, dtype, bytes));
    for (size_t offset = 0; offset < bytes; offset += VH_CHUNK_BYTES) {
        size_t run = MIN(bytes - offset, VH_CHUNK_BYTES);
        for (size_t i = 0; i < terms->count; i++)
            vh_mean_add(&mean, offset, run, vh_value_at(terms->items[i].operand, offset), i == 0);
        vh_mean_divide(&mean, offset, run, divisor);
    }
    add_mean(out, &mean, bytes);
    return VH_OK;
}

/* Places are numbered as they first appear, so a row is new if its place is the next. */
static void sum_rows(const vh_terms *terms, const uint32_t *places, size_t row_bytes, vh_mean *mean)
{
    uint32_t started = 0;
    for (const vh_term *term = terms->items; term < terms->items + terms->count; term++) {
        for (size_t row = 0; row < term->op->id_count; row++, places++) {
            bool is_first = *places == started;
            started += is_first;
            for (size_t done = 0, run; done < row_bytes; done += run) {
                size_t source = row * row_bytes + done;
                run = vh_value_run(term->operand, source, row_bytes - done);
                vh_mean_add(mean, *places * row_bytes + done, run,
                            vh_value_at(term->operand, source), is_first);
            }
        }
    }
}

static vh_status combine_rows(const vh_terms *terms, vh_dtype dtype, size_t divisor,
                              size_t row_bytes, vh_combined *out)
{
    size_t count = 0, distinct;
    for (size_t i = 0; i < terms->count; i++)
        count += terms->items[i].op->id_count;
    g_autoptr(vh_buffer) scratch = NULL;
    VH_TRY(vh_buffer_new(count * (sizeof(int64_t) + sizeof(uint32_t)), &scratch));
    int64_t *ids = vh_buffer_data(scratch), *next = ids;
    uint32_t *places = (uint32_t *)(ids + count);
    for (const vh_term *term = terms->items; term < terms->items + terms->count; term++) {
        if (term->op->id_count > 0)
            memcpy(next, term->ids, term->op->id_count * sizeof *ids);
        next += term->op->id_count;
    }
    VH_TRY(vh_ids_make_distinct(ids, count, places, &distinct));
    VH_TRY(add_ids(out, ids, distinct));

    vh_wire_op *op = add_op(out, terms->items->op, distinct * row_bytes);
    op->id_count = distinct;
    average_scalars(terms, out->arena, op);
    g_auto(vh_mean) mean = {0};
    VH_TRY(vh_mean_init(&mean, dtype, op->bytes));
    sum_rows(terms, places, row_bytes, &mean);
    vh_mean_divide(&mean, 0, op->bytes, divisor);
    add_mean(out, &mean, op->bytes);
    return VH_OK;
}

vh_status vh_combine(const vh_terms *terms, vh_dtype dtype, size_t workers, vh_combined *out)
{
    const vh_wire_op *op = terms->items->op;
    size_t unit;
    VH_TRY(check_terms(terms, dtype, &unit));
    if (op->rule == VH_MIN || op->rule == VH_MAX ||
        (op->by_rows && !(is_additive(op->rule) && has_mean(dtype))))
        return apply_in_turn(terms, out);
    size_t divisor = is_additive(op->rule) ? workers : terms->count;
    return op->by_rows ? combine_rows(terms, dtype, divisor, unit, out)
                       : combine_dense(terms, dtype, divisor, unit, out);
}
