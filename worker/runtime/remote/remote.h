/* Runs a session's steps across its workers. */
#pragma once

#include "worker/runtime/runtime.h"

typedef struct vh_remote vh_remote;

/** `ops` is the runtime's table. The arguments must outlive it; `scope` may be NULL. */
vh_remote *vh_remote_new(vh_runtime *runtime, vh_op_table *ops, const char *scope,
                         char *const *workers);
void vh_remote_free(vh_remote *remote);

/** Like vh_plan_run(), for the `plan` of `request`, but with each node where it is placed. */
VH_NODISCARD vh_status vh_remote_run(vh_remote *remote, const vh_plan_request *request,
                                     vh_plan *plan, const vh_step *step,
                                     const vh_tensor *const *feeds, vh_tensor **values);
