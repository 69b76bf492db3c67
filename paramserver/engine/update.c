#include "paramserver/engine/update.h"

#include <stdckdint.h>
#include <string.h>

#include "common/distinct.h"
#include "common/subnormals.h"
#include "paramserver/engine/catalog.h"
#include "paramserver/engine/pace.h"
#include "paramserver/engine/read.h"
#include "paramserver/engine/stage.h"
#include "paramserver/rules/formula.h"

struct vh_planned_update {
    const vh_wire_op *op;
    vh_part *parts[VH_MAX_UPDATED];
    int part_count;
    int full_count; /* The parts with the first one's shape: all but a per-row slot. */
    vh_value *operand;
    const int64_t *ids;
    size_t row_bytes;
    vh_formula formula;
    vh_span scratch;   /* Two rows, if a row is needed in one piece. */
    uint64_t replayed; /* While loading: the commit that stored it. */
};

static vh_status prepare_step(vh_planned_update *update, const vh_optimizer *optimizer,
                              uint64_t step)
{
    const vh_wire_op *op = update->op;
    vh_formula_request request = {
        .rule = op->rule,
        .dtype = update->parts[0]->value->dtype,
        .variable_count = update->part_count,
        .has_operand = op->has_operand,
        .by_rows = op->by_rows,
        .scalars = op->scalars,
        .scalar_count = op->n_scalars,
        .program = (const vh_instruction *)op->value.data,
        .program_length = op->value.len / sizeof(vh_instruction),
        .optimizer = optimizer,
        .step = step,
    };
    return vh_formula_prepare(&request, &update->formula);
}

static vh_status prepare_formula(vh_planned_update *update)
{
    const vh_value *value = update->parts[0]->value;
    return prepare_step(update, &value->optimizer, value->steps + 1);
}

static vh_status find_parts(vh_job *job, vh_planned_update *update)
{
    const vh_wire_op *op = update->op;
    VH_REQUIRE(op->n_others < VH_MAX_UPDATED);
    VH_TRY(vh_job_find_part(job, op->part, &update->parts[0]));
    update->part_count = 1;
    for (size_t i = 0; i < op->n_others; i++)
        VH_TRY(vh_job_find_part(job, op->others[i], &update->parts[update->part_count++]));
    return VH_OK;
}

static vh_status check_parts(vh_planned_update *update)
{
    const vh_value *first = update->parts[0]->value;
    update->full_count = update->part_count - (update->formula.start_row != NULL);
    for (int i = 1; i < update->part_count; i++) {
        const vh_value *other = update->parts[i]->value;
        VH_REQUIRE(other->dtype == first->dtype);
        VH_REQUIRE(i < update->full_count
                       ? other->bytes == first->bytes
                       : first->shape.rank > 0 &&
                             vh_shape_equal(&other->shape, VH_SHAPE(first->shape.dims[0])));
        for (int j = 0; j < i; j++) {
            if (update->parts[j] == update->parts[i])
                return vh_fail(VH_INVALID_ARGUMENT, "an update names one variable twice");
        }
    }
    return VH_OK;
}

static vh_status take_operand(vh_job *job, const vh_txn *txn, vh_planned_update *update)
{
    const vh_wire_op *op = update->op;
    size_t needed = update->parts[0]->value->bytes;
    if (op->by_rows)
        VH_REQUIRE(!ckd_mul(&needed, op->id_count, update->row_bytes));
    VH_TRY(vh_stage_take_operand(job, txn, op, &update->operand));
    VH_REQUIRE(update->operand->bytes == needed);
    size_t element_size = vh_dtype_size(update->parts[0]->value->dtype);
    for (size_t offset = 0; offset < needed; offset += VH_CHUNK_BYTES)
        VH_TRY(vh_formula_check_operand(
            &update->formula, vh_value_run(update->operand, offset, needed) / element_size,
            vh_value_at(update->operand, offset)));
    return VH_OK;
}

static vh_status make_scratch(vh_planned_update *update)
{
    bool needed = update->op->rule == VH_PUSH && update->row_bytes > 0;
    return needed ? vh_span_new(2 * update->row_bytes, &update->scratch) : VH_OK;
}

vh_status vh_update_plan(vh_job *job, const vh_txn *txn, const vh_wire_op *op,
                         vh_planned_update **out)
{
    vh_planned_update *update = *out = vh_arena_alloc(job->arena, sizeof *update);
    update->op = op;
    VH_TRY(find_parts(job, update));
    VH_TRY(prepare_formula(update));
    VH_TRY(check_parts(update));
    const vh_value *value = update->parts[0]->value;
    if (op->by_rows)
        VH_TRY(vh_job_take_ids(job, op, value, &update->ids, &update->row_bytes));
    else if (update->formula.start_row)
        VH_TRY(vh_value_check_rows(value, NULL, 0, &update->row_bytes));
    if (op->has_operand)
        VH_TRY(take_operand(job, txn, update));
    return make_scratch(update);
}

void vh_update_clear(vh_planned_update *update)
{
    if (!update)
        return;
    vh_value_free(update->operand);
    vh_span_clear(&update->scratch);
}

static vh_status open_run(const vh_planned_update *update, size_t offset, size_t size,
                          char **variables)
{
    for (int i = 0; i < update->full_count; i++) {
        vh_part *part = update->parts[i];
        VH_TRY(update->replayed ? vh_value_open(part->value, offset, false, &variables[i])
                                : vh_part_open(part, offset, size, false, &variables[i]));
    }
    return VH_OK;
}

/* Updates `size` bytes from `offset`, with the operand in one piece, or NULL. */
static vh_status apply_run(vh_planned_update *update, size_t offset, size_t size,
                           const char *operand)
{
    const vh_value *first = update->parts[0]->value;
    size_t element_size = vh_dtype_size(first->dtype);
    for (size_t done = 0, run; done < size; done += run) {
        void *variables[VH_MAX_UPDATED];
        run = vh_value_run(first, offset + done, size - done);
        if (update->replayed &&
            !vh_journal_replays(update->parts[0]->journal, offset + done, update->replayed))
            continue;
        VH_TRY(open_run(update, offset + done, run, (char **)variables));
        update->formula.apply(&update->formula, run / element_size, variables,
                              operand ? operand + done : NULL);
    }
    return VH_OK;
}

/* Likewise, with the operand's bytes from `source` on. */
static vh_status apply_range(vh_planned_update *update, size_t offset, size_t size, size_t source)
{
    if (!update->operand)
        return apply_run(update, offset, size, NULL);
    for (size_t done = 0, run; done < size; done += run) {
        run = vh_value_run(update->operand, source + done, size - done);
        VH_TRY(apply_run(update, offset + done, run, vh_value_at(update->operand, source + done)));
    }
    return VH_OK;
}

static vh_status assign_all(vh_planned_update *update)
{
    vh_value *operand = update->operand;
    for (size_t offset = 0; offset < operand->bytes; offset += VH_CHUNK_BYTES) {
        vh_span chunk =
            vh_value_share(operand, offset, vh_value_run(operand, offset, VH_CHUNK_BYTES));
        vh_status status = vh_part_write(update->parts[0], offset, &chunk);
        vh_span_clear(&chunk);
        VH_TRY(status);
    }
    return VH_OK;
}

static vh_status push_row(vh_planned_update *update, size_t row, const char *gradient)
{
    size_t row_bytes = update->row_bytes;
    if (update->formula.start_row) {
        const vh_value *value = update->parts[0]->value;
        size_t element_size = vh_dtype_size(value->dtype);
        char *state;
        VH_TRY(vh_part_open(update->parts[update->full_count], row * element_size, element_size,
                            false, &state));
        update->formula.start_row(
            &update->formula, state, row_bytes / element_size,
            vh_value_row(value, row, row_bytes, update->scratch.data + row_bytes), gradient);
    }
    return apply_run(update, row * row_bytes, row_bytes, gradient);
}

/* Called before each row. */
static void prefetch_rows(const vh_planned_update *update, size_t index)
{
    size_t first = index + VH_PREFETCH_ROWS, count = update->op->id_count;
    for (int i = 0; index % VH_PREFETCH_ROWS == 0 && i < update->full_count; i++) {
        vh_value_prefetch(update->parts[i]->value, update->ids, count, first, update->row_bytes);
        for (size_t row = first; row < MIN(first + VH_PREFETCH_ROWS, count); row++)
            vh_ledger_prefetch(update->parts[i]->ledger, update->ids[row] * update->row_bytes);
    }
}

/* Links each id to its next appearance, or 0. Marks all but the first appearance as repeats. */
typedef struct {
    uint32_t next : 31, repeat : 1;
} id_link;

static vh_status link_repeats(const int64_t *ids, size_t count, id_link *links)
{
    g_autofree int64_t *distinct_ids = g_memdup2(ids, count * sizeof *ids);
    g_autofree uint32_t *places = g_new(uint32_t, count);
    size_t distinct = 0;
    VH_TRY(vh_ids_make_distinct(distinct_ids, count, places, &distinct));
    g_autofree uint32_t *last_seen = g_new0(uint32_t, distinct); /* An index plus one. */
    for (size_t i = 0; distinct < count && i < count; i++) {
        uint32_t *last = &last_seen[places[i]];
        if (*last) {
            links[*last - 1].next = i;
            links[i].repeat = true;
        }
        *last = i + 1;
    }
    return VH_OK;
}

static vh_status push_rows(vh_planned_update *update)
{
    size_t row_bytes = update->row_bytes;
    vh_dtype dtype = update->parts[0]->value->dtype;
    char *sum = update->scratch.data, *spare = sum + row_bytes;
    vh_formula add;
    VH_TRY(vh_formula_prepare(&(vh_formula_request){VH_ADD, dtype, 1, true}, &add));
    g_autofree id_link *links = g_new0(id_link, update->op->id_count);
    VH_TRY(link_repeats(update->ids, update->op->id_count, links));
    for (size_t i = 0; i < update->op->id_count; i++) {
        prefetch_rows(update, i);
        if (links[i].repeat)
            continue;
        const char *gradient = vh_value_row(update->operand, i, row_bytes, sum);
        if (links[i].next)
            gradient = memmove(sum, gradient, row_bytes);
        for (size_t again = links[i].next; again; again = links[again].next)
            add.apply(&add, row_bytes / vh_dtype_size(dtype), (void *[]){sum},
                      vh_value_row(update->operand, again, row_bytes, spare));
        VH_TRY(push_row(update, update->ids[i], gradient));
    }
    return VH_OK;
}

static vh_status apply_planned(vh_planned_update *update)
{
    const vh_wire_op *op = update->op;
    const vh_value *value = update->parts[0]->value;
    size_t row_bytes = update->row_bytes;
    if (value->bytes == 0)
        return VH_OK;
    if (op->by_rows && op->rule == VH_PUSH)
        return push_rows(update);
    if (op->by_rows) {
        for (size_t i = 0; i < op->id_count; i++) {
            prefetch_rows(update, i);
            VH_TRY(apply_range(update, update->ids[i] * row_bytes, row_bytes, i * row_bytes));
        }
        return VH_OK;
    }
    if (update->formula.start_row) {
        for (int64_t row = 0; row < value->shape.dims[0]; row++)
            VH_TRY(push_row(update, row,
                            vh_value_row(update->operand, row, row_bytes, update->scratch.data)));
        return VH_OK;
    }
    return op->rule == VH_ASSIGN ? assign_all(update) : apply_range(update, 0, value->bytes, 0);
}

static vh_status run(vh_planned_update *update)
{
    unsigned mode = vh_subnormals_set_flushing(update->formula.flushes_subnormals);
    vh_status status = apply_planned(update);
    vh_subnormals_restore(mode);
    return status;
}

/* Whether running it again, on any machine, gives the same bits in any one chunk. */
static bool can_be_replayed(const vh_planned_update *update)
{
    return update->op->by_rows && update->part_count > 1 && !update->formula.start_row &&
           !update->formula.uses_libm;
}

vh_status vh_update_apply(vh_engine *engine, vh_planned_update *update)
{
    const vh_wire_op *op = update->op;
    /* An earlier change of the same write may have moved the step or the rate. */
    if (op->rule == VH_PUSH)
        VH_TRY(prepare_formula(update));
    for (int i = 0; i < update->part_count; i++)
        vh_part_change(engine, update->parts[i])->version++;
    vh_value *value = update->parts[0]->value;
    value->steps += op->rule == VH_PUSH;
    vh_journal *journal =
        can_be_replayed(update) ? vh_journal_for(update->parts, update->part_count) : NULL;
    const vh_ledger_changes *changes = vh_ledger_pending(update->parts[0]->ledger);
    vh_ledger_changes before = *changes;
    VH_TRY(run(update));
    vh_pace_note(engine, &before, changes, op->by_rows ? op->id_count * update->row_bytes : 0);
    if (!journal)
        return VH_OK;
    return vh_journal_add(journal, &(vh_row_update){op, &value->optimizer, value->steps,
                                                    update->ids, update->operand});
}

static vh_status replay(vh_planned_update *update, const vh_row_update *stored)
{
    VH_TRY(prepare_step(update, stored->optimizer, stored->step));
    VH_TRY(check_parts(update));
    VH_TRY(vh_value_check_rows(update->parts[0]->value, update->ids, update->op->id_count,
                               &update->row_bytes));
    VH_REQUIRE(can_be_replayed(update));
    VH_REQUIRE(!update->operand ||
               update->operand->bytes == update->op->id_count * update->row_bytes);
    VH_TRY(make_scratch(update));
    return run(update);
}

vh_status vh_update_replay(vh_part *const *parts, int count, const vh_row_update *stored,
                           uint64_t serial)
{
    vh_planned_update update = {stored->op, .part_count = count, .operand = stored->operand,
                                .ids = stored->ids, .replayed = serial};
    memcpy(update.parts, parts, count * sizeof(vh_part *));
    vh_status status = replay(&update, stored);
    vh_span_clear(&update.scratch);
    if (status == VH_OK || status == VH_NO_MEMORY)
        return status;
    return vh_context(VH_CORRUPT, "a stored update cannot be run");
}
