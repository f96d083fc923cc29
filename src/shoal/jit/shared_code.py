"""Compiled code on its way between processes, so that one machine of each kind compiles for all.

It travels as the entries of the disk cache. Their keys name the processor and the versions, so an entry that
reaches another kind of machine is never loaded there.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import chain
from typing import TypeAlias, TypeVar

from shoal.runtime.group.communicator import communicator

Outcome = TypeVar("Outcome")

CacheEntries: TypeAlias = dict[str, bytes]


class CodeMissing(BaseException):
    """Something would have to be compiled. It is no Exception, so that it passes the compiler's handlers."""


@dataclass
class SharedCode:
    entries: CacheEntries
    may_compile: bool


shared_code: ContextVar[SharedCode | None] = ContextVar("shared code", default=None)


@contextmanager
def sharing(entries: CacheEntries, *, may_compile: bool = True) -> Iterator[None]:
    """The block also finds code in `entries`, and adds there all that it loads or compiles.

    Unless it `may_compile`, it raises CodeMissing for code that another process could supply.
    """
    token = shared_code.set(SharedCode(entries, may_compile))
    try:
        yield
    finally:
        shared_code.reset(token)


def compile_once(compile: Callable[[], Outcome | None], entries: CacheEntries) -> Outcome | None:
    """A collective. Every worker calls `compile`, but only one of each kind finds its code missing.

    `compile` must call no collective, and may be interrupted and called again. If it gives None on any
    worker, that is the result on all. `entries` are as for `sharing`.
    """
    group = communicator()
    outcome, is_missing = None, True

    def attempt(*, may_compile: bool) -> None:
        nonlocal outcome, is_missing
        with suppress(CodeMissing), sharing(entries, may_compile=may_compile):
            outcome, is_missing = compile(), False

    def gather_states() -> tuple[bool, bool]:
        """Whether any worker lacks the code, and whether it has failed to compile on any."""
        missing, failed = zip(
            *group.all_gather((is_missing, not is_missing and outcome is None)), strict=True
        )
        return any(missing), any(failed)

    attempt(may_compile=group.is_alone)
    is_wanted, has_failed = gather_states()
    if is_wanted and not has_failed:
        supplier, receivers = _roles(is_missing=is_missing, has_entries=bool(entries))
        if group.rank == supplier and is_missing:
            attempt(may_compile=True)
        _, has_failed = gather_states()
        if not has_failed:
            sent = [(rank, dict(entries)) for rank in receivers if group.rank == supplier]
            for received in chain(*group.all_to_all(sent)):
                entries.update(received)
            if is_missing:
                attempt(may_compile=True)
            _, has_failed = gather_states()
    return None if has_failed else outcome


def _roles(*, is_missing: bool, has_entries: bool) -> tuple[int | None, list[int]]:
    """Among the workers of this one's kind, the rank that supplies the code and those that lack it."""
    kind = _machine_kind()
    states = communicator().all_gather((kind, is_missing, has_entries and not is_missing))
    alike = {rank: state for rank, (other, *state) in enumerate(states) if other == kind}
    lacking = [rank for rank, (lacks, _) in alike.items() if lacks]
    holding = [rank for rank, (_, holds) in alike.items() if holds]
    supplier = next(chain(holding, lacking), None)
    return supplier, [rank for rank in lacking if rank != supplier]


def _machine_kind() -> tuple[object, ...]:
    """Equal where compiled code fits. The libraries that a cluster does not already compare are in it."""
    import llvmlite
    from llvmlite import binding

    settings = [os.environ.get(f"NUMBA_{name}") for name in ("CPU_NAME", "CPU_FEATURES", "ENABLE_AVX")]
    features = None
    with suppress(RuntimeError):  # LLVM cannot tell on every system
        features = binding.get_host_cpu_features().flatten()
    processor = binding.get_process_triple(), binding.get_host_cpu_name(), features
    return *processor, *settings, sys.version, llvmlite.__version__
