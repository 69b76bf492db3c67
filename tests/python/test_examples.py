import subprocess
import sys


def test_the_c_and_python_examples_take_turns_on_one_store(root, programs, tmp_path):
    commands = [programs / "example-store"], [sys.executable, root / "examples" / "store.py"]
    printed = [subprocess.check_output([*command, tmp_path], text=True) for command in commands]
    assert printed == [f"y = 3.00 x + 1.00 after {steps} steps\n" for steps in (200, 400)]
