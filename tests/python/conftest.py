"""Fixtures: a store in this process, and real servers that a test may kill."""

import os
import subprocess
from pathlib import Path

import pytest

import varhold

ROOT = Path(__file__).resolve().parents[2]

# The package is in BUILD/python/varhold, or else installed with the program inside it.
PACKAGE = Path(varhold.__file__).parent
BIN = PACKAGE / "bin" if (PACKAGE / "bin").is_dir() else PACKAGE.parents[1] / "bin"


class Servers:
    """`varhold ps` processes on loopback."""

    def __init__(self, folder, count):
        self.folders = [folder / f"shard{i}" for i in range(count)]
        self.addresses = ["127.0.0.1:0"] * count
        self.processes = []

    def start(self):
        for folder, address in zip(self.folders, self.addresses, strict=True):
            command = [BIN / "varhold", "ps", "--data", folder, "--listen", address]
            self.processes.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        self.addresses = [process.stdout.readline().split()[-1] for process in self.processes]

    def kill(self):
        for process in self.processes:
            process.kill()
            process.communicate()
        self.processes = []


@pytest.fixture(autouse=True)
def _own_home(tmp_path_factory, monkeypatch):
    """Keeps the key, and any cluster in the environment, apart from the user's."""
    monkeypatch.setenv("HOME", str(tmp_path_factory.getbasetemp()))
    for name in list(os.environ):
        if name.startswith(("VARHOLD_", "XDG_")) or name == "TF_CONFIG":
            monkeypatch.delenv(name)


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def programs():
    """The folder of the built programs."""
    return BIN


@pytest.fixture
def client(tmp_path):
    with varhold.open(tmp_path / "store") as opened:
        yield opened


@pytest.fixture
def servers(tmp_path):
    started = Servers(tmp_path, 2)
    try:
        started.start()
        yield started
    finally:
        started.kill()
