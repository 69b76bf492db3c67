/* Optimizers that a graph spells as arithmetic and assignments, as programs for the servers. */
#pragma once

#include "worker/runtime/order.h"

/** The step of a program that does what `op` does, or VH_OPCODE_COUNT. */
vh_opcode vh_opcode_of(const char *op);

/**
 * If the value that `write` assigns or adds is worked out from the variable, or from those beside
 * it, makes the write do that on the server, where no other worker's update can come in between.
 */
void vh_make_program(vh_order *order, vh_task *write);
