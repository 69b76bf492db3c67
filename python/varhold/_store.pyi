from collections.abc import Iterator
from typing import Any, TypeAlias, final

from varhold._arrays import Packed, Shape
from varhold._indexing import Box
from varhold._resource import Path
from varhold.checkpoint import Progress

Found: TypeAlias = tuple[Handle, str, int, Shape]
Bags: TypeAlias = tuple[Packed, Packed | None, int]  # Offsets, weights and the pooling.
Read: TypeAlias = (  # The variable, a box, ids and a target; then bags and read_only.
    tuple[Handle, Box | None, Packed | None, Packed | None]
    | tuple[Handle, Box | None, Packed | None, Packed | None, Bags | None, bool]
)
Update: TypeAlias = (  # The rule, the variable, the operand and ids; then bags and scalars.
    tuple[int, Handle, Packed, Packed | None]
    | tuple[int, Handle, Packed, Packed | None, Bags | None, list[float]]
)
PackedPage: TypeAlias = tuple[  # Ids, values, slots, sights and ages.
    Packed, Packed | None, dict[str, Packed], Packed | None, Packed | None
]
_Report: TypeAlias = tuple[str, int, int, list[str], list[str]]
_Entry: TypeAlias = tuple[str, str, Shape, int, list[Box], str | None]

VERSION: str
NO_WAIT: int
PER_SERVER: int
START: int
ASYNCHRONOUS: int
BOUNDED: int
SYNCHRONOUS: int
ASSIGN: int
ADD: int
SUBTRACT: int
MULTIPLY: int
MIN: int
MAX: int
PUSH: int
WITH_TABLES: int
POOL_SUM: int
POOL_MEAN: int
SCAN_VALUES: int
SCAN_ROWS: int
SCAN_CANDIDATES: int

@final
class Handle:
    def close(self) -> None: ...
    def is_closed(self) -> bool: ...

# values.c
def dtype_name(code: int, /) -> str: ...
def dtype_code(name: str, /) -> int: ...
def describe_dlpack(capsule: Any, /) -> tuple[tuple[int, int, int], int, Shape, Shape | None]: ...

# monitor.c
def status(
    cluster: Path | None, interval: float, timeout: float, key_file: Path | None, /
) -> str: ...

# client.c
def connect(
    embedded: bool,
    where: Path | None,
    timeout: float,
    key_file: Path | None,
    bfloat16: bool,
    memory: str | None,
    /,
) -> tuple[Handle, list[str]]: ...
def flush(client: Handle, /) -> None: ...
def set_timeout(client: Handle, seconds: float, /) -> None: ...
def stop_servers(client: Handle, /) -> None: ...
def list_variables(client: Handle, prefix: str, names_only: bool, /) -> list[Any]: ...
def snapshot(client: Handle, prefix: str, /) -> tuple[Handle, int, list[Found]]: ...
def watch(
    client: Handle, topic: str, after: int, seconds: float, /
) -> tuple[Handle, int, list[Found]]: ...
def publish(client: Handle, topic: str, variables: list[Handle], /) -> int: ...

# variable.c
def check_optimizer(json: str, /) -> None: ...
def create(
    client: Handle,
    name: str,
    value: Packed | None,
    dtype: int,
    shape: Shape,
    optimizer: str | None,
    partitions: int,
    axis: int,
    flags: int,
    /,
) -> Any: ...  # Found; None with NO_WAIT; a Handle with START.
def find(client: Handle, name: str, /) -> Found: ...
def move(variable: Handle, partitions: int, axis: int, /) -> Found: ...
def slots(variable: Handle, /) -> dict[str, Found]: ...
def partitions(variable: Handle, /) -> list[tuple[Box, int]]: ...
def definition(variable: Handle, /) -> dict[str, Any] | None: ...
def stat(variable: Handle, /) -> tuple[int, int, str]: ...
def read(client: Handle, reads: list[Read], flags: int, /) -> list[Any]: ...
def update(client: Handle, updates: list[Update], flags: int, fetch: bool, /) -> Packed | None: ...
def assign(variable: Handle, value: Packed, flags: int, /) -> None: ...
def assign_all(client: Handle, writes: list[Update], flags: int, /) -> None: ...
def compare_and_assign(
    variable: Handle, version: int, value: Packed, flags: int, /
) -> bool | None: ...
def set_learning_rate(variable: Handle, rate: float, flags: int, /) -> None: ...
def delete(variable: Handle, flags: int, /) -> None: ...

# pending.c
def start_read(client: Handle, reads: list[Read], flags: int, /) -> Handle: ...
def start_list(client: Handle, prefix: str, flags: int, /) -> Handle: ...
def start_increment(variable: Handle, amount: Packed, /) -> Handle: ...
def start_compare_and_assign(variable: Handle, version: int, value: Packed, /) -> Handle: ...
def poll(pending: Handle, /) -> bool: ...
def finish(pending: Handle, seconds: float, /) -> tuple[list[Packed], list[Found]]: ...

# table.c
def create_table(
    client: Handle,
    name: str,
    dtype: int,
    dim: int,
    optimizer: str | None,
    settings: str,
    pages: Iterator[PackedPage] | None,
    /,
) -> Found: ...
def table_settings(variable: Handle, /) -> str | None: ...
def remove_rows(table: Handle, ids: Packed, flags: int, /) -> None: ...
def count_rows(table: Handle, /) -> tuple[int, int]: ...
def open_scan(table: Handle, fields: int, /) -> tuple[Handle, int, int]: ...
def next_page(scan: Handle, table: Handle, /) -> PackedPage | None: ...

# checkpoint.c
def save(
    client: Handle,
    path: Path,
    scope: str | None,
    patterns: list[str] | None,
    shard_bytes: int,
    progress: Progress | None,
    numbered: bool,
    number: int,
    keep: int,
    /,
) -> _Report: ...
def restore(
    client: Handle,
    path: Path,
    scope: str | None,
    patterns: list[str] | None,
    renames: list[tuple[str, str]],
    partitions: int,
    replace: bool,
    strict: bool,
    dry_run: bool,
    progress: Progress | None,
    /,
) -> _Report: ...
def export_table(table: Handle, path: Path, progress: Progress | None, /) -> int: ...
def newest_checkpoint(path: Path, /) -> tuple[str, int]: ...
def write_checkpoint(
    path: Path, items: list[tuple[str, Packed]], shard_bytes: int, progress: Progress | None, /
) -> None: ...
def open_checkpoint(path: Path, /) -> tuple[Handle, str, str, list[_Entry]]: ...
def read_checkpoint(checkpoint: Handle, name: str, box: Box | None, /) -> Packed: ...
def verify_checkpoint(checkpoint: Handle, progress: Progress | None, /) -> None: ...
def compare_checkpoints(a: Handle, b: Handle, name: str, /) -> tuple[int, float]: ...
def count_nonfinite(value: Packed, /) -> tuple[int, int]: ...
def join(
    client: Handle,
    job: str,
    rank: int,
    workers: int,
    consistency: tuple[int, int, int, float],
    steps: int,
    any_share: bool,
    /,
) -> tuple[Handle, int, int, int]: ...
def member_next(member: Handle, /) -> tuple[int, int]: ...
def member_update(member: Handle, updates: list[Update], flags: int, /) -> None: ...
def member_dropped(member: Handle, /) -> int: ...
