"""Sessions: TensorFlow graphs that run with their variables on the servers."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np

from varhold import _graph, _store
from varhold._arrays import Array, DType, Packed, Shape, dtype_of, pack, unpack
from varhold._resource import Path, Resource, listed
from varhold.checkpoint import Progress
from varhold.errors import InvalidArgumentError
from varhold.graph import Graph
from varhold.job import consistency

if TYPE_CHECKING:
    from varhold.client import Client

Names = str | Iterable[str]


class Port(NamedTuple):
    """An input or output of a signature. -1 is an unknown size, and None an unknown rank."""

    tensor: str
    dtype: DType
    shape: Shape | None


class Signature(NamedTuple):
    inputs: dict[str, Port]
    outputs: dict[str, Port]


class LoopState(NamedTuple):
    """Where training or evaluation stands."""

    first_step: int  # The steps that were done before this call.
    step: int
    last_step: int
    examples: int  # In this call, by this worker.
    seconds: float
    values: dict[str, Array]

    @property
    def examples_per_second(self) -> float:
        return self.examples / self.seconds if self.seconds else 0.0


def _result(packed: Packed) -> Array:
    # The session may go on using that memory, and callers expect arrays of their own.
    return unpack(packed).copy()


def _loop_state(*fields: Any) -> LoopState:
    first_step, step, last_step, examples, seconds, names, tensors = fields
    values = {name: _result(t) for name, t in zip(names, tensors, strict=True) if t is not None}
    return LoopState(first_step, step, last_step, examples, seconds, values)


def _setting(name: str, value: Any) -> str:
    def plain(item: Any) -> Any:
        return item.decode() if isinstance(item, bytes) else np.asarray(item).tolist()

    return f"{name}={json.dumps(value, default=plain)}"


def _loading(plugins: Path | Iterable[Path], tags: Names | None) -> tuple[list[bytes], str | None]:
    paths = [os.fsencode(path) for path in listed(plugins, (str, os.PathLike))]
    return paths, None if tags is None else ",".join(listed(tags))


def describe(
    model: Path, *, plugins: Path | Iterable[Path] = (), tags: Names | None = None
) -> dict[str, Any]:
    """A model's signatures, variables and unsupported ops, with no store and no run."""
    return dict(json.loads(_graph.describe(model, *_loading(plugins, tags))))


def ops() -> list[str]:
    """The names of the built-in ops."""
    return list(json.loads(_graph.list_ops()))


class Session(Resource):
    """A loaded model, from Client.session(). Threads may share one; their calls take turns."""

    def __init__(
        self,
        client: Client,
        model: Path | Graph,
        scope: str | None,
        workers: Names | None,
        keep: bool,
        replace: bool,
        settings: Mapping[str, Any] | None,
        plugins: Path | Iterable[Path],
        tags: Names | None,
        seed: int,
        read_only: bool,
    ) -> None:
        if keep and replace:
            raise InvalidArgumentError("give keep or replace, not both")
        self._client = client
        self._model = model
        self._feed_types: dict[str, int] = {}
        self._signatures: dict[str, Signature] = {}
        options = (
            scope,
            workers.split(",") if isinstance(workers, str) else list(workers) if workers else None,
            keep,
            replace,
            [_setting(name, value) for name, value in (settings or {}).items()],
            *_loading(plugins, tags),
            seed,
            read_only,
        )
        if isinstance(model, Graph):
            with model._lock:
                self._handle = _graph.open_session(client._handle, None, model._handle, *options)
        else:
            self._handle = _graph.open_session(client._handle, model, None, *options)

    def __repr__(self) -> str:
        return self._repr(f"of {self._model!r}")

    def bind(self) -> None:
        """Puts the model's variables in the store, unless they are there. The first run does so."""
        _graph.bind(self._handle)

    def signature(self, key: str = "serving_default") -> Signature:
        if key not in self._signatures:
            inputs, outputs = (
                {name: Port(tensor, dtype_of(code), shape) for name, tensor, code, shape in ports}
                for ports in _graph.signature(self._handle, key)
            )
            self._signatures[key] = Signature(inputs, outputs)
        return self._signatures[key]

    @overload
    def run(
        self, fetches: str, feeds: Mapping[str, Any] | None = ..., targets: Names = ...
    ) -> Array: ...

    @overload
    def run(
        self,
        fetches: list[str] | tuple[str, ...] = ...,
        feeds: Mapping[str, Any] | None = ...,
        targets: Names = ...,
    ) -> list[Array]: ...

    def run(
        self, fetches: Names = (), feeds: Mapping[str, Any] | None = None, targets: Names = ()
    ) -> Array | list[Array]:
        """Gives the values of `fetches`, which name tensors or variables, and runs `targets`."""
        packed = [(name, self._pack(name, value, None)) for name, value in (feeds or {}).items()]
        answers = _graph.run(self._handle, listed(fetches), packed, listed(targets))
        values = [_result(answer) for answer in answers]
        return values[0] if isinstance(fetches, str) else values

    def call(self, signature: str, feeds: Mapping[str, Any] | None = None) -> dict[str, Array]:
        """Runs a signature. Feeds and results are named by its keys."""
        packed = [(key, self._pack(key, value, signature)) for key, value in (feeds or {}).items()]
        answers = _graph.call(self._handle, signature, packed)
        return dict(zip(self.signature(signature).outputs, map(_result, answers), strict=True))

    def train(
        self,
        feeds: Mapping[str, Any],
        *,
        batch: int,
        steps: int = 0,
        epochs: float = 0,
        targets: Names = (),
        signature: str | None = None,
        fetches: Names = (),
        rank: int = 0,
        workers: int = 0,
        sync: bool = False,
        quorum: int | None = None,
        staleness: int | None = None,
        wait: float = 30,
        checkpoint: Path | None = None,
        checkpoint_steps: int = 0,
        checkpoint_seconds: float = 0,
        checkpoint_keep: int = 5,
        progress: Callable[[LoopState], object] | None = None,
        notice: Callable[[str], object] | None = None,
    ) -> LoopState:
        """Trains like `varhold train`: up to a step, from the step that the store has.

        A feed is an array of examples, or the path of a file. `progress` is called at each step,
        and may raise to stop. `notice` gets lines for the user, such as where the run resumes.
        `sync`, `quorum`, `staleness` and `wait` are as in Client.join().
        """
        loop = self._loop(feeds, signature, fetches, batch, progress, notice)
        mode = consistency(sync, quorum, staleness, wait)
        job = (listed(targets), steps, epochs, rank, workers, mode)
        saving = (checkpoint, checkpoint_steps, checkpoint_seconds, checkpoint_keep)
        return _loop_state(*_graph.train(self._handle, loop, *job, *saving))

    def eval(
        self,
        feeds: Mapping[str, Any],
        fetches: Names = (),
        *,
        signature: str | None = None,
        batch: int = 0,
        progress: Callable[[LoopState], object] | None = None,
    ) -> dict[str, Array]:
        """Runs over every example once, and writes nothing. A scalar fetch gives its mean."""
        loop = self._loop(feeds, signature, fetches, batch, progress, None)
        return _loop_state(*_graph.evaluate(self._handle, loop)).values

    def export(self, out: Path, *, progress: Progress | None = None) -> None:
        """Writes the model with the store's values, for TensorFlow to load like the original."""
        _graph.export(self._handle, out, progress)

    def _loop(
        self,
        feeds: Mapping[str, Any],
        signature: str | None,
        fetches: Names,
        batch: int,
        progress: Callable[[LoopState], object] | None,
        notice: Callable[[str], object] | None,
    ) -> tuple[Any, ...]:
        sources = [
            (name, value, None)
            if isinstance(value, (str, os.PathLike))
            else (name, None, self._pack(name, value, signature, any_array=True))
            for name, value in feeds.items()
        ]
        report = progress and (lambda *fields: progress(_loop_state(*fields)))
        return sources, signature, listed(fetches), batch, report, notice

    def _pack(
        self, name: str, value: Any, signature: str | None, any_array: bool = False
    ) -> Packed:
        """With `any_array`, an array's type is for the library to judge, as a file's would be."""
        dtype = (
            None if any_array and isinstance(value, np.ndarray) else self._dtype(name, signature)
        )
        try:
            return pack(value, dtype)
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"feed {name!r}: {error}") from None

    def _dtype(self, name: str, signature: str | None) -> DType | None:
        if signature is not None:
            port = self.signature(signature).inputs.get(name)
            return port.dtype if port else None
        if name not in self._feed_types:
            self._feed_types[name] = _graph.feed_dtype(self._handle, name)
        code = self._feed_types[name]
        return None if _store.dtype_name(code) == "unknown" else dtype_of(code)
