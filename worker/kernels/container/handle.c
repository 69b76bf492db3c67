#include "worker/kernels/container/handle.h"

#include "worker/kernels/resources.h"
#include "worker/kernels/text/strings.h"

vh_status vh_keep_resources(const vh_node *node, void **state)
{
    *state = node->resources;
    return VH_OK;
}

vh_status vh_read_handle(const vh_call *call, vh_resources *resources, const vh_object_type *type,
                         vh_tensor **holder, void *object)
{
    const vh_tensor *handle = vh_call_input(call, 0);
    if (vh_tensor_dtype(handle) != VH_STRING)
        *holder = vh_tensor_ref(handle);
    else
        *holder = vh_tensor_count(handle) == 2 ? vh_resources_find(resources, vh_strings(handle)[1])
                                               : NULL;
    *(void **)object = *holder ? vh_tensor_object(*holder, type) : NULL;
    VH_CHECK(*(void **)object, "the handle stands for no %s", type->name);
    return VH_OK;
}

vh_status vh_handle_output(vh_call *call, const vh_tensor *resource, vh_string name)
{
    if (vh_call_output_dtype(call, 0) != VH_STRING) {
        vh_call_set_output(call, 0, resource);
        return VH_OK;
    }
    vh_tensor *output;
    VH_TRY(vh_call_new_output(call, 0, VH_SHAPE(2), &output));
    vh_strings(output)[1] = name;
    return VH_OK;
}
