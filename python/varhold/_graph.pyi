from typing import Any, TypeAlias

from varhold._arrays import Packed, Shape
from varhold._resource import Path
from varhold._store import Handle
from varhold.checkpoint import Progress

_Feeds: TypeAlias = list[tuple[str, Packed]]
_Ports: TypeAlias = list[tuple[str, str, int, Shape | None]]

# builder.c
def new_graph() -> Handle: ...
def add_node(graph: Handle, name: str, op: str, inputs: list[str], /) -> None: ...
def add_value(graph: Handle, name: str, value: Packed, is_variable: bool, /) -> None: ...
def add_placeholder(graph: Handle, name: str, dtype: int, shape: Shape | None, /) -> None: ...
def set_device(graph: Handle, node: str, device: str, /) -> None: ...
def set_attribute(
    graph: Handle, node: str, name: str, kind: str, values: list[Any], is_list: bool, /
) -> None: ...
def save_graph(graph: Handle, path: Path, /) -> None: ...

# session.c
def open_session(
    client: Handle,
    path: Path | None,
    graph: Handle | None,
    scope: str | None,
    workers: list[str] | None,
    keep: bool,
    replace: bool,
    settings: list[str],
    plugins: list[bytes],
    tags: str | None,
    seed: int,
    read_only: bool,
    /,
) -> Handle: ...
def bind(session: Handle, /) -> None: ...
def feed_dtype(session: Handle, tensor: str, /) -> int: ...
def signature(session: Handle, key: str, /) -> tuple[_Ports, _Ports]: ...
def run(
    session: Handle, fetches: list[str], feeds: _Feeds, targets: list[str], /
) -> list[Packed]: ...
def call(session: Handle, key: str, feeds: _Feeds, /) -> list[Packed]: ...

# loops.c
def train(
    session: Handle,
    loop: tuple[Any, ...],
    targets: list[str],
    steps: int,
    epochs: float,
    rank: int,
    workers: int,
    consistency: tuple[int, int, int, float],
    checkpoint: Path | None,
    checkpoint_steps: int,
    checkpoint_seconds: float,
    checkpoint_keep: int,
    /,
) -> tuple[Any, ...]: ...
def evaluate(session: Handle, loop: tuple[Any, ...], /) -> tuple[Any, ...]: ...

# model.c
def describe(path: Path, plugins: list[bytes], tags: str | None, /) -> str: ...
def list_ops() -> str: ...
def export(session: Handle, out: Path, progress: Progress | None, /) -> None: ...
