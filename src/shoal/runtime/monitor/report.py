"""Keeps a report's page current while its block runs, and writes it once more however that ends."""

import os
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from shoal.errors import InputError, ShoalError, warn
from shoal.runtime.durable import replacing_file
from shoal.runtime.events import listening, observing
from shoal.runtime.monitor.history import History
from shoal.runtime.monitor.usage import memory_bytes, spilled_bytes
from shoal.runtime.monitor.words import command_outline

_SAMPLE_SECONDS, _LEAST_REFRESH_SECONDS = 0.25, 2.0
#: Between pages, the job runs for this many times what the last one took.
_REFRESH_SPACING = 200


class LiveReport:
    def __init__(self, path: Path | str | None, budget: int, settings: dict[str, str]) -> None:
        if not isinstance(path, Path) or path.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"report must be a local file whose name ends in .html, not {path}")
        try:
            from shoal.runtime.monitor import page
        except ModuleNotFoundError as error:
            raise ShoalError(
                f"a report needs {error.name}: in a checkout of Shoal, run pip install '.[report]'"
            ) from None
        self._page, self._path, self._history = page, path, History(budget)
        self._settings = {
            "command": command_outline(sys.argv),
            "started": time.strftime("%Y-%m-%d %H:%M:%S"),
            **settings,
        }
        self._is_new = True

    def __enter__(self) -> None:
        if self._is_new:
            try:
                self._save(self._page.bare_page(self._page.RUNNING))
            except OSError as error:
                raise InputError(f"cannot write the report {self._path}: {error.strerror}") from None
        self._is_new, self._ended, self._stack = False, threading.Event(), ExitStack()
        self._stack.enter_context(listening(self._history.on_progress))
        self._stack.enter_context(observing(self._history.observe))
        self._refresher = threading.Thread(target=self._keep_current, daemon=True)
        self._refresher.start()

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, *_: object) -> None:
        self._stack.close()
        self._ended.set()
        self._refresher.join()
        self._history.sample(memory_bytes(), spilled_bytes())
        state = "Finished" if error is None else "Failed" if isinstance(error, Exception) else "Stopped"
        text = f"{type(error).__name__}: {error}" if state == "Failed" else ""
        if problem := self._write(state, text):
            warn(f"cannot write the report {self._path}: {problem}")

    def _keep_current(self) -> None:
        due = time.monotonic() + _LEAST_REFRESH_SECONDS
        while not self._ended.wait(_SAMPLE_SECONDS):
            self._history.sample(memory_bytes(), spilled_bytes())
            if time.monotonic() > due:
                began = time.thread_time()
                self._write(self._page.RUNNING)
                due = time.monotonic() + max(
                    _LEAST_REFRESH_SECONDS, _REFRESH_SPACING * (time.thread_time() - began)
                )

    def _write(self, state: str, error: str = "") -> Exception | None:
        """A full disk, or a plot that cannot be drawn, is no reason to lose the job."""
        try:
            self._save(self._page.page(self._history, state, self._settings, error))
        except Exception as problem:
            with suppress(OSError):
                self._save(self._page.bare_page(state, error))
            return problem
        return None

    def _save(self, text: str) -> None:
        with replacing_file(Path(os.path.realpath(self._path))) as draft:
            draft.write_text(text, "utf-8")
