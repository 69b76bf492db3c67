"""A module's state_dict, to and from the servers."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TypeAlias

import torch

from varhold._arrays import Array, type_name, unpack
from varhold.client import Client, Snapshot
from varhold.errors import InvalidArgumentError, MismatchError, NotFoundError
from varhold.table import Table
from varhold.torch import _tensors
from varhold.torch.embedding import TableModule
from varhold.variable import Variable

Entry: TypeAlias = torch.Tensor | TableModule


def entries_of(module: torch.nn.Module) -> dict[str, Entry]:
    """Parameters, buffers and tables by key. What is tied appears once, under its first key."""
    tables: dict[int, TableModule] = {}
    for each in module.modules():
        if isinstance(each, TableModule) and tables.setdefault(id(each.weight), each) is not each:
            raise InvalidArgumentError("two modules share a table's weight; use one module twice")
    found: dict[int, tuple[str, Entry]] = {}
    for key, value in module.state_dict(keep_vars=True).items():
        if torch.nn.parameter.is_lazy(value):
            raise InvalidArgumentError(f"{key!r} has no shape yet; run the module once first")
        if key.rpartition(".")[2] != "_extra_state":
            found.setdefault(id(value), (key, tables.get(id(value), value)))
    return dict(found.values())


def scoped(scope: str | None, key: str) -> str:
    return f"{scope}/{key}" if scope else key


def array_of(tensor: torch.Tensor) -> Array:
    return unpack(_tensors.pack(tensor))


def publish(
    client: Client, topic: str, source: torch.nn.Module | Mapping[str, torch.Tensor]
) -> int:
    """Publishes this process's values of a module or state_dict, and gives the new version.

    They are stored as the variables "TOPIC/KEY". A model that is trained on the servers is there
    already, so Optimizer.publish() sends nothing but its buffers.
    """
    is_module = isinstance(source, torch.nn.Module)
    entries = entries_of(source) if is_module else source
    stored = {variable.name: variable for variable in client.variables(f"{topic}/")}
    values: dict[Variable, Array] = {}
    for key, entry in entries.items():
        if not isinstance(entry, torch.Tensor):
            cause = "is a table; use Optimizer.publish()" if is_module else "is no tensor"
            raise InvalidArgumentError(f"{key!r} {cause}")
        name, value = scoped(topic, key), array_of(entry)
        variable = stored.get(name) or client.create(name, shape=value.shape, dtype=value.dtype)
        _check_fit(key, entry, variable)
        values[variable] = value
    client.assign(values)
    return client.publish(topic, values)


def load(module: torch.nn.Module, source: Snapshot | Client, scope: str | None = None) -> None:
    """Sets a module's parameters and buffers from a published version, or from the live store.

    Its embeddings then read the source's tables, so keep a snapshot open while they are used.
    `scope` is needed only if the source holds the module's keys under several.
    """
    entries = entries_of(module)
    client = source if isinstance(source, Client) else source._client
    stored = {v.name: v for v in source.variables()} if isinstance(source, Client) else source
    prefix = _find_prefix(entries, stored) if scope is None else scoped(scope, "")
    for key, entry in entries.items():
        if prefix + key not in stored:
            raise NotFoundError(f"there is no {prefix + key!r} to load")
        _check_fit(key, entry, stored[prefix + key])
    dense = {key: entry for key, entry in entries.items() if isinstance(entry, torch.Tensor)}
    _tensors.read_into(client, [stored[prefix + key] for key in dense], list(dense.values()), 0)
    for key, entry in entries.items():
        if isinstance(table := stored[prefix + key], Table):
            entry._use(table, learns=False)


def _find_prefix(keys: Collection[str], names: Collection[str]) -> str:
    """The scope, with its slash, under which `names` has the most of the keys."""
    first = next(iter(keys), "")
    found = [name.removesuffix(first) for name in names if f"/{name}".endswith(f"/{first}")]
    whole = [prefix for prefix in found if all(prefix + key in names for key in keys)]
    if len(whole) > 1:
        scopes = " and ".join(repr(prefix[:-1]) for prefix in whole[:2])
        raise InvalidArgumentError(f"the scopes {scopes} both hold this model; name one")
    return next(iter(whole or found), "")


def _check_fit(key: str, entry: Entry, variable: Variable) -> None:
    def described(is_table: bool, dtype: str, shape: Collection[int]) -> str:
        return f"{'a table of ' if is_table else ''}{dtype} {list(shape)}"

    is_table = isinstance(entry, TableModule)
    tensor = entry.weight if is_table else entry
    here = described(is_table, str(tensor.dtype).removeprefix("torch."), tensor.shape)
    there = described(isinstance(variable, Table), type_name(variable.dtype), variable.shape)
    if here != there:
        raise MismatchError(f"{key!r} is {here}, but the stored {variable.name!r} is {there}")
