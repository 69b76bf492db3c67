/* Objects that the kernels of one session find by name. Safe from any thread. */
#pragma once

#include "worker/kernels/instance.h"

/**
 * Files `handle` under `name` unless something is there already, and gives whichever is there now.
 * The caller keeps its count on `handle` and owns one on the result.
 */
vh_tensor *vh_resources_add(vh_resources *resources, vh_string name, const vh_tensor *handle);

/** NULL if there is none. The caller owns the result. */
vh_tensor *vh_resources_find(vh_resources *resources, vh_string name);

void vh_resources_remove(vh_resources *resources, vh_string name);
