"""Settings for the optimizers that run on the servers, with PyTorch's names and defaults."""

import dataclasses
import json
import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

from varhold import _store
from varhold.errors import InvalidArgumentError


@dataclass(frozen=True)
class Optimizer:
    """Settings only: the state lives beside each variable. docs/optimizers.md has the formulas."""

    kind: ClassVar[str]
    lr: float

    def __post_init__(self) -> None:
        _store.check_optimizer(self.to_json())

    def to_json(self) -> str:
        """The form in which the C library, the shell and checkpoints take the settings."""
        settings: dict[str, Any] = {"kind": self.kind}
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            try:
                if field.name == "betas":
                    settings["beta1"], settings["beta2"] = map(_number, value)
                else:
                    settings[field.name] = bool(value) if field.type is bool else _number(value)
            except (TypeError, ValueError):
                raise InvalidArgumentError(f"{field.name} cannot be {value!r}") from None
        return json.dumps(settings)


def _number(value: Any) -> float | None:
    # JSON has no NaN. The library refuses null with the setting's name.
    return float(value) if math.isfinite(value) else None


@dataclass(frozen=True)
class SGD(Optimizer):
    """Gradient descent, with momentum or Nesterov's if asked."""

    kind = "sgd"
    lr: float = 1e-3
    momentum: float = 0.0
    dampening: float = 0.0
    weight_decay: float = 0.0
    nesterov: bool = False
    _: KW_ONLY
    maximize: bool = False


@dataclass(frozen=True)
class Adagrad(Optimizer):
    """A rate for each element, from the sum of its squared gradients."""

    kind = "adagrad"
    lr: float = 1e-2
    lr_decay: float = 0.0
    weight_decay: float = 0.0
    initial_accumulator_value: float = 0.0
    eps: float = 1e-10
    _: KW_ONLY
    maximize: bool = False


@dataclass(frozen=True)
class RowwiseAdagrad(Adagrad):
    """Adagrad with one accumulator for each row."""

    kind = "rowwise_adagrad"


@dataclass(frozen=True)
class RMSprop(Optimizer):
    """A rate for each element, from a moving average of its squared gradients."""

    kind = "rmsprop"
    lr: float = 1e-2
    alpha: float = 0.99
    eps: float = 1e-8
    weight_decay: float = 0.0
    momentum: float = 0.0
    centered: bool = False
    _: KW_ONLY
    maximize: bool = False


@dataclass(frozen=True)
class Adam(Optimizer):
    """Adam. By rows it follows SparseAdam."""

    kind = "adam"
    lr: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 0.0
    amsgrad: bool = False
    _: KW_ONLY
    maximize: bool = False


@dataclass(frozen=True)
class AdamW(Adam):
    """Adam whose decay shrinks the weights directly."""

    kind = "adamw"
    weight_decay: float = 1e-2


@dataclass(frozen=True)
class FTRL(Optimizer):
    """Follow the regularised leader, as in TensorFlow."""

    kind = "ftrl"
    lr: float = 1e-3
    lr_power: float = -0.5
    initial_accumulator_value: float = 0.1
    l1: float = 0.0
    l2: float = 0.0
    beta: float = 0.0


RMSProp = RMSprop

_BY_KIND: dict[str, type[Optimizer]] = {
    known.kind: known for known in (SGD, Adagrad, RowwiseAdagrad, RMSprop, Adam, AdamW, FTRL)
}


def from_json(text: str) -> Optimizer | None:
    """The reverse of Optimizer.to_json()."""
    settings = json.loads(text)
    kind = settings.pop("kind")
    if "beta1" in settings:
        settings["betas"] = (settings.pop("beta1"), settings.pop("beta2"))
    return None if kind == "none" else _BY_KIND[kind](**settings)
