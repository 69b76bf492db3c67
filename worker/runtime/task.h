/*
 * The tasks of a plan, and the passes that shape them.
 *
 * A task runs once in each iteration of its loop, when all its links have come. A tensor that is
 * NULL is dead: it lies on a branch that was not taken, and so does whatever it reaches. The
 * iterations of a loop never overlap, so a task can hold its own state while a step runs.
 */
#pragma once

#include "worker/runtime/cell.h"
#include "worker/runtime/role.h"
#include "worker/runtime/runtime.h"

typedef struct vh_task vh_task;
typedef struct vh_graph_loop vh_graph_loop;

/** In place of an output's index. Both make a task wait; only the first passes on deadness. */
enum {
    VH_CONTROL = -1,
    VH_ORDER = -2
};

typedef struct vh_link {
    vh_task *task;
    int index;
    vh_dtype dtype;
} vh_link;

typedef struct vh_wait {
    vh_task *task;
    int kind;
    struct vh_wait *next;
} vh_wait;

/** A link seen from its source. */
typedef struct vh_edge {
    vh_task *to;
    int index, input;
} vh_edge;

typedef struct vh_queue {
    vh_task *first, *last;
} vh_queue;

struct vh_graph_loop {
    vh_graph_loop
        *parent; /**< NULL for the plan's top level, which is no loop but has this form. */
    GPtrArray *enters, *nexts, *exits;
    bool follows_write; /**< Something in it writes, or comes after a write. */

    guint entered;
    vh_graph_loop *startable,
        *next_startable; /**< The loops inside it whose inputs have all come. */
};

typedef struct vh_program {
    size_t length;
    vh_instruction steps[VH_MAX_PROGRAM];
} vh_program;

struct vh_task {
    vh_role role;
    const vh_ir_node *node; /**< What it was made for. NULL for the sink. */
    const vh_op *op;
    vh_kernel *kernel;
    const vh_behaviour *behaviour;
    const vh_program *program;

    int input_count, output_count;
    vh_link *inputs;
    vh_wait *waits;
    vh_dtype dtype;        /**< Of its first output. */
    vh_tensor **constants; /**< One for each output, or NULL. */

    vh_graph_loop *loop;   /**< Where it runs. */
    vh_graph_loop *enters; /**< For Enter. */
    bool is_constant;      /**< For Enter: every iteration gets the value. */

    vh_cell *cell;      /**< The variable that its output stands for, if that is known. */
    bool is_ref;        /**< Its output is a variable, which must be read to get a value. */
    bool is_implied;    /**< It is such a read. */
    bool follows_write; /**< A write is among the tasks that it waits for, however far back. */
    bool is_scalar;     /**< Its output is certain to be a scalar. */
    int uses;           /**< The inputs that its outputs feed. */
    int marks[2];       /**< For walks over the tasks. */

    vh_edge *edges;
    int edge_count, link_count;
    uint64_t seed;
    double seconds; /**< What it took when it was last timed. */

    /* While a step runs. */
    vh_tensor **values, **outputs;
    vh_tensor *held; /**< What Enter, NextIteration and Exit keep for their loop. */
    int pending;
    bool is_dead, is_computed;
    uint64_t run, firings;
    vh_task *next;
};

struct vh_plan {
    int owners;
    vh_runtime *runtime;
    vh_arena *arena;
    GPtrArray *tasks; /**< Each after its inputs, but for NextIteration. */
    GPtrArray *loops, *sources;
    GPtrArray *kernels, *tensors; /**< What it owns. */
    vh_graph_loop *top;
    vh_task *sink;

    size_t feed_count;
    vh_task **feeds;
    vh_port *feed_ports;

    bool has_unknown_writes; /**< Only running will tell which variable some write changes. */
    int last_mark;
    uint64_t runs;
};

#define VH_EACH_TASK(task, array)                                                                \
    for (vh_task **task##_at = (vh_task **)(array)->pdata, *task;                                \
         (size_t)(task##_at - (vh_task **)(array)->pdata) < (array)->len && (task = *task##_at); \
         task##_at++)

static inline void vh_queue_push(vh_queue *queue, vh_task *task)
{
    task->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = task;
    queue->last = task;
}

static inline vh_task *vh_queue_pop(vh_queue *queue)
{
    vh_task *task = queue->first;
    if (task)
        queue->first = task->next;
    return task;
}

/** The variable that is input `index`, if it is known before running. */
static inline vh_cell *vh_task_cell(const vh_task *task, int index)
{
    return task->inputs[index].task->cell;
}

static inline vh_link vh_output_of(vh_task *task, int index)
{
    return (vh_link){task, index, task->dtype};
}

/* task.c */

/** A task with room for its inputs. It is no part of the plan until vh_task_add(). */
vh_task *vh_task_new(vh_plan *plan, const vh_ir_node *node, vh_role role, int input_count,
                     int output_count);

/** Makes `task` wait for `first`, unless that is NULL. `kind` is VH_CONTROL or VH_ORDER. */
void vh_task_wait(vh_plan *plan, vh_task *task, vh_task *first, int kind);

/** Appends a task whose links are set, and works out its loop and variable from them. */
VH_NODISCARD vh_status vh_task_add(vh_plan *plan, vh_task *task);

/** Makes the task give these tensors. The plan takes over the counts on them. */
void vh_task_fix(vh_plan *plan, vh_task *task, vh_tensor *const *constants);

vh_graph_loop *vh_graph_loop_new(vh_plan *plan, vh_graph_loop *parent);

/** The loop in which the task's outputs are seen. */
vh_graph_loop *vh_task_output_loop(const vh_task *task);

/** Adds the name of the task's node to a failure. */
VH_NODISCARD vh_status vh_task_blame(const vh_task *task, vh_status status);

/** Whether the task runs the kernel of this op. */
bool vh_task_is(const vh_task *task, const char *op);

/** Drops the tasks that the sink does not need, and counts the uses of the rest. */
void vh_plan_prune(vh_plan *plan);

/* The passes, in order. */

/** lower.c: makes tasks of the nodes that `request` needs, and checks them. */
VH_NODISCARD vh_status vh_plan_lower(vh_plan *plan, const vh_plan_request *request);

/** simplify.c: skips Identity, and works out what needs no feed or variable. */
void vh_plan_simplify(vh_plan *plan);

/** pool_first.c: moves Relu behind the pooling that follows it. */
void vh_plan_pool_first(vh_plan *plan);

/** order.c: sets `follows_write`, and makes reads of references wait for what they must see. */
void vh_plan_order_reads(vh_plan *plan);

/** rewrite.c: moves gathers, and arithmetic that ends in a write, to the servers. */
void vh_plan_rewrite(vh_plan *plan);
