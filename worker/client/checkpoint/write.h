#pragma once

#include "common/formats/checkpoint/writer.h"

/**
 * vh_checkpoint_write(), for a writer whose path and, if wanted, manifest and foreign header are
 * set. Gives the bytes of the values.
 */
VH_NODISCARD vh_status vh_writer_run(vh_writer *writer, vh_client *client,
                                     const vh_checkpoint_item *items, size_t count,
                                     const vh_write_options *options, uint64_t *bytes);
