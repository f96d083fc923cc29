"""Marks where a job begins and ends, so that the live line and the report start and stop with it."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache

from shoal.runtime.engine import current_engine, new_report
from shoal.runtime.events import OUTSIDE, is_observed, report

_is_watched = ContextVar("is watched", default=False)
shows_lines = ContextVar("shows lines", default=True)


@contextmanager
def watched(*, shows_line: bool = True) -> Iterator[None]:
    """For every public call that may take long. Only the outermost counts."""
    if _is_watched.get() or threading.current_thread() is not threading.main_thread():
        yield
        return
    with ExitStack() as stack:
        stack.callback(_is_watched.reset, _is_watched.set(True))
        if os.environ.get("SHOAL_REPORT") and (engine := current_engine())._implicit:
            stack.enter_context(_process_report(engine.report))
        in_notebook = hasattr(getattr(sys.modules.get("IPython"), "get_ipython", bool)(), "kernel")
        has_screen = in_notebook or (sys.stderr is not None and sys.stderr.isatty())
        if shows_line and shows_lines.get() and has_screen and os.environ.get("SHOAL_PROGRESS") != "0":
            from shoal.runtime.monitor.line import showing

            stack.enter_context(showing(in_notebook))
        if is_observed():
            report("starting")
            stack.callback(report, OUTSIDE)
        yield


@cache
def _process_report(path: object) -> AbstractContextManager[object]:
    """Jobs outside any Engine's block share one page."""
    return new_report(current_engine())
