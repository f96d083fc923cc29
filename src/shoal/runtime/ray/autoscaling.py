"""Asking Ray's autoscaler for machines, and waiting for them.

The demand is a set of pending actors. `request_resources` has one slot for the whole cluster, so it would
replace another program's request, and a driver that was killed would leave its machines running for ever.
"""

import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import ray
from ray._private.ray_constants import DEBUG_AUTOSCALING_STATUS
from ray.autoscaler.v2.utils import is_autoscaler_v2
from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply  # type: ignore[attr-defined]
from ray.experimental.internal_kv import internal_kv_get_gcs_client

from shoal.errors import ClusterError, InputError, warn
from shoal.runtime.cancellation import check_cancelled
from shoal.runtime.engine import Engine
from shoal.runtime.events import report
from shoal.runtime.ray.machines import MachineLimits, Size, one_per_machine

#: How long a machine that the autoscaler is starting may take to join.
STARTING_SECONDS = 600.0
#: How long an autoscaler may take to act on demand, which it reads every five seconds.
_DECIDING_SECONDS = 30.0
#: An autoscaler that started with the cluster shows itself within this time.
_APPEARING_SECONDS = 5.0
#: For a machine that somebody else starts, or that the job can do without.
_JOINING_SECONDS = 60.0
_POLL_SECONDS = 0.25


class Autoscaler(NamedTuple):
    exists: bool
    #: The number of machines that it is starting.
    starting: int


def autoscaler() -> Autoscaler:
    """A cluster that was started by hand has a monitor that reports in the same way, but starts nothing."""
    client = internal_kv_get_gcs_client()
    if is_autoscaler_v2():
        status = GetClusterStatusReply.FromString(client.get_cluster_status())
        state = status.autoscaling_state
        return Autoscaler(
            any(node.instance_id for node in status.cluster_resource_state.node_states),
            len(state.pending_instances) + sum(request.count for request in state.pending_instance_requests),
        )
    text = client.internal_kv_get(DEBUG_AUTOSCALING_STATUS.encode(), None)
    if not (summary := json.loads(text or "{}").get("autoscaler_report")):
        return Autoscaler(False, 0)
    # The monitor makes up a type for each machine from its id.
    if any(re.fullmatch("node_[0-9a-f]{56}", kind) for kind in summary["active_nodes"]):
        return Autoscaler(False, 0)
    return Autoscaler(True, len(summary["pending_nodes"]) + sum(summary["pending_launches"].values()))


def await_machines(
    engine: Engine, limits: MachineLimits, *, after_loss: bool = False, takes_late_ones: bool = False
) -> dict[str, Size]:
    """The machines to start a job on. After a loss, the job goes on with any that are left.

    A job that cannot use machines that join late also waits for those that the autoscaler is starting.
    """
    wanted = 1 if after_loss else _wanted_machines()
    waits_for_more = not (after_loss or takes_late_ones)
    machines = limits.machines()
    if len(machines) >= wanted and not (waits_for_more and autoscaler().starting):
        return machines
    most, joined_at = len(machines), time.monotonic()
    active_at = joined_at
    with _demanding(wanted):
        while True:
            check_cancelled()
            machines, scaler, now = limits.machines(), autoscaler(), time.monotonic()
            report("waiting for machines", len(machines), max(wanted, len(machines)), "machines")
            if len(machines) > most:
                most, joined_at, active_at = len(machines), now, now
            if scaler.starting:
                active_at = now
            if len(machines) >= wanted:
                if not (waits_for_more and scaler.starting) or now - joined_at > _JOINING_SECONDS:
                    return machines
            elif now - joined_at > STARTING_SECONDS:
                reason = f"the autoscaler's machines did not join in {STARTING_SECONDS:g} seconds"
                break
            elif now - active_at > _patience(scaler, expects_others=after_loss or wanted > 1):
                reason = "no autoscaler is starting one" if scaler.exists else "it has no autoscaler"
                break
            time.sleep(_POLL_SECONDS)
    if not machines:
        raise ClusterError(
            f"no machine of the cluster at {engine.cluster} has a CPU for the job, and {reason}; "
            "see `ray status`, or add a machine with `ray start --address`"
        )
    warn(f"the job starts on {len(machines)} of the {wanted} machines in SHOAL_MACHINES; see `ray status`")
    return machines


def _patience(scaler: Autoscaler, *, expects_others: bool) -> float:
    """How long to wait while no machine is starting."""
    if expects_others:
        return _JOINING_SECONDS
    return _DECIDING_SECONDS if scaler.exists else _APPEARING_SECONDS


def _wanted_machines() -> int:
    text = os.environ.get("SHOAL_MACHINES", "").strip() or "1"
    if not re.fullmatch("[0-9]{1,4}", text) or not int(text):
        raise InputError(f"SHOAL_MACHINES must be a whole number from 1 to 9999, not {text!r}")
    return int(text)


class _Reservation:
    """It also keeps the autoscaler from removing an early machine as idle."""


_reservation: Any = ray.remote(enable_task_events=False)(_Reservation)  # type: ignore[call-overload]


@contextmanager
def _demanding(count: int) -> Iterator[None]:
    # A sliver of a CPU rules out a head that has none.
    options = _reservation.options(num_cpus=0.001, resources={one_per_machine(): 1})
    reservations = [options.remote() for _ in range(count)]
    try:
        yield
    finally:
        for reservation in reservations:
            ray.kill(reservation)
