/* Mutations that keep an input's pieces, and the protobuf messages in them, well formed. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/** Changes bytes in place, within room for `most`, and gives their new number. */
typedef size_t byte_mutator(uint8_t *data, size_t size, size_t most);

size_t mutate_pieces(uint8_t *data, size_t size, size_t most, unsigned seed, byte_mutator *mutate);
