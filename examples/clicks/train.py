"""Trains the click model. Run it again on the same store, and it goes on where it stopped.

varhold launch --data store --ps 2 --workers 2 -- python3 train.py --with-scorer
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import torch
from clicks import LEARNING_RATE, ClickModel, held_out, loss_of, make_log, mean_loss

import varhold.torch

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=2000, help="for each worker")
parser.add_argument("--batch", type=int, default=256)
parser.add_argument("--sync", action="store_true", help="average the workers' gradients")
parser.add_argument("--publish-every", type=int, default=400, metavar="STEPS")
parser.add_argument("--with-scorer", action="store_true", help="run score.py beside worker 0")
options = parser.parse_args()

torch.set_num_threads(1)  # The model is small, and the workers share a machine.
torch.manual_seed(0)
model = ClickModel()
adagrad = torch.optim.Adagrad(model.parameters(), LEARNING_RATE)

with varhold.torch.Optimizer(model, adagrad, sync=options.sync) as optimizer:
    is_chief = optimizer.rank == 0
    scorer = None
    if is_chief and options.with_scorer:
        scorer = subprocess.Popen([sys.executable, Path(__file__).with_name("score.py")])
    batches = make_log(optimizer.rank + 1, options.steps, options.batch)[optimizer.steps :]

    started = time.time()
    for batch in varhold.torch.look_ahead(batches, model.prefetch):
        optimizer.zero_grad()
        loss_of(model(batch), batch).backward()
        optimizer.step()
        if is_chief and optimizer.steps % options.publish_every == 0:
            model.progress.fill_(optimizer.steps / (options.steps + 1))
            optimizer.publish("clicks")
    optimizer.flush()
    report = {"examples": len(batches) * options.batch, "started": started, "ended": time.time()}

    if is_chief:
        model.progress.fill_(1)
        optimizer.publish("clicks")
    optimizer.download()
    report["held_out_loss"] = mean_loss(model, held_out())
    print(json.dumps({"rank": optimizer.rank, **report}))

sys.exit(scorer.wait() if scorer else 0)
