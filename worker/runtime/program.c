#include "worker/runtime/program.h"

#include "worker/kernels/op.h"

vh_opcode vh_opcode_of(const char *op)
{
    static const struct {
        const char *op;
        vh_opcode opcode;
    } table[] = {
        {"Add", VH_DO_ADD},      {"AddV2", VH_DO_ADD},      {"Sub", VH_DO_SUBTRACT},
        {"Mul", VH_DO_MULTIPLY}, {"RealDiv", VH_DO_DIVIDE}, {"Div", VH_DO_DIVIDE},
        {"Minimum", VH_DO_MIN},  {"Maximum", VH_DO_MAX},    {"Pow", VH_DO_POWER},
        {"Neg", VH_DO_NEGATE},   {"Square", VH_DO_SQUARE},  {"Sqrt", VH_DO_SQRT},
        {"Rsqrt", VH_DO_RSQRT},  {"Abs", VH_DO_ABS},        {"Sign", VH_DO_SIGN},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(table); i++)
        if (strcmp(op, table[i].op) == 0)
            return table[i].opcode;
    return VH_OPCODE_COUNT;
}

typedef struct {
    vh_order *order;
    vh_task *write;
    vh_cell *cell;
    bool is_float, takes_neighbours;
    GHashTable *on_server; /* Answers of is_on_server(). */

    /* What it has made so far. */
    bool failed;
    vh_program program;
    vh_link sources[VH_MAX_PROGRAM]; /* What each step stands for. */
    vh_link variables[VH_MAX_UPDATED], scalars[VH_MAX_SCALARS], operand;
    int variable_count, scalar_count;
    GPtrArray *absorbed;
} compiler;

static vh_opcode opcode_of(const compiler *c, const vh_task *task)
{
    vh_opcode opcode =
        task->role == VH_ROLE_KERNEL ? vh_opcode_of(task->op->name) : VH_OPCODE_COUNT;
    return c->is_float || opcode <= VH_DO_MULTIPLY ? opcode : VH_OPCODE_COUNT;
}

static bool can_load(const compiler *c, vh_task *read)
{
    const vh_cell *cell = vh_task_cell(read, 0);
    bool is_near =
        cell == c->cell || (c->takes_neighbours && cell && cell->leader == c->cell->leader);
    return is_near && !c->write->behaviour->ids && vh_order_can_move(c->order, read, c->write);
}

/* Whether the task's value comes from a variable that the program can load, by steps that it has.
 */
static bool is_on_server(compiler *c, vh_task *task, int depth)
{
    void *known;
    if (g_hash_table_lookup_extended(c->on_server, task, NULL, &known))
        return known;
    bool found = task->role == VH_ROLE_READ && can_load(c, task);
    bool descends = task->role == VH_ROLE_FORWARD || opcode_of(c, task) != VH_OPCODE_COUNT;
    for (int i = 0; descends && depth < VH_MAX_PROGRAM && i < task->input_count; i++)
        found |= is_on_server(c, task->inputs[i].task, depth + 1);
    g_hash_table_insert(c->on_server, task, GINT_TO_POINTER(found));
    return found;
}

static bool is_same(vh_link a, vh_link b)
{
    return a.task == b.task && a.index == b.index;
}

static int add_step(compiler *c, vh_link source, vh_opcode opcode, int a, int b)
{
    c->failed |= c->program.length == VH_MAX_PROGRAM;
    if (c->failed)
        return 0;
    c->sources[c->program.length] = source;
    c->program.steps[c->program.length] = (vh_instruction){opcode, a, b};
    return (int)c->program.length++;
}

static int add_load(compiler *c, vh_link value)
{
    int index = 0;
    while (index < c->variable_count &&
           c->variables[index].task->cell != vh_task_cell(value.task, 0))
        index++;
    c->failed |= index == VH_MAX_UPDATED;
    if (index == c->variable_count && !c->failed)
        c->variables[c->variable_count++] = value.task->inputs[0];
    g_ptr_array_add(c->absorbed, value.task);
    return add_step(c, value, VH_DO_LOAD, index, 0);
}

/* Scalars travel as doubles, which cannot hold every integer. */
static int add_leaf(compiler *c, vh_link value)
{
    if (c->is_float && value.task->is_scalar) {
        c->failed |= c->scalar_count == VH_MAX_SCALARS;
        if (!c->failed)
            c->scalars[c->scalar_count] = value;
        return add_step(c, value, VH_DO_SCALAR, c->scalar_count++, 0);
    }
    c->failed |= c->operand.task != NULL;
    c->operand = value;
    return add_step(c, value, VH_DO_OPERAND, 0, 0);
}

/* Sending g in place of g * g or lr * g lets the updates of all of a weight's slots share it. */
static bool has_one_array(const vh_task *task)
{
    int arrays = 0;
    for (int i = 0; i < task->input_count; i++)
        arrays += !task->inputs[i].task->is_scalar &&
                  (i == 0 || !is_same(task->inputs[i], task->inputs[0]));
    return arrays == 1;
}

/* Sparse Adam adds c * g * g to rows. Sent as g, a synchronous round squares the mean gradient. */
static bool squares_its_operand(const vh_program *program)
{
    for (const vh_instruction *step = program->steps; step < program->steps + program->length;
         step++) {
        if (step->opcode == VH_DO_SQUARE || (step->opcode == VH_DO_MULTIPLY && step->a == step->b))
            return true;
    }
    return false;
}

static int compile(compiler *c, vh_link value, int depth)
{
    for (size_t i = 0; i < c->program.length; i++)
        if (is_same(c->sources[i], value))
            return (int)i;
    c->failed |= depth > VH_MAX_PROGRAM;
    if (c->failed)
        return 0;
    vh_task *task = value.task;
    vh_opcode opcode = opcode_of(c, task);
    bool is_remote = is_on_server(c, task, 0);
    if (is_remote && task->role == VH_ROLE_READ)
        return add_load(c, value);
    bool is_shareable = c->takes_neighbours && opcode != VH_OPCODE_COUNT && has_one_array(task);
    if (!is_remote && !is_shareable)
        return add_leaf(c, value);
    g_ptr_array_add(c->absorbed, task);
    int a = compile(c, task->inputs[0], depth + 1);
    if (task->role == VH_ROLE_FORWARD)
        return a;
    int b = task->input_count > 1 ? compile(c, task->inputs[1], depth + 1) : 0;
    return add_step(c, value, opcode, a, b);
}

static void install(const compiler *c)
{
    vh_plan *plan = c->order->plan;
    vh_task *write = c->write;
    VH_EACH_TASK (task, c->absorbed) {
        if (task->role == VH_ROLE_READ) {
            vh_task_wait(plan, write, task, VH_CONTROL);
            vh_order_move(c->order, task, write);
        }
        for (const vh_wait *wait = task->waits; wait; wait = wait->next)
            vh_task_wait(plan, write, wait->task, wait->kind);
    }
    int ids_at = c->variable_count + (c->operand.task != NULL);
    vh_link ids = write->behaviour->ids ? write->inputs[write->behaviour->ids] : (vh_link){0};
    int scalars_at = ids_at + (ids.task != NULL);
    write->input_count = scalars_at + c->scalar_count;
    write->inputs = vh_arena_alloc(plan->arena, write->input_count * sizeof *write->inputs);
    memcpy(write->inputs, c->variables, c->variable_count * sizeof(vh_link));
    memcpy(write->inputs + scalars_at, c->scalars, c->scalar_count * sizeof(vh_link));
    vh_behaviour behaviour = {VH_ROLE_WRITE, .rule = VH_PROGRAM, c->variable_count};
    if (c->operand.task) {
        behaviour.operand = c->variable_count;
        write->inputs[behaviour.operand] = c->operand;
    }
    if (ids.task) {
        behaviour.ids = ids_at;
        behaviour.broadcasts = true;
        write->inputs[ids_at] = ids;
    }
    write->behaviour = vh_arena_copy(plan->arena, &behaviour, sizeof behaviour);
    write->program = vh_arena_copy(plan->arena, &c->program, sizeof c->program);
}

static bool try_program(vh_order *order, vh_task *write, bool takes_neighbours)
{
    g_autoptr(GHashTable) on_server = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) absorbed = g_ptr_array_new();
    vh_cell *cell = vh_task_cell(write, 0);
    compiler c = {order,
                  write,
                  cell,
                  vh_dtype_is(cell->variable->dtype, VH_KIND_FLOAT),
                  takes_neighbours,
                  on_server,
                  .absorbed = absorbed};
    c.variables[c.variable_count++] = write->inputs[0];
    vh_link value = write->inputs[write->behaviour->operand];
    bool by_rows = write->behaviour->ids != 0;
    if (!by_rows && !is_on_server(&c, value.task, 0))
        return false;
    int result = compile(&c, value, 0);
    c.failed |= by_rows && !(c.is_float && c.operand.task && squares_its_operand(&c.program));
    vh_rule rule = write->behaviour->rule;
    if (rule != VH_ASSIGN) {
        int old = add_step(&c, (vh_link){0}, VH_DO_LOAD, 0, 0);
        result =
            add_step(&c, (vh_link){0}, rule == VH_ADD ? VH_DO_ADD : VH_DO_SUBTRACT, old, result);
    }
    add_step(&c, (vh_link){0}, VH_DO_STORE, 0, result);
    if (!c.failed)
        install(&c);
    return !c.failed;
}

void vh_make_program(vh_order *order, vh_task *write)
{
    const vh_behaviour *behaviour = write->behaviour;
    const vh_cell *cell = vh_task_cell(write, 0);
    if (!cell || behaviour->rule > VH_SUBTRACT ||
        (behaviour->ids && behaviour->rule == VH_ASSIGN) ||
        write->inputs[behaviour->operand].dtype != cell->variable->dtype ||
        !vh_dtype_is(cell->variable->dtype, VH_KINDS_REAL) ||
        !vh_shape_is_known(vh_cell_declared_shape(cell)))
        return;
    if (!try_program(order, write, true))
        try_program(order, write, false);
}
