"""Trains from a DataLoader with forked workers, and saves what it ends with.

Usage: python loader_script.py FOLDER WORKERS_IN_ONE

With WORKERS_IN_ONE above 1, one process takes the batches of that many.
"""

import sys

import torch
from torch.utils.data import DataLoader, TensorDataset

import varhold.torch

torch.manual_seed(0)
data = TensorDataset(torch.randint(-20, 20, (160, 3)) * 2**40, torch.randn(160, 1))
model = torch.nn.Sequential(varhold.torch.EmbeddingBag(None, 4), torch.nn.Linear(4, 1))
adagrad = torch.optim.Adagrad(model.parameters(), 0.1)

with varhold.torch.Optimizer(model, adagrad, sync=True) as optimizer:
    share = range(optimizer.rank, len(data), optimizer.workers)
    size = 8 * int(sys.argv[2])
    loader = DataLoader(data, size, sampler=share, num_workers=2, multiprocessing_context="fork")
    for _ in range(2):  # Each epoch forks anew, with writes and prefetches under way.
        for ids, y in varhold.torch.look_ahead(loader, lambda batch: model[0].prefetch(batch[0])):
            optimizer.zero_grad()
            (model(ids) - y).square().mean().backward()
            optimizer.step()
    result = {"steps": optimizer.steps, "outputs": model(data.tensors[0]).detach()}
    torch.save(result, f"{sys.argv[1]}/{optimizer.rank}-of-{optimizer.workers}.pt")
