/*
 * Reads many scattered pieces of a file. Each costs microseconds in the kernel even when it is
 * cached, so threads share them.
 */
#pragma once

#include "paramserver/storage/disk.h"

typedef struct vh_gatherer vh_gatherer;

/** Takes over `fd`. Use it from one thread at a time. */
vh_gatherer *vh_gatherer_new(int fd);

/** Accepts NULL. */
void vh_gatherer_free(vh_gatherer *gatherer);

VH_NODISCARD vh_status vh_gatherer_read(vh_gatherer *gatherer, const vh_disk_read *reads,
                                        size_t count);
