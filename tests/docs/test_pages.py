"""Every block of every page, as it is written. With VARHOLD_SLOW=1, those marked slow too."""

import ast
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pages import BUILD, PAGES, ROOT, SLOW, blocks_of, prose_of

HOSTS = ["localhost", "a", "b", "c", "d", "ps"]

# A page gets its own ports and host names, reaches nothing else, and leaves no process behind.
ISOLATED = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
ISOLATED += ["--map-root-user"] if os.geteuid() else []
ENTER = 'ip link set lo up && mount --bind .hosts /etc/hosts && "$@"'


def write_program(path, command):
    path.write_text(f'#!/bin/sh\n{command} "$@"\n')
    path.chmod(0o755)


def write_tools(folder):
    """A python3 and a cc that suit the build, which may have sanitizers."""
    folder.mkdir()
    python, compiler = f"exec {shlex.quote(sys.executable)}", f"exec {shutil.which('cc')}"
    if "VARHOLD_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text():
        runtime = subprocess.check_output(["cc", "-print-file-name=libasan.so"], text=True).strip()
        python = f"LD_PRELOAD={runtime} ASAN_OPTIONS=detect_leaks=0 {python}"
        compiler += " -fsanitize=address,undefined"
    write_program(folder / "python3", python)
    write_program(folder / "cc", compiler)


def furnish(home):
    """What any page may assume."""
    random = np.random.default_rng(0)
    for images, labels in [("images", "labels"), ("test", "answers")]:
        np.save(home / images, random.integers(256, size=(256, 28, 28), dtype="uint8"))
        np.save(home / labels, random.integers(10, size=256, dtype="uint8"))
    np.save(home / "weights", random.random((4, 3), "float32"))
    shutil.copytree(ROOT / "tests/docs/files", home, dirs_exist_ok=True)
    shutil.copytree(ROOT / "examples", home / "examples")
    (home / "scripts").symlink_to(ROOT / "scripts")
    (home / ".hosts").write_text("".join(f"127.0.0.{i} {h}\n" for i, h in enumerate(HOSTS, 1)))
    write_tools(home / ".tools")


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(block.runs() for block in blocks_of(page))],
    ids=lambda page: page.stem,
)
def test_the_page_runs_from_top_to_bottom(page, tmp_path):
    furnish(tmp_path)
    kept = {n: v for n, v in os.environ.items() if not n.startswith(("VARHOLD_", "TF_CONFIG"))}
    folders = [tmp_path / ".tools", BUILD / "bin", Path(sys.executable).parent, kept["PATH"]]
    environment = kept | {
        "HOME": str(tmp_path),
        "PATH": ":".join(map(str, [*folders, "/usr/sbin", "/sbin"])),
        "PYTHONPATH": str(BUILD / "python"),
        "VARHOLD_BUILD": str(BUILD),
        "VARHOLD_SLOW": str(int(SLOW)),
    }

    def run(*words, **options):
        command = [*ISOLATED, "sh", "-c", ENTER, "sh", *words]
        return subprocess.run(command, cwd=tmp_path, env=environment, **options).returncode

    if run("true"):
        pytest.skip("this user may not make namespaces")
    runner = [Path(__file__).with_name("run_page.py"), page]
    assert run("python3", *runner, timeout=3600 if SLOW else 300) == 0


def significant_lines(text):
    lines = (" ".join(line.split()) for line in text.splitlines())
    return [line for line in lines if line not in ("", "...")]


def check_excerpt(block):
    source = iter(significant_lines((ROOT / block.marks["from"]).read_text()))
    for line in significant_lines(block.text):
        assert line in source, f"{block}: {block.marks['from']} lacks this line, or has it earlier"


def check_run_by_script(block):
    script = " ".join((ROOT / block.marks["by"]).read_text().split())
    for line in significant_lines(re.sub(r"#.*|^sudo ", "", block.text, flags=re.M)):
        assert line in script, f"{block}: {block.marks['by']} does not run this"


def check_syntax(block):
    compiler = ["cc", "-xc", "-fsyntax-only", "-Wall", "-Werror", "-Wno-unused", "-"]
    compiler += ["-I", ROOT / "include"]
    if block.language == "python":
        ast.parse(block.text, str(block))
    elif block.language == "json":
        json.loads(block.text)
    elif command := {"sh": ["bash", "-n"], "c": compiler}.get(block.language):
        assert subprocess.run(command, input=block.text, text=True).returncode == 0, str(block)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_its_blocks_are_well_formed_and_agree_with_their_sources(page):
    assert not re.findall(r"\n\n    \S.*", prose_of(page)), "code must be in fenced blocks"
    for block in blocks_of(page):
        assert block.language in ("sh", "python", "c", "json", "text", "cmake", "yaml"), str(block)
        assert block.marks.keys() <= {"file", "from", "by", "slow", "manual"}, str(block)
        if "by" in block.marks:
            check_run_by_script(block)
        (check_excerpt if "from" in block.marks else check_syntax)(block)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_its_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", prose_of(target), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", t.lower().replace(" ", "-")) for t in titles]
