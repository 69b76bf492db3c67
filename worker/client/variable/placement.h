/* Cutting a new variable into slices, and choosing their servers. */
#pragma once

#include "worker/client/variable/handle.h"

/** Checks `spec`, and makes the handle that the variable would have. Nothing is sent. */
VH_NODISCARD vh_status vh_variable_plan(vh_client *client, const vh_variable_spec *spec,
                                        vh_variable **out);

/** Whether a variable like this one is always put whole on the shard of its name. */
bool vh_variable_lives_at_home(const vh_variable *variable);

/** Whether the caller chose the slices. */
bool vh_layout_is_given(const vh_layout *layout);
