"""Scores held-out clicks with each version that train.py publishes, until the last.

VARHOLD_CLUSTER=a:7070,b:7070 python3 score.py
"""

import torch
from clicks import ClickModel, held_out, mean_loss

import varhold.torch

torch.set_num_threads(1)
model = ClickModel().eval()
batches = held_out()
seen = 0

with varhold.connect() as client:
    while model.progress < 1:
        # The servers hold this version, tables included, while training goes on.
        with client.watch("clicks", after=seen) as version:
            seen = version.version
            varhold.torch.load(model, version)
            loss = mean_loss(model, batches)
        print(f"version {seen}, {model.progress:.0%} trained: held-out loss {loss:.4f}", flush=True)
