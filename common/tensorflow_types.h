/* How TensorFlow's files number element types beyond vh_dtype. */
#pragma once

#include "varhold/dtype.h"

/** A reference to a variable has the number of its element type plus this. */
#define VH_REFERENCE_TYPE_OFFSET 100

/** The type that a number in a file stands for, be it a reference or not. */
static inline vh_dtype vh_base_dtype(int32_t type)
{
    return (vh_dtype)(type > VH_REFERENCE_TYPE_OFFSET ? type - VH_REFERENCE_TYPE_OFFSET : type);
}
