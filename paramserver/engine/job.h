/* Jobs and the connections that they come from: running, waiting and answering. */
#pragma once

#include "paramserver/engine/state.h"

/** Takes over `message`. NULL if its header is no request. */
vh_job *vh_job_new(vh_engine *engine, vh_message message);
void vh_job_free(vh_job *job);

/** Takes over a job whose peer is set. It runs now, or as soon as it can. */
void vh_job_submit(vh_job *job);

/** Makes the job wait for something that time alone may bring. */
void vh_job_wait_and_poll(vh_job *job);

/** Holds back the answer until commit `serial` is on disk. */
void vh_job_answer_after(vh_job *job, uint64_t serial);

/** Runs the jobs that wait, for as long as that changes anything. */
void vh_jobs_retry(vh_engine *engine);

/** Sends the answers that the disk now allows. */
void vh_jobs_answer_stored(vh_engine *engine);

/** Drops the peer's waiting job with this request id. */
void vh_jobs_cancel(vh_engine *engine, const vh_peer *peer, uint64_t id);

/** Runs the peer's ordered jobs, up to the first that must wait. */
void vh_peer_run(vh_engine *engine, vh_peer *peer);

/** Adds what every reply carries, and sends it. `frames` may be NULL. */
void vh_peer_send(vh_engine *engine, vh_peer *peer, vh_reply *reply, const vh_message *frames);
void vh_peer_notify(vh_engine *engine, vh_peer *peer);

vh_peer *vh_peer_new(vh_engine *engine, uint64_t id, vh_lease *lease, uint64_t opening);

/** Frees the peer with its jobs, snapshots and hold. `for_good` is as in vh_lease_leave(). */
void vh_peer_end(vh_engine *engine, vh_peer *peer, bool for_good);
