"""What users of the build folder and its headers count on."""

import subprocess

from conftest import ROOT


def test_no_library_is_loaded_from_the_current_folder(shell):
    for name in ("libjansson.so.4", "libzmq.so.5", "libsleef.so.3"):
        (shell.folder / name).write_text("not a library")
    assert "varhold" in shell("--version")
    assert "--verify" in shell("inspect", "--help")


def test_each_public_header_is_c11_by_itself():
    headers = sorted((ROOT / "include/varhold").glob("*.h"))
    assert headers
    compiler = ["cc", "-std=c11", "-fsyntax-only", "-Wall", "-Wc11-c23-compat", "-Werror"]
    for header in headers:
        subprocess.run(
            [*compiler, "-I", ROOT / "include", "-include", header, "-xc", "/dev/null"], check=True
        )
