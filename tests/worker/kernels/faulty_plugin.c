/* A plugin whose rows a test can spoil before it is loaded, and whose kernels misbehave. */
#include "varhold/kernel.h"

static vh_status set_nothing(vh_call *, void *)
{
    return VH_OK;
}

static vh_status pass_input_on(vh_call *call, void *)
{
    vh_call_set_output(call, 0, vh_call_input(call, 0));
    return VH_OK;
}

VH_API vh_op rows[] = {
    {"Forgetful", "-> y:float32", "", set_nothing},
    {"Mistyped", "x:int32 -> y:float32", "", pass_input_on},
    {"Overeager", "x:int32 ->", "", pass_input_on},
};

VH_API vh_plugin vh_plugin_info = {VH_KERNEL_ABI, sizeof rows / sizeof *rows, rows};
