"""Compiles a program while its graph is still being read.

Machine code depends on the program's types and not on the graph, bar its columns and whether it has weights.
So it is compiled for a graph with no vertices, and the real run finds it in this process.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import Context
from queue import SimpleQueue
from typing import Any

import pyarrow as pa

from shoal.graph.engine.program_run import ProgramRun
from shoal.graph.engine.run import Schedule, runner_class
from shoal.graph.engine.runner import RunSetup
from shoal.graph.ids.dictionary import IdDictionary
from shoal.graph.ingest.build import weight_listener
from shoal.graph.program.declaration import declaration_of
from shoal.graph.program.parameters import bound_to
from shoal.graph.storage.edges import EdgeList
from shoal.graph.storage.store import Origin, Store
from shoal.jit.kernel import import_compiler
from shoal.jit.program import NativeProgram
from shoal.runtime.cancellation import start_thread

_WAKE_SECONDS = 0.1
#: The reader's threads wait this long for the GIL after each kernel.
_SWITCH_SECONDS = 0.0002
#: As for a saved graph, which opens at once.
_NOTHING_READ = object()


class _AnyIds(IdDictionary):
    def index(self, wanted: Any, role: str) -> int:
        return 0


@contextmanager
def compiling_ahead(program: Any, schedule: Schedule) -> Iterator[None]:
    """Compile during the block, and wait for that at its end unless the block fails."""
    weights: SimpleQueue[Any] = SimpleQueue()
    thread = Context().run(start_thread, _compile, program, schedule, weights.get)  # It reports no progress.
    token, interval = weight_listener.set(weights.put), sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
        weight_listener.reset(token)
        weights.put(_NOTHING_READ)
    while thread.is_alive():
        thread.join(_WAKE_SECONDS)  # for Ctrl-C


def _compile(program: Any, schedule: Schedule, wait_for_weight: Callable[[], Any]) -> None:
    with suppress(Exception):  # The real run meets the same fault, and reports it.
        import_compiler()
        declaration, ids = declaration_of(program), _AnyIds(pa.array([], pa.int64()))
        bound = bound_to(program, ids)
        reads_columns = "data" in NativeProgram(bound, declaration.entries).names
        if not reads_columns and (weight := wait_for_weight()) is not _NOTHING_READ:
            store = Store(ids, EdgeList([]), True, Origin("no graph"), weight=weight)
            ProgramRun(
                RunSetup(store, bound, declaration, 0),
                runner_class(store, program, declaration, schedule),
                True,
            )
