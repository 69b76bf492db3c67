/* The protocol with one server: opening, numbering, and taking replies apart. */
#pragma once

#include "worker/client/link/state.h"

void vh_channel_init(vh_channel *channel, vh_client *client, size_t peer, const char *name);
void vh_channel_clear(vh_channel *channel);

/** Fills in what every request carries, and sends it. `frames` may be NULL. */
void vh_channel_transmit(vh_channel *channel, vh_request *request, const vh_message *frames);

/** Takes over the event's message. */
void vh_channel_handle(vh_channel *channel, vh_event event);

/** Whether it waits for anything from its server. */
bool vh_channel_is_busy(const vh_channel *channel);

/** Call it before giving the channel something to wait for: silence counts only from then. */
void vh_channel_expect(vh_channel *channel);

/** Asks for a sign of life, which also shows whether a message was lost. */
void vh_channel_probe(vh_channel *channel);
