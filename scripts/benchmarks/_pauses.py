"""Notices when the whole machine stops, as a virtual one does when its host holds it back."""

import multiprocessing
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection

Span = tuple[float, float]  # From and until, by time.monotonic().
NAP = 0.001
SHORTEST_PAUSE = 0.003


def watch(line: Connection) -> None:
    """No ordinary thread can delay a real-time one. Without that right, it reports no pauses."""
    pauses: list[Span] = []
    line.send("ready")
    with suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
        while not line.poll():
            due = time.monotonic() + NAP
            time.sleep(NAP)
            if (now := time.monotonic()) - due >= SHORTEST_PAUSE:
                pauses.append((due, now))
    line.recv()
    line.send(pauses)


@contextmanager
def watched() -> Iterator[list[Span]]:
    """The list is filled when the block ends."""
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("spawn").Process(target=watch, args=[theirs], daemon=True).start()
    theirs.close()
    ours.recv()
    pauses: list[Span] = []
    yield pauses
    ours.send("stop")
    pauses += ours.recv()


def running_time(span: Span, pauses: list[Span]) -> float:
    """The part of `span` in which the machine ran."""
    start, end = span
    return end - start - sum(max(min(end, until) - max(start, since), 0) for since, until in pauses)
