"""The two ways to run kernels over frames: compiled and on all threads, or interpreted and on this one."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from shoal.jit.callbacks import deferred_error
from shoal.jit.faults import add_place
from shoal.jit.frames import frame
from shoal.jit.overflow import SumOverflowError, watching_scalars
from shoal.runtime.blame import has_place
from shoal.runtime.memory.manager import evict
from shoal.runtime.threads import parallel_map


class Mode:
    """Serves one run, in which each kernel is always called with the same types."""

    def __init__(
        self,
        *,
        native: bool,
        compiles_quickly: bool = False,
        on_sum_overflow: Callable[[], Exception] | None = None,
    ) -> None:
        """`on_sum_overflow` gives the error for an overflow of the built-in combiner, outside users' code."""
        self.native, self._on_sum_overflow = native, on_sum_overflow
        self.compiles_quickly = compiles_quickly
        self._entries: dict[Any, Any] = {}

    def frame(self, fields: dict[str, Any], *, mutable: bool = False) -> Any:
        return frame(fields, native=self.native, mutable=mutable)

    def call(self, kernel: Any, *arguments: Any) -> Any:
        # Numba's dispatch takes 2 µs for each frame, so it is done once.
        if (entry := self._entries.get(kernel)) is None:
            entry = (
                kernel.code_for(*arguments, quickly=self.compiles_quickly) if self.native else kernel.py_func
            )
            self._entries[kernel] = entry
        try:
            if self.native:
                return entry(*arguments)
            with watching_scalars():
                return entry(*arguments)
        except MemoryError as error:
            raise deferred_error() or error from None
        except Exception as error:
            add_place(error)
            if isinstance(error, SumOverflowError) and self._on_sum_overflow and not has_place(error):
                raise self._on_sum_overflow() from error
            raise

    def may_be_unoptimised(self, kernel: Any) -> bool:
        if (entry := self._entries.get(kernel)) is None:
            return self.compiles_quickly
        return getattr(entry, "is_unoptimised", False)

    def calls_for(self, kernel: Any, span: slice) -> Iterator[slice]:
        """Parts of a span, to call a kernel for in turn.

        Unoptimised code can be replaced only between calls, so none is much longer than all before it.
        """
        start, size = span.start, 1
        while start + size < span.stop and self.may_be_unoptimised(kernel):
            yield slice(start, start + size)
            start, size = start + size, 2 * size
        yield slice(start, span.stop)

    def map(
        self, work: Callable[[Any], Any], items: Sequence[Any], until: Callable[[], bool] = bool
    ) -> list[Any]:
        """As `parallel_map`. Native work must already be off the main thread."""
        if len(items) == 1:
            evict()
            return [work(items[0])]
        if self.native:
            return parallel_map(work, items, until=until)
        outcomes = []
        for item in items:
            outcomes.append(work(item))
            evict()
            if until():
                break
        return outcomes
