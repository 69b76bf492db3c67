"""Runs the real programs, from the build folder that VARHOLD_BUILD names."""

import json
import os
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
VARHOLD = ROOT / os.environ.get("VARHOLD_BUILD", "build") / "bin" / "varhold"
PATIENCE = 120


class Server:
    """A `varhold ps` that comes back on its port."""

    def __init__(self, shell, data, address="127.0.0.1:0"):
        self.shell, self.data, self.address = shell, data, address
        self.start()

    def start(self):
        self.process = self.shell.start("ps", "--data", self.data, "--listen", self.address)
        line = self.process.stdout.readline()
        assert line.startswith("listening on "), self.process.stderr.read()
        self.address = line.split()[-1]

    def kill_and_restart(self):
        self.process.kill()
        self.process.communicate()
        self.start()


class Shell:
    """A user with a home and working directory of their own."""

    def __init__(self, folder):
        self.folder = folder
        self.started = []
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("VARHOLD_") and name != "TF_CONFIG"
        }
        self.environment["HOME"] = str(folder)

    def start(self, *words, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        command = [VARHOLD, *map(str, words)]
        process = subprocess.Popen(
            command, cwd=self.folder, env=self.environment, text=True, **options
        )
        self.started.append(process)
        return process

    def run(self, *words):
        process = self.start(*words)
        output, errors = process.communicate(timeout=PATIENCE)
        return subprocess.CompletedProcess(words, process.returncode, output, errors)

    def __call__(self, *words):
        """The output of a command that must succeed."""
        done = self.run(*words)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def json(self, *words):
        return json.loads(self(*words, "--json"))

    def error(self, *words):
        """The one line of a command that must fail."""
        done = self.run(*words)
        assert done.returncode > 0
        assert done.stdout == ""
        assert done.stderr.count("\n") == 1, done.stderr
        return done.stderr

    def server(self, data="store", address="127.0.0.1:0"):
        return Server(self, data, address)

    def save(self, name, array):
        np.save(self.folder / name, array)
        return name

    def contents(self, *store):
        """Every stored bit, varhold's own records included."""
        self("save", "contents.npz", *store)
        with np.load(self.folder / "contents.npz") as saved:
            return {name: saved[name].tobytes() for name in saved}

    def processes(self):
        """The command lines, by process id, of all that run in this user's directory."""
        found = {}
        for entry in Path("/proc").glob("[0-9]*"):
            try:
                if (entry / "cwd").readlink() == self.folder:
                    found[int(entry.name)] = (entry / "cmdline").read_text().split("\0")
            except OSError:
                continue
        return found

    @staticmethod
    def wait_for(condition):
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.01)
        return result


@pytest.fixture
def shell(tmp_path):
    made = Shell(tmp_path.resolve())
    yield made
    for process in made.started:
        with process:
            process.kill()
