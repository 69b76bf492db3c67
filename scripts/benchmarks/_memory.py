"""Puts the machine's memory in the same state for every side."""

import mmap
import os
import subprocess
import sys
from pathlib import Path


def touch_free_memory(mebibytes: int) -> None:
    """A virtual machine's host takes free pages back, and is slower to return them than a disk.

    Otherwise a side's speed would depend on how much memory the one before it had just freed.
    """
    # Not in this process, whose children would inherit its peak memory.
    subprocess.run([sys.executable, __file__, str(mebibytes)], check=True)


def evict(path: Path) -> None:
    """Takes a synced file out of the page cache."""
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def prepare_to_restore(folder: Path, mebibytes: int) -> None:
    for path in folder.iterdir():
        evict(path)
    touch_free_memory(3 * mebibytes)


if __name__ == "__main__":
    memory = mmap.mmap(-1, int(sys.argv[1]) << 20, flags=mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_HUGEPAGE)
    memory[:: mmap.PAGESIZE] = bytes(len(memory) // mmap.PAGESIZE)
