"""From PyTorch's tensors, on any device, to those of the C library, and back.

A step does this for every parameter, so it goes straight to NumPy's view of the memory, which
costs a fraction of what varhold._arrays does to accept any value.
"""

import functools
from collections.abc import Sequence
from typing import Any

import torch

from varhold import _store
from varhold._arrays import Packed
from varhold.client import Client
from varhold.variable import Variable


@functools.cache
def code_of(dtype: torch.dtype) -> int:
    return _store.dtype_code(str(dtype).removeprefix("torch."))


def memory_of(tensor: torch.Tensor) -> Any:
    """A buffer of the elements: the tensor's own memory if it is contiguous and on the CPU."""
    plain = tensor.contiguous()
    if plain.dtype is torch.bfloat16:  # NumPy has no such type.
        plain = plain.detach().view(torch.int16)
    return plain.numpy(force=True)


def pack(tensor: torch.Tensor) -> Packed:
    return code_of(tensor.dtype), tensor.shape, memory_of(tensor)


def blank(shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    return torch.empty(shape, dtype=dtype, device="cpu")


def read_into(
    client: Client,
    variables: Sequence[Variable],
    tensors: Sequence[torch.Tensor],
    flags: int,
    also: Sequence["_store.Read"] = (),
) -> None:
    """Fills each tensor from its variable, in one request to each server that `also` joins."""
    targets = [t if t.is_cpu and t.is_contiguous() else blank(t.shape, t.dtype) for t in tensors]
    reads: list[_store.Read] = [
        (variable._handle, None, None, pack(target))
        for variable, target in zip(variables, targets, strict=True)
    ]
    _store.read(client._handle, [*reads, *also], flags)
    for tensor, target in zip(tensors, targets, strict=True):
        if target is not tensor:
            tensor.detach().copy_(target)
    # So autograd refuses a backward pass whose forward pass saw the old values.
    torch.autograd.graph.increment_version(tensors)
