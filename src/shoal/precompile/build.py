"""Compiles every declared kernel, and whatever else the rehearsal calls, on all cores."""

import gc
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from operator import call
from typing import Any

from shoal.jit.kernel import Kernel, Template, all_kernels
from shoal.jit.precompiled.loading import LoadedEntry, fitting_levels, is_provided
from shoal.jit.precompiled.naming import name_of
from shoal.jit.precompiled.stored import LEVELS, Entries, StoredEntry, read_level, write_level
from shoal.jit.program import NativeProgram
from shoal.precompile.rehearsal import SCENES
from shoal.runtime.machine import usable_cores

#: Each process imports Numba, and compiles the shared helpers again.
_MOST_PROCESSES = 6

#: By kernel name and symbol, the entry for each level.
_Made = dict[tuple[str, str], dict[str, StoredEntry]]


def precompile() -> None:
    """It does nothing if the code is up to date."""
    if all(map(read_level, LEVELS)):
        return
    made: _Made = {}
    jobs = [partial(_record, scene) for scene in SCENES]
    jobs += [partial(_compile_declared, place) for place in range(len(_declared()))]
    with ProcessPoolExecutor(min(usable_cores(), _MOST_PROCESSES), get_context("spawn"), _set_up) as pool:
        for found in pool.map(call, jobs):
            made |= found
    for level in LEVELS:
        entries: Entries = {}
        for (name, _), by_level in sorted(made.items()):
            entries.setdefault(name, []).append(by_level[level])
        write_level(level, entries)


def _set_up() -> None:
    """The builder's settings, such as SHOAL_CLUSTER, are not meant for the rehearsal."""
    for name in [*os.environ]:
        if name.startswith(("SHOAL_", "NUMBA_")) and name != "SHOAL_CACHE_DIR":
            del os.environ[name]
    os.environ["SHOAL_CPU"] = "host"
    # Numba optimises its own helpers before they are inlined, and would size their vectors for this machine.
    os.environ |= {"NUMBA_CPU_NAME": fitting_levels()[0], "NUMBA_CPU_FEATURES": ""}
    gc.set_threshold(100_000)


@cache
def _declared() -> list[Kernel]:
    return list(all_kernels())


def _compile_declared(place: int) -> _Made:
    return _keyed(_declared()[place], _declared_entries(_declared()[place]))


def _declared_entries(kernel: Kernel) -> list[dict[str, StoredEntry]]:
    from shoal.jit.precompiled.compiling import compile_declared

    return [compile_declared(kernel, signature) for signature in kernel.signatures]


def _record(scene: Callable[[], None]) -> _Made:
    from shoal.jit.precompiled.compiling import compile_for

    made: _Made = {}

    def record(kernel: Template, arguments: tuple[Any, ...]) -> list[LoadedEntry]:
        if any(isinstance(it, NativeProgram) and not it.is_built_in for it in arguments):
            return []
        found = _declared_entries(kernel) if isinstance(kernel, Kernel) else [compile_for(kernel, arguments)]
        made.update(_keyed(kernel, found))
        return [LoadedEntry(entries[fitting_levels()[0]]) for entries in found]

    Template.recorder = record
    scene()
    return made


def _keyed(kernel: Template, found: Iterable[dict[str, StoredEntry]]) -> _Made:
    if not (name := name_of(kernel.py_func)):
        raise TypeError(f"{kernel.__qualname__} closes over a lambda, or over a value that has no name")
    made: _Made = {}
    for entries in found:
        for entry in entries.values():
            if missing := [symbol for symbol in entry.imports if not is_provided(symbol)]:
                raise TypeError(f"{kernel.__qualname__} needs {', '.join(missing)}, which only Numba has")
            made[name, entry.symbol] = entries
    return made
