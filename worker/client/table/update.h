/* Updates of tables. */
#pragma once

#include "worker/client/table/handle.h"

/** Adds the changes of an update whose variable is a table. */
VH_NODISCARD vh_status vh_table_add_update(vh_batch *batch, const vh_update *update);
