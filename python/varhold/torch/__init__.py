"""PyTorch modules whose parameters live on the servers. docs/pytorch.md has the whole of it.

model.users = varhold.torch.Embedding(None, 32)
optimizer = varhold.torch.Optimizer(model, torch.optim.Adagrad(model.parameters()))
"""

from varhold.torch.embedding import Embedding, EmbeddingBag, look_ahead
from varhold.torch.optimizer import Optimizer
from varhold.torch.state import load, publish

__all__ = ["Embedding", "EmbeddingBag", "Optimizer", "load", "look_ahead", "publish"]
