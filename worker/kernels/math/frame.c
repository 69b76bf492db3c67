#include "worker/kernels/math/frame.h"

#include "common/subnormals.h"
#include "worker/kernels/math/convert.h"

static const vh_tensor *keep(vh_math *m, vh_tensor *tensor)
{
    if (!m->scratch)
        m->scratch = g_ptr_array_new_with_free_func((GDestroyNotify)vh_tensor_free);
    g_ptr_array_add(m->scratch, tensor);
    return tensor;
}

vh_status vh_math_temporary(vh_math *m, vh_dtype type, const vh_shape *shape, const vh_tensor **out)
{
    vh_tensor *tensor;
    VH_TRY(vh_tensor_new(type, shape, &tensor));
    *out = keep(m, tensor);
    return VH_OK;
}

vh_status vh_math_scratch(vh_math *m, vh_dtype type, const vh_shape *shape, void **out)
{
    const vh_tensor *tensor;
    VH_TRY(vh_math_temporary(m, type, shape, &tensor));
    *out = vh_tensor_data(tensor);
    return VH_OK;
}

vh_status vh_math_cast(vh_math *m, const vh_tensor *tensor, vh_dtype type, const vh_tensor **out)
{
    *out = tensor;
    if (vh_tensor_dtype(tensor) == type)
        return VH_OK;
    vh_tensor *cast;
    VH_TRY(vh_tensor_cast(tensor, type, &cast));
    *out = keep(m, cast);
    return VH_OK;
}

vh_status vh_math_reshape(vh_math *m, const vh_tensor *tensor, const vh_shape *shape,
                          const vh_tensor **out)
{
    vh_tensor *view;
    VH_TRY(vh_tensor_view(tensor, 0, shape, &view));
    *out = keep(m, view);
    return VH_OK;
}

vh_status vh_math_expect_shape(const vh_math *m, int index, const char *what, const vh_shape *shape)
{
    VH_CHECK(vh_shape_equal(vh_math_shape(m, index), shape), "%s must have the shape %s, not %s",
             what, vh_shape_format(shape).text, VH_SHAPE_TEXT(vh_math_input(m, index)));
    return VH_OK;
}

typedef vh_status output_maker(vh_call *call, int index, const vh_shape *shape, vh_tensor **out);

static vh_status make_output(vh_math *m, int index, const vh_shape *shape, output_maker *make,
                             void **out)
{
    vh_dtype declared = vh_call_output_dtype(m->call, index), type = vh_working_type(declared);
    vh_tensor *tensor;
    if (type == declared) {
        VH_TRY(make(m->call, index, shape, &tensor));
    } else {
        VH_TRY(vh_tensor_zeros(type, shape, &tensor));
        m->wide_outputs[index] = tensor;
        keep(m, tensor);
    }
    *out = vh_tensor_data(tensor);
    return VH_OK;
}

vh_status vh_math_output(vh_math *m, int index, const vh_shape *shape, void **out)
{
    return make_output(m, index, shape, vh_call_new_output, out);
}

vh_status vh_math_zero_output(vh_math *m, int index, const vh_shape *shape, void **out)
{
    return make_output(m, index, shape, vh_call_zero_output, out);
}

vh_status vh_math_reuse_output(vh_math *m, int index, const vh_shape *shape, void **out)
{
    return make_output(m, index, shape, vh_call_reuse_output, out);
}

vh_status vh_math_set_output(vh_math *m, int index, const vh_tensor *tensor)
{
    VH_TRY(vh_math_cast(m, tensor, vh_call_output_dtype(m->call, index), &tensor));
    vh_call_set_output(m->call, index, tensor);
    return VH_OK;
}

static vh_status widen_inputs(vh_math *m)
{
    int count = vh_call_input_count(m->call);
    for (int i = 0; i < count; i++) {
        const vh_tensor *input = vh_call_input(m->call, i);
        vh_dtype type = vh_working_type(vh_tensor_dtype(input));
        if (type == vh_tensor_dtype(input))
            continue;
        if (!m->wide_inputs) {
            m->wide_inputs = g_new(const vh_tensor *, count);
            for (int j = 0; j < count; j++)
                m->wide_inputs[j] = vh_call_input(m->call, j);
        }
        VH_TRY(vh_math_cast(m, input, type, &m->wide_inputs[i]));
    }
    return VH_OK;
}

static vh_status run(vh_math *m, const vh_math_op *op)
{
    VH_CHECK(op->operand < vh_call_input_count(m->call), "it needs at least one input");
    m->declared = op->operand == VH_FROM_OUTPUT
                      ? vh_call_output_dtype(m->call, 0)
                      : vh_tensor_dtype(vh_call_input(m->call, op->operand));
    VH_CHECK(vh_dtype_is(m->declared, op->kinds), "%s does not take %s", vh_call_op(m->call)->name,
             vh_dtype_name(m->declared));
    m->type = vh_working_type(m->declared);
    m->size = vh_dtype_size(m->type);
    VH_TRY(widen_inputs(m));
    VH_TRY(op->compute(m));
    for (int i = 0; i < VH_MATH_MAX_OUTPUTS; i++) {
        if (m->wide_outputs[i])
            VH_TRY(vh_math_set_output(m, i, m->wide_outputs[i]));
    }
    return VH_OK;
}

vh_status vh_math_compute(vh_call *call, void *state)
{
    const vh_math_op *op = vh_call_op(call)->data;
    vh_math m = {call, state, op->data};
    unsigned mode = vh_subnormals_set_flushing(true);
    vh_status status = run(&m, op);
    vh_subnormals_restore(mode);
    g_free(m.wide_inputs);
    if (m.scratch)
        g_ptr_array_unref(m.scratch);
    return status;
}
