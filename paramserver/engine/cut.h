/*
 * A shard's side of cuts: hold new writes, drain those in flight, read or pin, release.
 *
 * A write that spans servers carries its lease's numbers on all of them. The client that takes a
 * cut collects those from every held server, and has each catch up to the highest. It collects the
 * transactions that their homes have committed too, and has each participant apply them.
 */
#pragma once

#include "paramserver/engine/state.h"

/** Whether a hold keeps this write from running. */
bool vh_hold_stops(const vh_engine *engine, const vh_job *write);

/** Ends the hold if it is this peer's, from the request `id`. */
void vh_hold_release(vh_engine *engine, const vh_peer *peer, uint64_t id);

vh_status vh_handle_hold(vh_job *job);
vh_status vh_handle_cut(vh_job *job);
