"""The code of a template, in two tiers. A small job starts with unoptimised code, which is made quickly.

Both tiers come from the same instructions and work on the same memory, so one can take over from the other
between any two calls, and no answer or error depends on which ran.
"""

import threading
import time
import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaWarning
from numba.core.registry import CPUDispatcher, cpu_target

from shoal.jit.cache import cache_on_disk
from shoal.jit.fingerprint import fingerprint
from shoal.jit.libraries import OptimisedLibrary, UnoptimisedLibrary
from shoal.runtime.events import report

#: What a call counts for at least, since optimised code would return to Python less often.
_LEAST_SECONDS = 5e-5


class _Pipeline:
    """Shoal's own compiler, in the place of Numba's, which would begin by loading all that it knows."""

    library_class: Any = OptimisedLibrary

    def __init__(
        self, typing: Any, target: Any, library: Any, given: Any, result: Any, flags: Any, _: Any
    ) -> None:
        self._given, self._flags = given, flags

    def compile_extra(self, function: Any) -> Any:
        import shoal.jit.lowering.everything  # noqa: F401
        from shoal.jit.python.templates import compile_template

        context = cpu_target.target_context
        library = self.library_class(context.codegen(), function.__qualname__)
        library.enable_object_caching()
        with warnings.catch_warnings(action="ignore", category=NumbaWarning):
            return compile_template(function, self._given, context, library, self._flags)


class _UnoptimisedPipeline(_Pipeline):
    library_class = UnoptimisedLibrary


class _Tier(CPUDispatcher):
    def __init__(
        self, function: Callable[..., Any], options: dict[str, Any], pipeline: type[_Pipeline]
    ) -> None:
        super().__init__(function, {}, options, pipeline)
        cache_on_disk(self, cache(lambda: fingerprint(function, pipeline.__name__)))

    @global_compiler_lock
    def compile(self, given: Any) -> Any:
        self._compiler._failed_cache.clear()  # A failure that is remembered would teach no lesson.
        return super().compile(given)


class TemplateDispatcher(_Tier):
    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function, options, _Pipeline)
        self.unoptimised = _Tier(function, options, _UnoptimisedPipeline)
        self._warming: dict[tuple[Any, ...], _WarmingCode] = {}

    def has_compiled(self, given: tuple[Any, ...]) -> bool:
        return given in self.overloads or given in self._warming

    @global_compiler_lock
    def compile_quickly(self, given: tuple[Any, ...], seconds: float) -> Callable[..., Any]:
        """Unless optimised code is at hand, what it gives runs unoptimised for so many seconds."""
        if given not in self._warming:
            if given in self.overloads or self._cache.holds(given, self.targetctx):
                return self.compile(given)
            self._warming[given] = _WarmingCode(
                self.unoptimised.compile(given), partial(self.compile, given), seconds
            )
        return self.overloads[given].entry_point if given in self.overloads else self._warming[given]


class _WarmingCode:
    def __init__(
        self, code: Callable[..., Any], optimise: Callable[[], Callable[..., Any]], seconds: float
    ) -> None:
        self._code, self._optimise, self._seconds_left = code, optimise, seconds
        #: The thread that takes it optimises the code, while the others go on.
        self._turn = threading.Lock()
        self.is_unoptimised = True

    def __call__(self, *arguments: Any) -> Any:
        started = time.perf_counter()
        result = self._code(*arguments)
        self._seconds_left -= max(time.perf_counter() - started, _LEAST_SECONDS)
        # Even after the last call, or a job of one long call would be slow every time.
        if self._seconds_left <= 0 and self._turn.acquire(blocking=False):
            report("compiling")
            self._code, self.is_unoptimised = self._optimise(), False
        return result
