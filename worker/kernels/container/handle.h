/* Handles of objects: a resource or, in older graphs, two strings that name one in the session. */
#pragma once

#include "worker/kernels/node.h"
#include "worker/kernels/op.h"

/** A `create` whose state is the session's vh_resources. The row has no `destroy`. */
VH_NODISCARD vh_status vh_keep_resources(const vh_node *node, void **state);

/** The object that input 0 stands for. `*holder` keeps it alive, and the caller owns that. */
VH_NODISCARD vh_status vh_read_handle(const vh_call *call, vh_resources *resources,
                                      const vh_object_type *type, vh_tensor **holder, void *object);

/** Makes output 0 stand for `resource`, which is filed under `name` if the output is a string. */
VH_NODISCARD vh_status vh_handle_output(vh_call *call, const vh_tensor *resource, vh_string name);

/** Holds a mutex to the end of the block. */
#define VH_HOLD(mutex) [[maybe_unused]] g_autoptr(GMutexLocker) held = g_mutex_locker_new(mutex)
