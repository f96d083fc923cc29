"""A Ray cluster for one row."""

import secrets
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from benchmarks.harness import interpreter, nodes
from benchmarks.harness.isolation import demand_isolation
from shoal.runtime.machine import usable_memory


@contextmanager
def ray_cluster(
    python: str = sys.executable, environment: Mapping[str, str] | None = None, *, pinned: bool = False
) -> Iterator[dict[str, str]]:
    """A head that runs no tasks, and nodes of one CPU. Gives the variables by which a process finds them.

    If `pinned`, each node's processes keep to a core of their own.
    """
    demand_isolation()
    # Under /tmp, since the names of Ray's sockets must be short.
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True) as folder:
        settings = {
            "RAY_TMPDIR": folder,
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            # Ray then takes loopback for this machine's address.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        process, connection = interpreter.start(python, nodes.serve, {**(environment or {}), **settings})
        with process, connection:
            try:
                connection.send((usable_memory(), pinned))
                address = connection.recv()
            except (EOFError, ConnectionError):
                raise ChildProcessError(f"Ray did not start under {python}") from None
            yield settings | {"RAY_ADDRESS": address}
