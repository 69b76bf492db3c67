"""The optimizer that leaves a module's parameters, and their updates, to the servers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import torch

from varhold import _store
from varhold.client import Client, connect
from varhold.errors import InvalidArgumentError, UnsupportedError
from varhold.torch import _tensors
from varhold.torch._groups import Group, Source, groups_of
from varhold.torch.embedding import TableModule
from varhold.torch.state import Entry, array_of, entries_of, scoped
from varhold.variable import Variable


class _Trained(NamedTuple):
    """A dense parameter that is in a group."""

    tensor: torch.Tensor
    variable: Variable
    group: Group


class Optimizer(torch.optim.Optimizer):  # type: ignore[misc]
    """Keeps `module` on the servers, which run `optimizers` in place of this process.

    Each key of the module's state_dict becomes a variable or table, "SCOPE/KEY". What is stored
    already wins, so every worker starts from the same values and a restarted one resumes. A step
    pushes all gradients in one write, and reads the dense parameters back in the same round trip.

    An optimizer is one of PyTorch's, or a pair of varhold's settings and parameters. Without a
    `client` it connects as varhold.connect() does. It joins the job named `job`, by default after
    the scope, with the `options` of Client.join(), such as `sync=True` or `staleness=4`.
    """

    def __init__(
        self,
        module: torch.nn.Module,
        *optimizers: Source,
        client: Client | None = None,
        scope: str | None = None,
        job: str | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(module, torch.nn.Module) or not optimizers:
            raise InvalidArgumentError("give a module, and then the optimizers of its parameters")
        parts = [groups_of(source) for source in optimizers]
        self._groups = [group for groups, _ in parts for group in groups]
        self._sources = [each for each in optimizers if isinstance(each, torch.optim.Optimizer)]
        self._source_groups = sum(len(source.param_groups) for source in self._sources)
        self._attached = False
        # Only the defaults that all have, since a group takes on those that it lacks.
        shared = {k: v for k, v in parts[0][1].items() if all(k in other for _, other in parts)}
        super().__init__([group.options for group in self._groups], shared)
        self._attached = True

        self._module = module
        self._owns_client = client is None
        self.client = connect() if client is None else client
        self._create(scope)
        self.job = self.client.join(job or scope or "model", **options)
        self.steps: int = self.job.first_step  # Those of this rank, in earlier runs too.
        self.job.next()
        self.download()

    def _create(self, scope: str | None) -> None:
        entries = entries_of(self._module)
        group_of = {id(p): group for group in self._groups for p in group.options["params"]}
        if group_of.keys() - {id(_parameter_of(entry)) for entry in entries.values()}:
            raise InvalidArgumentError("an optimizer has a parameter that is not the module's")
        self.variables: dict[str, Variable] = {}
        self._trained: list[_Trained] = []
        self._tables: list[tuple[TableModule, Group | None]] = []
        for key, entry in entries.items():
            name, group = scoped(scope, key), group_of.get(id(_parameter_of(entry)))
            settings = group.settings if group else None
            if isinstance(entry, TableModule):
                self.variables[key] = entry._create(self.client, name, key, settings)
                self._tables.append((entry, group))
                continue
            self.variables[key] = self.client.create(name, array_of(entry), optimizer=settings)
            if group:
                self._trained.append(_Trained(entry, self.variables[key], group))

    def __repr__(self) -> str:
        return f"<varhold.torch.Optimizer of {len(self.variables)} variables, step {self.steps}>"

    @property
    def rank(self) -> int:
        return self.job.rank

    @property
    def workers(self) -> int:
        return self.job.workers

    # The step.

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Pushes the gradients, and reads the dense parameters and the prefetched rows.

        It does not wait for the disk; flush() and close() do.
        """
        loss = None if closure is None else torch.enable_grad()(closure)()
        self._check_unchanged()
        _store.member_update(self.job._handle, self._updates(), _store.NO_WAIT)
        self.steps += 1
        self.job.next()
        lookups = [lookup for module, _ in self._tables for lookup in module._advance()]
        tensors = [each.tensor for each in self._trained]
        variables = [each.variable for each in self._trained]
        reads = [lookup.read for lookup in lookups]
        try:
            _tensors.read_into(self.client, variables, tensors, _store.PER_SERVER, reads)
        finally:
            self._note_versions()
        for lookup in lookups:
            lookup.sent = True
        return loss

    def _updates(self) -> list[_store.Update]:
        scalars = {group: group.scalars() for group in self._groups}
        updates: list[_store.Update] = []
        for tensor, variable, group in self._trained:
            grad, ids = tensor.grad, None
            if grad is None:
                continue
            if grad.is_sparse:
                if grad.sparse_dim() != 1:
                    raise UnsupportedError(f"the gradient of {variable.name!r} is not by rows")
                grad, ids = grad._values(), _tensors.pack(grad._indices()[0])
            operand = _tensors.pack(grad)
            updates.append((_store.PUSH, variable._handle, operand, ids, None, scalars[group]))
        for module, in_group in self._tables:
            if in_group and (update := module._take_update(scalars[in_group])):
                updates.append(update)
        return updates

    def zero_grad(self, set_to_none: bool = True) -> None:
        for tensor, _, _ in self._trained:
            if set_to_none or tensor.grad is None:
                tensor.grad = None
            else:
                tensor.grad.detach_().zero_()
        for module, _ in self._tables:
            module.weight.grad = None

    def _note_versions(self) -> None:
        self._versions = [each.tensor._version for each in self._trained]

    def _check_unchanged(self) -> None:
        if sum(len(source.param_groups) for source in self._sources) != self._source_groups:
            raise _late_group()
        for (tensor, variable, _), version in zip(self._trained, self._versions, strict=True):
            if tensor._version != version:
                raise InvalidArgumentError(
                    f"{variable.name!r} was changed in this process, which a step would undo; "
                    "call upload() to store the change, or download() to drop it"
                )

    # The whole state.

    def _dense(self) -> dict[Variable, torch.Tensor]:
        """Looked up each time, since a module may replace a buffer."""
        entries = entries_of(self._module)
        for key in entries.keys() ^ self.variables.keys():
            raise InvalidArgumentError(
                f"the module has gained or lost {key!r} since it was wrapped"
            )
        return {self.variables[k]: v for k, v in entries.items() if isinstance(v, torch.Tensor)}

    def download(self) -> None:
        """Sets the module's dense parameters and buffers to the stored values."""
        dense = self._dense()
        _tensors.read_into(self.client, list(dense), list(dense.values()), _store.PER_SERVER)
        self._note_versions()

    def upload(self) -> None:
        """Stores this process's dense parameters and buffers, as after load_state_dict()."""
        self._assign(self._dense())
        self._note_versions()

    def upload_buffers(self) -> None:
        """Stores this process's buffers, which steps leave alone. Call it before Client.save()."""
        dense = self._dense().items()
        self._assign(
            {v: tensor for v, tensor in dense if not isinstance(tensor, torch.nn.Parameter)}
        )

    def _assign(self, tensors: Mapping[Variable, torch.Tensor]) -> None:
        if tensors:
            self.client.assign({variable: array_of(tensor) for variable, tensor in tensors.items()})

    def publish(self, topic: str) -> int:
        """Publishes the stored model, tables included, with this process's buffers.

        Gives the new version, which readers get by Client.watch() and varhold.torch.load().
        """
        self.upload_buffers()
        return self.client.publish(topic, self.variables.values())

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if self._attached:
            raise _late_group()
        super().add_param_group(param_group)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Takes the groups' options from state_dict(). The rest is on the servers."""
        if state_dict["state"]:
            raise UnsupportedError("an optimizer's state is on the servers; use Client.restore()")
        saved = state_dict["param_groups"]
        if [len(g["params"]) for g in saved] != [len(g["params"]) for g in self.param_groups]:
            raise InvalidArgumentError("the saved optimizer has other groups of parameters")
        # In place, since the wrapped optimizers and their schedulers share these dicts.
        for options, loaded in zip(self.param_groups, saved, strict=True):
            options.update({**loaded, "params": options["params"]})

    # The end.

    def flush(self) -> None:
        """Waits until every step so far is on disk."""
        self.client.flush()

    def close(self) -> None:
        """Flushes, and tells the other workers not to wait. Closes the client if it made that."""
        try:
            self.job.close()
        finally:
            if self._owns_client:
                self.client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _parameter_of(entry: Entry) -> torch.Tensor:
    return entry.weight if isinstance(entry, TableModule) else entry


def _late_group() -> UnsupportedError:
    return UnsupportedError(
        "a group cannot be added later; list its parameters from the start, with "
        "requires_grad off until they should train"
    )
