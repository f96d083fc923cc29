"""This process's one connection to a cluster. Shoal never starts Ray."""

import atexit
import logging
import os
import re
import socket
import threading
from typing import Any

import ray
from ray._private import ray_constants, worker
from ray._private.services import canonicalize_bootstrap_address

from shoal.errors import ClusterError, InputError
from shoal.runtime.events import report
from shoal.runtime.working_dir import is_in_working_dir

_ANSWER_SECONDS = 5
_JOIN_SECONDS = 60.0
_connecting = threading.Lock()
_joining: list[threading.Thread] = []
_unusable: list[str] = []
_print_as_ray_does = worker.print_to_stdstream


def check_connected() -> None:
    """Call this before Ray, which would start a cluster of its own if it had none."""
    if _unusable or not ray.is_initialized():
        raise ClusterError(_unusable[0] if _unusable else "the connection to the Ray cluster was closed")


def connect(address: str) -> None:
    if _unusable:
        check_connected()
    with _connecting:
        if any(thread.is_alive() for thread in _joining):
            raise ClusterError("Ray is still busy with an earlier attempt to connect; restart Python")
        if ray.is_initialized():
            joined = ray.get_runtime_context().gcs_address
            if address != "auto" and _resolve(address) != _resolve(joined):
                raise ClusterError(
                    f"this process has joined the cluster at {joined}, so cannot use {address}"
                )
            return
        report("connecting to the cluster")
        address = _resolve(address)
        _check_reachable(address)
        _join(address)


def disconnect() -> None:
    """For a process that is about to end, and whose workers have printed nothing.

    Ray's own hook would first wait half a second for their output.
    """
    _unusable.append("Python is exiting")
    ray.shutdown()


def _join(address: str) -> None:
    # Its handler prints a native stack trace on SIGTERM.
    os.environ.setdefault("RAY_DISABLE_FAILURE_SIGNAL_HANDLER", "1")
    # We read a task's error from its report, and Ray would print it again for each of its outputs.
    os.environ.setdefault("RAY_IGNORE_UNHANDLED_ERRORS", "1")
    # Under `uv run`, Ray would upload the current folder, data and all. A job's folder is uploaded already.
    if "RAY_ENABLE_UV_RUN_RUNTIME_ENV" not in os.environ and not is_in_working_dir(os.getcwd()):
        ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
    worker.print_to_stdstream = _print
    failures: list[object] = []

    def join() -> None:
        try:
            ray.init(address, logging_level=logging.ERROR)
        except Exception as error:
            failures.append(error.__cause__ or error)
            ray.shutdown()

    # Off the main thread, Ray leaves Python's handler of SIGTERM alone, and we can stop waiting.
    thread = threading.Thread(target=join, daemon=True, name="shoal")
    thread.start()
    _joining[:] = [thread]
    thread.join(_JOIN_SECONDS)
    if thread.is_alive():
        failures.append(f"no reply in {_JOIN_SECONDS:g} seconds")
    if failures:
        raise ClusterError(
            f"cannot join a Ray cluster at {address}: {failures[0]}\nThe port must be the head's, "
            "and the job must start on one of the cluster's machines, with the same Python and Ray"
        )


def _print(data: dict[str, Any], ignore_prefix: bool) -> None:
    """Ray has no setting that keeps its own reports, such as of a lost machine, off standard output."""
    is_rays = data.get("pid") in ("raylet", "autoscaler", "gcs_server")
    _print_as_ray_does(data | {"is_err": True} if is_rays else data, ignore_prefix)


def _resolve(address: str) -> str:
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address
    # Ray takes "local" as an order to start a cluster, and ray:// as one to send all data through a proxy.
    match = re.fullmatch(r"auto|[^/\s]+:([0-9]{1,5})", address)
    if not match or int(match[1] or 0) > 65535:
        raise InputError(f"cluster must be auto, or the HOST:PORT that `ray start` printed, not {address!r}")
    try:
        return str(canonicalize_bootstrap_address(address))
    except (OSError, ValueError) as error:
        reason = "none runs on this machine" if address == "auto" else error
        raise ClusterError(f"cannot find a Ray cluster at {address}: {reason}. See `ray start`") from None


def _check_reachable(address: str) -> None:
    """Ray itself would try for minutes."""
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _ANSWER_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise ClusterError(
            f"no Ray cluster answers at {address}: {error}. Shoal does not start one; see `ray start`"
        ) from None


def _after_fork() -> None:
    _connecting._at_fork_reinit()  # type: ignore[attr-defined]
    if ray.is_initialized():
        _unusable.append("a forked process cannot use its parent's cluster; start it with spawn instead")
        atexit.unregister(ray.shutdown)  # it would end the parent's job


os.register_at_fork(after_in_child=_after_fork)
# This runs before Ray's own hook, which disconnects while our daemon threads still run.
atexit.register(_unusable.append, "Python is exiting")
