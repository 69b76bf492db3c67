"""The first part of the soak, with fewer clients."""

import subprocess
import sys

import pytest


def test_a_crowd_works_at_once(root, programs):
    if programs.parent.name == "varhold":
        pytest.skip("the soak runs in a build folder")
    command = [sys.executable, root / "scripts/soak", "--minutes", "0", "--crowd", "50"]
    assert "50 clients at once made 500 adds" in subprocess.check_output(command, text=True)
