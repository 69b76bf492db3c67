#!python
"""Installed as `varhold`: becomes the program inside the package, without importing that."""

import importlib.util
import os
import signal
import sys

package = importlib.util.find_spec("varhold")
if package is None or package.origin is None:
    sys.exit("varhold: the Python package is not installed beside this command")
program = os.path.join(os.path.dirname(package.origin), "bin", "varhold")

# Python ignores these, and a new program would inherit that.
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
os.execv(program, ["varhold", *sys.argv[1:]])
