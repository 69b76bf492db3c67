"""Fits a line with Adam on the server. Run it again on the same directory, and it goes on.

Usage: python store.py DIRECTORY
"""

import sys

import numpy as np

import varhold

x = np.linspace(-1, 1, 21, dtype=np.float32)
y = 3 * x + 1

# For running servers: varhold.connect("a:7070,b:7070").
with varhold.open(sys.argv[1]) as client:
    line = client.create("line", shape=[2], optimizer=varhold.Adam(0.1))
    for _ in range(200):
        slope, offset = line.read()
        error = slope * x + offset - y
        line.push([(error * x).mean(), error.mean()], wait=False)
    client.flush()  # Every push is now on disk.

    slope, offset = line.read()
    print(f"y = {slope:.2f} x + {offset:.2f} after {line.steps} steps")
