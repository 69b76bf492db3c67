#include "worker/runtime/traffic.h"

#include <string.h>

/* A loop could queue updates without end. */
#define MAX_UNSENT 16384
#define MAX_UNSENT_BYTES ((size_t)1 << 30)

/* How far back to look for a program with the same operand. */
#define MAX_DISTANCE 2048

static vh_unsent *unsent_at(const vh_traffic *traffic, size_t index)
{
    return &g_array_index(traffic->unsent, vh_unsent, index);
}

void vh_traffic_init(vh_traffic *traffic, vh_cells *cells, const vh_step *step)
{
    *traffic =
        (vh_traffic){cells, step, g_ptr_array_new(), g_array_new(false, false, sizeof(vh_unsent))};
}

static void drop_unsent(vh_traffic *traffic)
{
    for (guint i = 0; i < traffic->unsent->len; i++) {
        vh_unsent *update = unsent_at(traffic, i);
        vh_tensor_free(update->operand);
        vh_tensor_free(update->ids);
        for (int k = 0; k < update->cell_count; k++) {
            update->cells[k]->last_update = 0;
            g_clear_pointer(&update->cells[k]->seen, vh_tensor_free);
        }
    }
    g_array_set_size(traffic->unsent, 0);
    traffic->unsent_bytes = 0;
}

void vh_traffic_clear(vh_traffic *traffic)
{
    drop_unsent(traffic);
    for (guint i = 0; i < traffic->seen->len; i++) {
        vh_cell *cell = traffic->seen->pdata[i];
        g_clear_pointer(&cell->seen, vh_tensor_free);
        cell->was_rounded = false;
    }
    g_ptr_array_unref(traffic->seen);
    g_array_unref(traffic->unsent);
}

/* The cell's number in `update`, which gains it if need be. -1 if there is no room. */
static int number_of(vh_unsent *update, vh_cell *cell)
{
    for (int i = 0; i < update->cell_count; i++)
        if (update->cells[i] == cell)
            return i;
    if (update->cell_count == VH_MAX_UPDATED ||
        !vh_variable_is_beside(cell->handle, update->cells[0]->handle))
        return -1;
    update->cells[update->cell_count] = cell;
    return update->cell_count++;
}

static vh_instruction renumber(vh_instruction step, const int *cells, size_t first_scalar,
                               size_t first_step)
{
    if (step.opcode == VH_DO_LOAD)
        return (vh_instruction){step.opcode, cells[step.a]};
    if (step.opcode == VH_DO_STORE)
        return (vh_instruction){step.opcode, cells[step.a], step.b + first_step};
    if (step.opcode == VH_DO_SCALAR)
        return (vh_instruction){step.opcode, step.a + first_scalar};
    if (step.opcode == VH_DO_OPERAND)
        return step;
    return (vh_instruction){step.opcode, step.a + first_step, step.b + first_step};
}

/* Makes `first` go on to do `next`, if one request can say both. */
static bool append_program(vh_unsent *first, const vh_unsent *next)
{
    if (first->rule != VH_PROGRAM || first->ids || next->ids ||
        (first->operand && next->operand && first->operand != next->operand) ||
        first->cells[0]->variable->dtype != next->cells[0]->variable->dtype ||
        first->scalar_count + next->scalar_count > VH_MAX_SCALARS ||
        first->program.length + next->program.length > VH_MAX_PROGRAM)
        return false;
    vh_unsent both = *first;
    int cells[VH_MAX_UPDATED];
    for (int i = 0; i < next->cell_count; i++) {
        cells[i] = number_of(&both, next->cells[i]);
        if (cells[i] < 0)
            return false;
    }
    for (size_t i = 0; i < next->program.length; i++)
        both.program.steps[both.program.length++] =
            renumber(next->program.steps[i], cells, first->scalar_count, first->program.length);
    memcpy(both.scalars + both.scalar_count, next->scalars, next->scalar_count * sizeof(double));
    both.scalar_count += next->scalar_count;
    if (both.operand)
        vh_tensor_free(next->operand);
    else
        both.operand = next->operand;
    *first = both;
    return true;
}

/* Gives 1 + the place of the update that took the program in, or 0. It passes none of its cells'.
 */
static int merge_program(vh_traffic *traffic, const vh_unsent *update)
{
    int last = 0, count = (int)traffic->unsent->len;
    for (int i = 0; i < update->cell_count; i++)
        last = MAX(last, update->cells[i]->last_update);
    for (int at = count; update->operand && at > MAX(last, count - MAX_DISTANCE); at--) {
        vh_unsent *earlier = unsent_at(traffic, at - 1);
        if (earlier->operand == update->operand && append_program(earlier, update))
            return at;
    }
    return last > 0 && append_program(unsent_at(traffic, last - 1), update) ? last : 0;
}

vh_status vh_traffic_queue(vh_traffic *traffic, const vh_unsent *update)
{
    traffic->unsent_bytes += update->operand ? vh_tensor_bytes(update->operand) : 0;
    int place = update->rule == VH_PROGRAM ? merge_program(traffic, update) : 0;
    if (place == 0)
        place = (int)g_array_append_vals(traffic->unsent, update, 1)->len;
    for (int i = 0; i < update->cell_count; i++)
        update->cells[i]->last_update = place;
    if (traffic->unsent->len >= MAX_UNSENT || traffic->unsent_bytes >= MAX_UNSENT_BYTES)
        return vh_traffic_send_early(traffic);
    return VH_OK;
}

static vh_status send(vh_traffic *traffic, unsigned flags)
{
    size_t count = traffic->unsent->len;
    int64_t began = vh_timeline_now(traffic->timeline);
    g_autofree vh_update *updates = g_new(vh_update, count);
    for (size_t i = 0; i < count; i++) {
        const vh_unsent *unsent = unsent_at(traffic, i);
        updates[i] = (vh_update){
            .rule = unsent->rule,
            .operand = unsent->operand,
            .ids = unsent->ids,
            .scalars = unsent->scalars,
            .scalar_count = unsent->scalar_count,
            .program = unsent->program.length ? unsent->program.steps : NULL,
            .program_length = unsent->program.length,
        };
        for (int k = 0; k < unsent->cell_count; k++)
            updates[i].variables[k] = unsent->cells[k]->handle;
    }
    vh_member *member = traffic->step->member;
    vh_status status = member
                           ? vh_member_update(member, updates, count, flags)
                           : vh_client_update(traffic->cells->client, updates, count, NULL, flags);
    if (traffic->timeline)
        vh_timeline_add(traffic->timeline, began,
                        &(vh_activity){"transfer", "send updates", .count = count,
                                       .bytes = traffic->unsent_bytes});
    drop_unsent(traffic);
    return status;
}

vh_status vh_traffic_send_early(vh_traffic *traffic)
{
    const vh_step *step = traffic->step;
    if (traffic->unsent->len == 0)
        return VH_OK;
    traffic->early_requests++;
    return send(traffic, step->flags | VH_NO_WAIT | (step->member ? VH_MORE_FOLLOW : 0));
}

vh_status vh_traffic_finish(vh_traffic *traffic)
{
    const vh_step *step = traffic->step;
    if (traffic->unsent->len > 0 || step->member)
        VH_TRY(send(traffic, step->flags));
    if (traffic->early_requests > 0 && !(step->flags & VH_NO_WAIT))
        return vh_client_flush(traffic->cells->client);
    return VH_OK;
}
