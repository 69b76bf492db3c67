#include "worker/runtime/placement.h"

#include "worker/runtime/program.h"
#include "worker/runtime/state.h"

/* What is known of a node's output. */
typedef struct {
    vh_cell *cell;                  /* The variable that it stands for, or whose value it is. */
    vh_cell *mixed[VH_MAX_UPDATED]; /* Variables from which it comes by a program's steps. */
} origin;

static vh_cell *leader_of(vh_cell *cell)
{
    while (cell->leader != cell)
        cell = cell->leader = cell->leader->leader;
    return cell;
}

static void join(vh_cell *a, vh_cell *b)
{
    a = leader_of(a);
    b = leader_of(b);
    bool a_is_cut = a->variable->part_count > 1, b_is_cut = b->variable->part_count > 1;
    if (a_is_cut && b_is_cut && (a->part != b->part || a->variable == b->variable))
        return;
    if (a_is_cut != b_is_cut ? a_is_cut : a < b)
        b->leader = a;
    else
        a->leader = b;
}

/* A scalar travels with the request, so it may lie anywhere. */
static bool could_share_a_program(const vh_cell *a, const vh_cell *b)
{
    const vh_shape *shape = vh_cell_declared_shape(a);
    return a->variable->dtype == b->variable->dtype && shape->rank > 0 &&
           vh_shape_is_known(shape) && vh_shape_equal(shape, vh_cell_declared_shape(b));
}

static const origin *origin_of(const origin *origins, const vh_ir_node *node, int input)
{
    static const origin unknown;
    return input < node->input_count ? &origins[vh_ir_source(node->inputs[input]).node->id]
                                     : &unknown;
}

static void mix_in(origin *into, vh_cell *cell)
{
    if (!cell || vh_cell_declared_shape(cell)->rank <= 0)
        return;
    for (int i = 0; i < VH_MAX_UPDATED && into->mixed[i] != cell; i++) {
        if (!into->mixed[i]) {
            into->mixed[i] = cell;
            return;
        }
    }
}

static void mix_input(origin *into, const origin *input)
{
    mix_in(into, input->cell);
    for (int i = 0; i < VH_MAX_UPDATED; i++)
        mix_in(into, input->mixed[i]);
}

static void join_written(const origin *origins, const vh_ir_node *node, const vh_behaviour *write)
{
    vh_cell *cell = origin_of(origins, node, 0)->cell;
    for (int i = 1; cell && i < write->variable_count; i++)
        if (origin_of(origins, node, i)->cell)
            join(cell, origin_of(origins, node, i)->cell);
    if (!cell || write->ids || write->rule > VH_SUBTRACT)
        return;
    origin value = {0};
    mix_input(&value, origin_of(origins, node, 1));
    for (int i = 0; i < VH_MAX_UPDATED && value.mixed[i]; i++)
        if (could_share_a_program(cell, value.mixed[i]))
            join(cell, value.mixed[i]);
}

static bool passes_variable_on(vh_role role)
{
    return role == VH_ROLE_READ || role == VH_ROLE_WRITE || role == VH_ROLE_SWITCH ||
           role == VH_ROLE_MERGE || role == VH_ROLE_ENTER || role == VH_ROLE_EXIT;
}

/* `owner` is the If, Case or While whose body this is, and `outer` the origins around it. */
static void scan(vh_runtime *runtime, const vh_ir_graph *graph, const vh_ir_node *owner,
                 const origin *outer)
{
    g_autofree origin *origins = g_new0(origin, graph->node_count + 1);
    for (int i = 0; owner && i < graph->argument_count; i++)
        origins[graph->arguments[i]->id] =
            *origin_of(outer, owner, MAX(i + owner->input_count - graph->argument_count, 0));
    for (int id = 0; id < graph->node_count; id++) {
        const vh_ir_node *node = graph->nodes[id];
        const vh_behaviour *behaviour = vh_behaviour_of(vh_runtime_op(runtime, node));
        if (node->variable)
            origins[id].cell = vh_cell_at(&runtime->cells, node->variable, node->part);
        else if (behaviour ? passes_variable_on(behaviour->role) : vh_ir_is(node, "RefIdentity"))
            origins[id].cell = origin_of(origins, node, 0)->cell;
        else if (vh_opcode_of(node->op) != VH_OPCODE_COUNT)
            for (int i = 0; i < node->input_count; i++)
                mix_input(&origins[id], origin_of(origins, node, i));
        if (behaviour && behaviour->role == VH_ROLE_WRITE)
            join_written(origins, node, behaviour);
        for (int i = 0; i < node->body_count; i++)
            scan(runtime, node->bodies[i], node, origins);
    }
}

void vh_choose_leaders(vh_runtime *runtime)
{
    scan(runtime, runtime->model->graph, NULL, NULL);
    for (int i = 0; i < runtime->cells.count; i++)
        runtime->cells.items[i].leader = leader_of(&runtime->cells.items[i]);
}

vh_box *vh_part_boxes(const vh_model_variable *variable)
{
    if (variable->part_count == 1)
        return NULL;
    vh_box *boxes = g_new(vh_box, variable->part_count);
    for (int i = 0; i < variable->part_count; i++)
        boxes[i] = variable->parts[i].box;
    return boxes;
}

const vh_model_variable **vh_leaders_first(const vh_model *model)
{
    const vh_model_variable **order = g_new(const vh_model_variable *, model->variable_count + 1);
    int count = 0;
    for (int cut = 1; cut >= 0; cut--)
        for (int i = 0; i < model->variable_count; i++)
            if ((model->variables[i].part_count > 1) == cut)
                order[count++] = &model->variables[i];
    return order;
}

void vh_placement_clear(vh_placement *placement)
{
    g_free(placement->boxes);
    vh_variable_free(placement->neighbour);
}

static bool has_parts_of(const vh_variable *stored, const vh_model_variable *variable)
{
    for (int i = 0; variable->part_count > 1 && i < variable->part_count; i++)
        if (vh_find_slice(stored, &variable->parts[i].box) < 0)
            return false;
    return true;
}

vh_status vh_place(const vh_cells *cells, const vh_model_variable *variable, const vh_shape *shape,
                   vh_variable *const *stored, vh_placement *out)
{
    *out = (vh_placement){.boxes = vh_part_boxes(variable)};
    const vh_cell *leader = vh_cell_at(cells, variable, 0)->leader;
    const vh_variable *whole = leader->variable != variable ? stored[leader->variable->id] : NULL;
    if (whole && !out->boxes)
        VH_TRY(vh_cell_part_of(leader, whole, &out->neighbour));
    else if (whole && has_parts_of(whole, variable))
        out->neighbour = vh_variable_ref(whole);
    if (out->neighbour && vh_shape_equal(vh_variable_shape(out->neighbour), shape))
        out->layout.beside = out->neighbour;
    else if (out->boxes)
        out->layout = (vh_layout){variable->part_count, .slices = out->boxes};
    return VH_OK;
}

vh_status vh_settle(const vh_cells *cells, const vh_model_variable *variable, vh_variable **stored)
{
    g_auto(vh_placement) place = {0};
    vh_variable *old = stored[variable->id], *moved;
    VH_TRY(vh_place(cells, variable, vh_variable_shape(old), stored, &place));
    if (place.layout.beside ? vh_variable_is_beside(old, place.layout.beside)
                            : has_parts_of(old, variable))
        return VH_OK;
    vh_status status = vh_variable_move(old, &place.layout, &moved);
    VH_TRY(status == VH_NOT_FOUND ? VH_ABORTED : status);
    stored[variable->id] = moved;
    vh_variable_free(old);
    return VH_OK;
}
