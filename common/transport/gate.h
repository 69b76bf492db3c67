/*
 * A listener's TCP connections, as the kernel sees them.
 *
 * ZeroMQ can neither end one connection nor bound a message's number of frames, and it shows
 * nothing of a message until all of it has come. So the gate asks the kernel how much each
 * untrusted connection has brought, and shuts down those that bring too much or stay too long.
 */
#pragma once

#include "common/transport/channel.h"

/** The most that one message from a read-only key may hold, and its header. */
#define VH_READER_MESSAGE_BYTES ((size_t)64 << 20)
#define VH_READER_HEADER_BYTES ((size_t)8 << 20)

typedef struct vh_gate {
    unsigned port;
    size_t capacity;  /**< Connections that the process has descriptors for. */
    GHashTable *all;  /**< By descriptor. */
    GQueue strangers; /**< Those that have proved no key, oldest first. */
    GQueue readers;
    double next_sweep, next_reader_sweep;
} vh_gate;

void vh_gate_init(vh_gate *gate);
void vh_gate_clear(vh_gate *gate);

/* ZeroMQ's news. If there are too many strangers, the oldest gives way. */
void vh_gate_opened(vh_gate *gate, int descriptor);
void vh_gate_closed(vh_gate *gate, int descriptor);

/** Whether there is room for one more key holder. Readers leave room for writers. */
bool vh_gate_has_room(const vh_gate *gate, bool read_only);

void vh_gate_admit(vh_gate *gate, int descriptor, vh_route route, bool read_only);

/* Descriptors are reused, so these do nothing unless it is still the one admitted as `route`. */
void vh_gate_note_message(vh_gate *gate, int descriptor, vh_route route);
void vh_gate_cut_off(vh_gate *gate, int descriptor, vh_route route);

/** Call it at `next_sweep`, which is INFINITY while there is nothing to watch. */
void vh_gate_sweep(vh_gate *gate, double now);
