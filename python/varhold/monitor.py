"""What a cluster is doing."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from typing import Any

from varhold import _store
from varhold._resource import Path
from varhold.errors import InvalidArgumentError


def status(
    cluster: Path | Iterable[str] | None = None,
    *,
    interval: float = 1,
    timeout: float = 2,
    key_file: Path | None = None,
) -> dict[str, Any]:
    """The "servers", "workers", "variables" and "waits" that `varhold status --json` prints.

    `cluster` is as for connect(). Rates are taken over `interval` seconds, which the call lasts.
    A server that is silent for `timeout` seconds is listed as down, with an "error".
    """
    if not (interval > 0 and timeout > 0):
        raise InvalidArgumentError("the interval and the timeout must be above 0 seconds")
    if not (cluster is None or isinstance(cluster, (str, os.PathLike))):
        cluster = ",".join(cluster)
    found: dict[str, Any] = json.loads(_store.status(cluster, interval, timeout, key_file))
    return found
