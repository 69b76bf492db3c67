"""Clients of a cluster of servers, or of a store that is served inside this process."""

from __future__ import annotations

import atexit
import math
import numbers
import os
import sys
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, overload

from varhold import _store
from varhold._arrays import Array, as_dtype, code_of, pack
from varhold._resource import Path, Resource, listed
from varhold.checkpoint import Progress, Report
from varhold.errors import Error, InvalidArgumentError, NotFoundError
from varhold.job import Job, consistency
from varhold.optimizers import Optimizer
from varhold.pending import Pending, start_reads
from varhold.table import Table, pack_pages, settings_to_json, wrap
from varhold.variable import Read, Variable, layout, read_whole, write_flags

if TYPE_CHECKING:
    from varhold.graph import Graph
    from varhold.session import Session

Key = Variable | str
Values = Mapping[Variable, Any] | Mapping[str, Any]


def connect(
    cluster: Path | Iterable[str] | None = None,
    *,
    timeout: float = 60,
    key_file: Path | None = None,
    bfloat16: bool = False,
) -> Client:
    """Connects to servers, and waits for those that have not started yet.

    `cluster` is "HOST:PORT,HOST:PORT", a list of such addresses, or a JSON file in TF_CONFIG's
    shape. By default it comes from VARHOLD_CLUSTER or TF_CONFIG. A call fails after `timeout`
    seconds without a sign of life from a server. With `bfloat16`, gradients and weights travel
    rounded, in half the bytes.
    """
    if not (cluster is None or isinstance(cluster, (str, os.PathLike))):
        cluster = ",".join(cluster)
    connected = _store.connect(False, cluster, _checked(timeout), key_file, bfloat16, None)
    return Client(*connected, timeout)


def open(
    directory: Path | None = None, *, timeout: float = 60, memory: int | str | None = None
) -> Client:
    """Serves the store in `directory` inside this process. With None it is a temporary one.

    `memory` is what each shard may take: bytes, or a size such as "3G".
    """
    size = None if memory is None else str(memory)
    return Client(*_store.connect(True, directory, _checked(timeout), None, False, size), timeout)


def _checked(timeout: float) -> float:
    if not timeout > 0:
        raise InvalidArgumentError(f"the timeout must be above 0 seconds, not {timeout}")
    return timeout


def _json_of(optimizer: Optimizer | None) -> str | None:
    if not (optimizer is None or isinstance(optimizer, Optimizer)):
        raise InvalidArgumentError("optimizer must be one of varhold's, such as varhold.Adam()")
    return optimizer.to_json() if optimizer else None


class Client(Resource):
    """A connection to the store, from connect() or open(). Any number of threads may share one.

    Closing it flushes, and closes its sessions and snapshots. So does the end of the program.
    """

    def __init__(self, handle: _store.Handle, servers: list[str], timeout: float) -> None:
        self._handle = handle
        self._timeout = timeout
        self.servers = tuple(servers)
        _clients.add(self)

    def __repr__(self) -> str:
        return self._repr(",".join(self.servers))

    @property
    def timeout(self) -> float:
        return self._timeout

    @timeout.setter
    def timeout(self, seconds: float) -> None:
        _store.set_timeout(self._handle, _checked(seconds))
        self._timeout = seconds

    def flush(self) -> None:
        """Waits until every earlier write is on disk, and raises the first refusal, if any."""
        _store.flush(self._handle)

    def stop_servers(self) -> None:
        """Makes every server store what it holds and exit, and closes the client."""
        _store.stop_servers(self._handle)
        self.close()

    # Variables.

    @overload
    def create(
        self, name: str, value: Any = ..., *, dtype: Any = ..., shape: Sequence[int] | None = ...,
        optimizer: Optimizer | None = ..., partitions: int | None = ..., axis: int = ...,
        wait: Literal[True] = ...,
    ) -> Variable: ...  # fmt: skip

    @overload
    def create(
        self, name: str, value: Any = ..., *, dtype: Any = ..., shape: Sequence[int] | None = ...,
        optimizer: Optimizer | None = ..., partitions: int | None = ..., axis: int = ...,
        wait: bool,
    ) -> Variable | None: ...  # fmt: skip

    def create(
        self,
        name: str,
        value: Any = None,
        *,
        dtype: Any = None,
        shape: Sequence[int] | None = None,
        optimizer: Optimizer | None = None,
        partitions: int | None = None,
        axis: int = 0,
        wait: bool = True,
    ) -> Variable | None:
        """Creates a variable unless it exists, and gives it either way; with `wait=False`, None.

        Give its first value, or a `shape` for zeros, which are float32 by default. An existing one
        keeps its value. If its type, shape, optimizer or partitioning differ, that is a
        MismatchError. `partitions` cuts it along `axis`; by default only a large one is cut.
        """
        how = (dtype, shape, optimizer, partitions, axis)
        found = self._create(name, value, *how, write_flags(wait))
        return None if found is None else Variable(self, found)

    def start_create(
        self,
        name: str,
        value: Any = None,
        *,
        dtype: Any = None,
        shape: Sequence[int] | None = None,
        optimizer: Optimizer | None = None,
        partitions: int | None = None,
        axis: int = 0,
    ) -> Pending[Variable]:
        handle = self._create(name, value, dtype, shape, optimizer, partitions, axis, _store.START)
        return Pending(handle, lambda _, found: Variable(self, found[0]))

    def _create(
        self, name: str, value: Any, dtype: Any, shape: Sequence[int] | None,
        optimizer: Optimizer | None, partitions: int | None, axis: int, flags: int,
    ) -> Any:  # fmt: skip
        if value is None and shape is None:
            raise InvalidArgumentError(f"give the variable {name!r} a value, or a shape")
        wanted = None if dtype is None else as_dtype(dtype)
        packed = None if value is None else pack(value, wanted)
        zeros = (code_of(as_dtype("float32") if wanted is None else wanted), ())
        code, dims = packed[:2] if packed else zeros
        dims = dims if shape is None else tuple(listed(shape, numbers.Integral))
        settings = _json_of(optimizer)
        cut = layout(partitions, axis, len(dims))
        return _store.create(self._handle, name, packed, code, dims, settings, *cut, flags)

    def create_table(
        self,
        name: str,
        dim: int,
        *,
        dtype: Any = "float32",
        optimizer: Optimizer | None = None,
        pages: Iterable[tuple[Any, ...]] | None = None,
        **settings: Any,
    ) -> Table:
        """Creates a table of rows of `dim` numbers unless it exists, and gives it either way.

        `settings` are those of varhold/table.h: `seed`, `initializer`, `center` and `scale` for a
        row's first value, `admit_after`, `expire_after_steps`, `expire_after_seconds` and
        `max_rows`. A new table appears at once with all of `pages`: (ids, values) pairs, or the
        Pages of a scan. An existing one keeps its rows; a difference is a MismatchError.
        """
        wanted = as_dtype(dtype)
        how = (code_of(wanted), dim, _json_of(optimizer), settings_to_json(settings))
        first = None if pages is None else pack_pages(pages, wanted)
        return Table(self, _store.create_table(self._handle, name, *how, first))

    def __getitem__(self, name: str) -> Variable:
        return wrap(self, _store.find(self._handle, name))

    def get(self, name: str) -> Variable | None:
        try:
            return self[name]
        except NotFoundError:
            return None

    def __contains__(self, name: str) -> bool:
        return self.get(name) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self.names())

    def names(self, prefix: str = "") -> list[str]:
        """The names that start with `prefix`, sorted."""
        return _store.list_variables(self._handle, prefix, True)

    def variables(self, prefix: str = "") -> list[Variable]:
        """The variables whose names start with `prefix`, sorted."""
        return [wrap(self, v) for v in _store.list_variables(self._handle, prefix, False)]

    def start_names(self, prefix: str = "") -> Pending[list[str]]:
        handle = _store.start_list(self._handle, prefix, _store.WITH_TABLES)
        return Pending(handle, lambda _, found: [item[1] for item in found])

    def start_variables(self, prefix: str = "") -> Pending[list[Variable]]:
        handle = _store.start_list(self._handle, prefix, _store.WITH_TABLES)
        return Pending(handle, lambda _, found: [wrap(self, item) for item in found])

    def delete(self, variable: Key, *, wait: bool = True) -> None:
        self._variable(variable).delete(wait=wait)

    def __delitem__(self, name: str) -> None:
        self.delete(name)

    def _variable(self, key: Key) -> Variable:
        if not isinstance(key, Variable):
            return self[key]
        if key._client is not self:
            raise InvalidArgumentError(f"the variable {key.name!r} is of another client")
        return key

    # Many variables in one request to each server. A name costs a round trip that a Variable saves.

    def read(
        self, variables: Iterable[Key | tuple[Key, Any]], out: Iterable[Any] | None = None
    ) -> list[Array]:
        """Reads at one cut across the servers. An item may be (variable, index) for a part."""
        return self._read(variables, out, 0)

    def _read(self, variables: Iterable[Any], out: Iterable[Any] | None, flags: int) -> list[Array]:
        items = listed(variables, (str, Variable))
        if out is None and not any(isinstance(item, tuple) for item in items):
            return read_whole(self, map(self._variable, items), flags)
        reads = self._reads(items, out)
        answers = _store.read(self._handle, [read.request for read in reads], flags)
        return [read.finish(answer) for read, answer in zip(reads, answers, strict=True)]

    def start_read(
        self, variables: Iterable[Key | tuple[Key, Any]], out: Iterable[Any] | None = None
    ) -> Pending[list[Array]]:
        """Starts read(). Leave `out` alone until the result is taken."""
        return start_reads(self, self._reads(variables, out), 0)

    def _reads(self, variables: Iterable[Any], out: Iterable[Any] | None) -> list[Read]:
        items = listed(variables, (str, Variable))
        targets = [None] * len(items) if out is None else list(out)
        if len(targets) != len(items):
            raise InvalidArgumentError(f"out has {len(targets)} arrays for {len(items)} variables")
        parts = (item if isinstance(item, tuple) else (item, None) for item in items)
        return [
            Read(self._variable(key), index, array)
            for (key, index), array in zip(parts, targets, strict=True)
        ]

    def assign(self, values: Values, *, wait: bool = True) -> None:
        """Assigns all of the variables or none."""
        _store.assign_all(self._handle, self._updates(_store.ASSIGN, values, {}), write_flags(wait))

    def add(self, values: Values, *, wait: bool = True) -> None:
        """Adds to all of the variables in one update."""
        _store.update(self._handle, self._updates(_store.ADD, values, {}), write_flags(wait), False)

    def push(self, grads: Values, ids: Values | None = None, *, wait: bool = True) -> None:
        """Pushes all of the gradients in one update. `ids` has the rows of the sparse ones."""
        updates = self._updates(_store.PUSH, grads, ids or {})
        _store.update(self._handle, updates, write_flags(wait), False)

    def _updates(
        self, rule: int, values: Mapping[Any, Any], ids: Mapping[Any, Any]
    ) -> list[_store.Update]:
        for key in ids.keys() - values.keys():
            raise InvalidArgumentError(f"there are ids for {key!r}, but no gradient")
        return [self._variable(k)._request(rule, value, ids.get(k)) for k, value in values.items()]

    def join(
        self,
        job: str,
        *,
        steps: int = 0,
        sync: bool = False,
        quorum: int | None = None,
        staleness: int | None = None,
        wait: float = 30,
        any_share: bool = False,
        rank: int = 0,
        workers: int = 0,
    ) -> Job:
        """Makes this client one of a job's workers. Rank and count default to the environment's.

        With `sync`, the workers' updates are averaged at each step; with `quorum`, the first so
        many. With `staleness`, no worker gets more steps ahead than that. After `wait` seconds the
        others go on without a missing worker, and with `any_share` take over its share of the data,
        which has `steps` batches.
        """
        mode = consistency(sync, quorum, staleness, wait)
        if rank != 0 and workers == 0:
            raise InvalidArgumentError("give the number of workers with the rank")
        found = _store.join(self._handle, job, rank, workers, mode, steps, any_share)
        return Job(self, job, *found)

    # Snapshots.

    def snapshot(self, prefix: str = "") -> Snapshot:
        """Holds the variables whose names start with `prefix` as they are now."""
        return Snapshot(self, *_store.snapshot(self._handle, prefix))

    def publish(self, topic: str, variables: Iterable[Key]) -> int:
        """Stores the variables' present values as the next version of `topic`, and gives that."""
        handles = [self._variable(key)._handle for key in listed(variables, (str, Variable))]
        return _store.publish(self._handle, topic, handles)

    def watch(self, topic: str, after: int = 0, timeout: float | None = None) -> Snapshot:
        """Waits for a version of `topic` above `after`, and holds the newest.

        It waits without end unless given a `timeout`, after which it raises TimedOutError.
        """
        seconds = math.inf if timeout is None else timeout
        return Snapshot(self, *_store.watch(self._handle, topic, after, seconds))

    # Checkpoints.

    def save(
        self,
        path: Path,
        scope: str | None = None,
        *,
        only: str | Iterable[str] | None = None,
        number: int | None = None,
        keep: int = 0,
        shard_bytes: int = 0,
        progress: Progress | None = None,
    ) -> Report:
        """Saves one cut of the store while others go on writing. The path gives the format.

        `scope` saves the variables "SCOPE/KEY" under their keys, and `only` those that match a
        shell pattern. With `number` it saves "PATH-NUMBER", and keeps the last `keep` of that
        series. `progress(bytes_done, bytes_total)` follows it.
        """
        if keep and number is None:
            raise InvalidArgumentError("keep needs a number")
        patterns = None if only is None else listed(only)
        series = (number is not None, number or 0, keep)
        return Report(
            *_store.save(self._handle, path, scope, patterns, shard_bytes, progress, *series)
        )

    def restore(
        self,
        path: Path,
        scope: str | None = None,
        *,
        only: str | Iterable[str] | None = None,
        rename: Mapping[str, str] | None = None,
        partitions: int | None = None,
        replace: bool = False,
        strict: bool = False,
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> Report:
        """Puts a checkpoint's tensors into the store: all of them or, on any failure, none.

        `only` picks keys by shell patterns, `rename` changes their prefixes, and `scope` then makes
        them "SCOPE/KEY". `replace` allows other types and shapes than the stored ones, and `strict`
        refuses missing or extra variables.
        """
        patterns = None if only is None else listed(only)
        selection = (scope, patterns, list((rename or {}).items()), layout(partitions, 0, 0)[0])
        report = _store.restore(self._handle, path, *selection, replace, strict, dry_run, progress)
        return Report(*report)

    # Models.

    def session(
        self,
        model: Path | Graph,
        scope: str | None = None,
        workers: str | Iterable[str] | None = None,
        *,
        keep: bool = False,
        replace: bool = False,
        set: Mapping[str, Any] | None = None,
        plugins: Path | Iterable[Path] = (),
        tags: str | Iterable[str] | None = None,
        seed: int = 0,
        read_only: bool = False,
    ) -> Session:
        """Loads a SavedModel, .meta file, GraphDef or Graph, with its variables in this store.

        `scope` stores the variable "w" as "SCOPE/w". Where the store holds another model under
        those names, `keep` goes on with the stored values and `replace` starts again. `set` gives
        variables other values than the model's. `workers` are addresses of `varhold worker`s.
        """
        from varhold.session import Session  # Only sessions need BLAS.

        return Session(
            self, model, scope, workers, keep, replace, set, plugins, tags, seed, read_only
        )


class Snapshot(Resource, Mapping[str, Variable]):
    """Variables as they were at one cut, by name. Servers hold the values until it is closed."""

    def __init__(
        self, client: Client, handle: _store.Handle, version: int, found: list[_store.Found]
    ) -> None:
        self._client = client
        self._handle = handle
        self._variables = {item[1]: wrap(client, item) for item in found}
        self.version = version  # The published version, or 0.

    def __repr__(self) -> str:
        return self._repr(f"version {self.version}, {len(self)} variables")

    def __getitem__(self, name: str) -> Variable:
        if name not in self._variables:
            raise NotFoundError(f"the snapshot has no variable {name!r}")
        return self._variables[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._variables)

    def __len__(self) -> int:
        return len(self._variables)

    def read(self, out: Mapping[str, Any] | None = None) -> dict[str, Array]:
        """All values but tables' by name or, with `out`, those that it names, in its arrays."""
        dense = (name for name, variable in self.items() if not isinstance(variable, Table))
        names = list(dense if out is None else out)
        values = self._client.read([self[name] for name in names], out and out.values())
        return dict(zip(names, values, strict=True))


_clients: weakref.WeakSet[Client] = weakref.WeakSet()


@atexit.register
def _close_clients() -> None:
    """Exit status 0 promises that every write is stored, and only os._exit() can change it now."""
    failed = False
    for client in list(_clients):
        try:
            client.close()
        except (Error, KeyboardInterrupt) as error:
            print(f"varhold: a write was not confirmed: {error!r}", file=sys.stderr)
            failed = True
    if failed:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(1)
