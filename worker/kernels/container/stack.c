/* Stacks, on which a loop leaves its values for the loop that computes its gradient. */
#include <stdatomic.h>
#include <stdio.h>

#include "worker/kernels/container/elements.h"
#include "worker/kernels/container/handle.h"
#include "worker/kernels/resources.h"

typedef struct stack {
    GMutex lock;
    GPtrArray *elements; /* NULL once it is closed. */
    vh_dtype dtype;
    int64_t max_size; /* Negative for none. */
} stack;

static void destroy_stack(void *object)
{
    stack *pile = object;
    g_clear_pointer(&pile->elements, g_ptr_array_unref);
    g_mutex_clear(&pile->lock);
    g_free(pile);
}

static const vh_object_type stack_type = {"stack", destroy_stack};

typedef struct maker {
    vh_resources *resources;
    vh_dtype dtype;
    char name[32]; /* Of the last stack that was filed for a string handle. */
} maker;

static vh_status create_maker(const vh_node *node, void **state)
{
    maker *kept = *state = g_new0(maker, 1);
    kept->resources = node->resources;
    return vh_attr_type(node, "elem_type", &kept->dtype);
}

static vh_status make_stack(vh_call *call, void *state)
{
    static atomic_ullong made;
    maker *kept = state;
    int64_t max_size = -1;
    if (vh_call_input_count(call) > 0)
        VH_TRY(vh_read_int(vh_call_input(call, 0), "max_size", &max_size));
    stack *pile = g_new(stack, 1);
    *pile = (stack){.elements = vh_elements_new(), kept->dtype, max_size};
    g_mutex_init(&pile->lock);
    g_autoptr(vh_tensor) resource = vh_tensor_new_object(VH_RESOURCE, &stack_type, pile);
    if (vh_call_output_dtype(call, 0) == VH_STRING) {
        /* Nothing counts the copies of a name, so such a stack lasts until its node runs again. */
        vh_resources_remove(kept->resources, (vh_string){kept->name, strlen(kept->name)});
        size_t size = snprintf(kept->name, sizeof kept->name, "stack %llu", made++);
        vh_tensor_free(vh_resources_add(kept->resources, (vh_string){kept->name, size}, resource));
    }
    return vh_handle_output(call, resource, (vh_string){kept->name, strlen(kept->name)});
}

typedef vh_status stack_fn(vh_call *call, stack *pile);

static vh_status with_stack(vh_call *call, void *state)
{
    g_autoptr(vh_tensor) holder = NULL;
    stack *pile;
    VH_TRY(vh_read_handle(call, state, &stack_type, &holder, &pile));
    VH_HOLD(&pile->lock);
    VH_CHECK(pile->elements, "the stack is closed");
    return (*(stack_fn *const *)vh_call_op(call)->data)(call, pile);
}

static vh_status push(vh_call *call, stack *pile)
{
    const vh_tensor *value = vh_call_input(call, 1);
    VH_CHECK(vh_tensor_dtype(value) == pile->dtype, "the stack holds %s, not %s",
             vh_dtype_name(pile->dtype), vh_dtype_name(vh_tensor_dtype(value)));
    VH_CHECK(vh_tensor_object(value, &stack_type) != pile, "a stack cannot hold itself");
    VH_CHECK(pile->elements->len != pile->max_size, "the stack is full at %" PRId64,
             pile->max_size);
    vh_call_set_output(call, 0, value);
    return vh_elements_add(pile->elements, value);
}

static vh_status pop(vh_call *call, stack *pile)
{
    guint size = pile->elements->len;
    VH_CHECK(size > 0, "the stack is empty");
    vh_call_set_output(call, 0, pile->elements->pdata[size - 1]);
    return vh_elements_resize(pile->elements, size - 1);
}

static vh_status close_stack(vh_call *, stack *pile)
{
    g_clear_pointer(&pile->elements, g_ptr_array_unref);
    return VH_OK;
}

#define MAKES_STACK                                                             \
    "elem_type:type, stack_name:string=\"\"", make_stack, create_maker, g_free, \
        .flags = VH_OP_STATEFUL
#define USES_STACK(function) \
    with_stack, vh_keep_resources, NULL, &(stack_fn *const){function}, VH_OP_STATEFUL

static const vh_op ops[] = {
    {"Stack", "-> handle:string", MAKES_STACK},
    {"StackV2", "max_size:int32 -> handle:resource", MAKES_STACK},
    {"StackPush", "handle:string, elem:T -> output:T", "T:type, swap_memory:bool=false",
     USES_STACK(push)},
    {"StackPushV2", "handle:resource, elem:T -> output:T", "T:type, swap_memory:bool=false",
     USES_STACK(push)},
    {"StackPop", "handle:string -> elem:elem_type", "elem_type:type", USES_STACK(pop)},
    {"StackPopV2", "handle:resource -> elem:elem_type", "elem_type:type", USES_STACK(pop)},
    {"StackClose", "handle:string ->", "", USES_STACK(close_stack)},
    {"StackCloseV2", "handle:resource ->", "", USES_STACK(close_stack)},
};
VH_OPS("Stacks and tensor arrays", ops);
