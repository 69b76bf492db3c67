"""From the parameter groups of PyTorch's optimizers to the settings of the servers'."""

import dataclasses
from collections.abc import Iterable
from typing import Any, TypeAlias

import torch

from varhold import optimizers
from varhold.errors import InvalidArgumentError, UnsupportedError

Options = dict[str, Any]
Source: TypeAlias = torch.optim.Optimizer | tuple[optimizers.Optimizer, Iterable[torch.Tensor]]

_KINDS: dict[type, type[optimizers.Optimizer]] = {
    torch.optim.SGD: optimizers.SGD,
    torch.optim.Adagrad: optimizers.Adagrad,
    torch.optim.RMSprop: optimizers.RMSprop,
    torch.optim.Adam: optimizers.Adam,
    torch.optim.AdamW: optimizers.AdamW,
    torch.optim.SparseAdam: optimizers.Adam,
}
_SCHEDULED = ("lr", "weight_decay", "momentum", "betas")


class Group:
    """One group. `options` is the dict that PyTorch's optimizer has, and schedulers change."""

    def __init__(self, kind: type[optimizers.Optimizer], options: Options) -> None:
        self.options = options
        names = [field.name for field in dataclasses.fields(kind) if field.name in options]
        first = {name: options[name] for name in names}
        # A scheduler that is already attached has moved the rate.
        self.settings = kind(**{**first, "lr": options.get("initial_lr", options["lr"])})
        self._fixed_names = [name for name in names if name not in _SCHEDULED]
        self._fixed = self._fixed_now()

    def _fixed_now(self) -> list[Any]:
        options = self.options
        beta2 = options["betas"][1] if "betas" in options else None
        return [len(options["params"]), beta2, *(options[name] for name in self._fixed_names)]

    def scalars(self) -> list[float]:
        """The settings that a push carries, as varhold/rule.h orders them."""
        if (now := self._fixed_now()) != self._fixed:
            names = ["params", "betas[1]", *self._fixed_names]
            name = next(n for n, a, b in zip(names, now, self._fixed, strict=True) if a != b)
            raise UnsupportedError(
                f"a group's {name} changed; only lr, weight_decay, momentum and betas[0] can"
            )
        options = self.options
        momentum = options["betas"][0] if "betas" in options else options.get("momentum", 0)
        return [options["lr"], options.get("weight_decay", 0), momentum]


def groups_of(source: Source) -> tuple[list[Group], Options]:
    """The source's groups, and its defaults."""
    if isinstance(source, tuple) and isinstance(source[0], optimizers.Optimizer):
        settings, parameters = source
        defaults = dataclasses.asdict(settings)
        return [Group(type(settings), {"params": list(parameters), **defaults})], defaults
    # A subclass may step in its own way, which the servers would not follow.
    if isinstance(source, tuple) or type(source) not in _KINDS:
        raise UnsupportedError(
            f"the servers cannot run {type(source).__name__}; use one of torch.optim's "
            f"{', '.join(kind.__name__ for kind in _KINDS)}, or (varhold's settings, parameters)"
        )
    if any(state.get("step", 1) for state in source.state.values() if state):
        raise InvalidArgumentError(
            f"this {type(source).__name__} has the state of earlier steps, which the servers "
            "would lack; give a new one"
        )
    source._opt_called = True  # Else its scheduler would warn that it never steps.
    groups = [
        Group(
            optimizers.AdamW if options.get("decoupled_weight_decay") else _KINDS[type(source)],
            options,
        )
        for options in source.param_groups
    ]
    return groups, source.defaults
