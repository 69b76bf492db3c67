"""run_page.py PAGE: runs its blocks in order, in one shell and one Python namespace."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from pages import blocks_of

import varhold

GIVEN = Path(__file__).parent / "given"


class Shell:
    """One bash for the page, so that variables, folders and background jobs carry over."""

    def __init__(self):
        reading, self.writing = os.pipe()
        environment = {name: text for name, text in os.environ.items() if name != "LD_PRELOAD"}
        self.bash = subprocess.Popen(
            ["bash", "-euo", "pipefail"],
            stdin=subprocess.PIPE,
            env=environment,
            pass_fds=[self.writing],
            text=True,
        )
        self.statuses = os.fdopen(reading)
        self.send(f"trap 'echo failed >&{self.writing}' EXIT")

    def send(self, line):
        print(line, file=self.bash.stdin, flush=True)

    def run(self, text):
        script = Path.home() / ".block.sh"
        script.write_text(text)
        self.send(f"source ~/.block.sh </dev/null; echo ok >&{self.writing}")
        if self.statuses.readline() != "ok\n":
            sys.exit("that block failed")


def run_page(page):
    shell = Shell()
    names = {"__name__": "__main__", "np": np, "varhold": varhold}
    shell.run((GIVEN / "every-page.sh").read_text())
    if (path := GIVEN / f"{page.stem}.sh").exists():
        shell.run(path.read_text())
    if (path := GIVEN / f"{page.stem}.py").exists():
        exec(compile(path.read_text(), path, "exec"), names)
    for block in blocks_of(page):
        if not block.runs():
            continue
        print(f"-- {block}", flush=True)
        if "file" in block.marks:
            Path(block.marks["file"]).parent.mkdir(exist_ok=True)
            Path(block.marks["file"]).write_text(block.text)
        elif block.language == "sh":
            shell.run(block.text)
        else:
            exec(compile("\n" * block.line + block.text, page, "exec"), names)
    return names


if __name__ == "__main__":
    kept_to_the_end = run_page(Path(sys.argv[1]))
