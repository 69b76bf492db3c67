"""varhold: a parameter server that does not lose updates.

with varhold.connect("a:7070,b:7070") as client:  # Or varhold.open(directory).
    w = client.create("w", array, optimizer=varhold.Adam(1e-3))
    w.push(gradient)
    print(w.read())
"""

import importlib
from typing import TYPE_CHECKING, Any

from varhold._store import VERSION
from varhold.checkpoint import Checkpoint, inspect, newest_checkpoint, write_checkpoint
from varhold.client import Client, Snapshot, connect, open
from varhold.errors import (
    AbortedError,
    BusyError,
    CorruptError,
    DeniedError,
    Error,
    FencedError,
    InvalidArgumentError,
    MismatchError,
    NotFoundError,
    OutOfMemoryError,
    OutOfRangeError,
    StorageError,
    TimedOutError,
    UnavailableError,
    UnsupportedError,
)
from varhold.job import Assignment, Job
from varhold.monitor import status
from varhold.optimizers import (
    FTRL,
    SGD,
    Adagrad,
    Adam,
    AdamW,
    Optimizer,
    RMSProp,
    RMSprop,
    RowwiseAdagrad,
)
from varhold.pending import Pending
from varhold.table import Page, Table
from varhold.variable import Variable

if TYPE_CHECKING:
    from varhold.graph import Function as Function
    from varhold.graph import Graph as Graph
    from varhold.graph import TensorShape as TensorShape
    from varhold.session import Session as Session
    from varhold.session import describe as describe
    from varhold.session import ops as ops

__version__ = VERSION
__all__ = [
    "FTRL",
    "SGD",
    "AbortedError",
    "Adagrad",
    "Adam",
    "AdamW",
    "Assignment",
    "BusyError",
    "Checkpoint",
    "Client",
    "CorruptError",
    "DeniedError",
    "Error",
    "FencedError",
    "InvalidArgumentError",
    "Job",
    "MismatchError",
    "NotFoundError",
    "Optimizer",
    "OutOfMemoryError",
    "OutOfRangeError",
    "Page",
    "Pending",
    "RMSProp",
    "RMSprop",
    "RowwiseAdagrad",
    "Snapshot",
    "StorageError",
    "Table",
    "TimedOutError",
    "UnavailableError",
    "UnsupportedError",
    "Variable",
    "connect",
    "inspect",
    "newest_checkpoint",
    "open",
    "status",
    "write_checkpoint",
]

# These load BLAS, Keras or PyTorch, so they wait for their first use.
_MODULE_OF = {
    "Function": "graph",
    "Graph": "graph",
    "TensorShape": "graph",
    "Session": "session",
    "describe": "session",
    "ops": "session",
}


def __getattr__(name: str) -> Any:
    if name in ("keras", "torch"):
        return importlib.import_module(f"varhold.{name}")
    if name in _MODULE_OF:
        return getattr(importlib.import_module(f"varhold.{_MODULE_OF[name]}"), name)
    raise AttributeError(f"module 'varhold' has no attribute {name!r}")
