/* One session on a worker: its model, its parts, and the thread that runs them. */
#pragma once

#include "common/transport/transport.h"
#include "worker/runtime/remote/part.h"

/** What the guests of one worker share. It outlives them. */
typedef struct vh_host {
    vh_op_table *ops;
    char *key_file;
    vh_listener *listener; /**< Guests only wake it. */
    GAsyncQueue *outbox;   /**< Of vh_outgoing, for the listener's thread to send. */
} vh_host;

typedef struct vh_outgoing {
    uint64_t connection;
    vh_message message;
} vh_outgoing;

/** Queues a RESULT, with this thread's last error if `status` is a failure. */
void vh_host_send_result(vh_host *host, uint64_t connection, vh_status status);

typedef struct vh_guest vh_guest;

/** Starts the thread for the session at the other end of `connection`. */
vh_guest *vh_guest_new(vh_host *host, uint64_t connection);

/** Takes over a parcel. The first must be the OPEN. */
void vh_guest_deliver(vh_guest *guest, vh_parcel *parcel);

/** Makes the thread end as soon as it can, and then wake the listener. */
void vh_guest_dismiss(vh_guest *guest);
bool vh_guest_has_left(const vh_guest *guest);

/** Dismisses it, and waits for its thread. */
void vh_guest_free(vh_guest *guest);
