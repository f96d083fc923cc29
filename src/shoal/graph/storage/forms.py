"""The cache of what has been built from a graph, such as its layout or its rows in one direction."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from shoal.runtime.cancellation import interruptible
from shoal.runtime.group.communicator import communicator

Built = TypeVar("Built")


class Forms:
    """Each form is built once, whichever thread asks first."""

    def __init__(self) -> None:
        self.ready: dict[Hashable, Any] = {}
        #: The keys of the forms that another weight column would make stale.
        self.weighted: set[Hashable] = set()
        self._locks: dict[Hashable, threading.Lock] = {}

    def get(self, key: Hashable, build: Callable[[], Built], *, uses_weights: bool = False) -> Built:
        def build_once() -> Built:
            with self._locks.setdefault(key, threading.Lock()):
                if key not in self.ready:
                    self.put(key, build(), uses_weights=uses_weights)
                return self.ready[key]

        return self.ready[key] if key in self.ready else interruptible(build_once)

    def get_together(self, key: Hashable, build: Callable[[], Built], *, uses_weights: bool = False) -> Built:
        """For a form that takes collectives to build. All workers keep it or none does, to stay in step."""
        if key not in self.ready:
            form = build()
            communicator().all_gather(None)
            self.put(key, form, uses_weights=uses_weights)
        return self.ready[key]

    def put(self, key: Hashable, form: object, *, uses_weights: bool = False) -> None:
        if uses_weights:
            self.weighted.add(key)
        self.ready[key] = form

    def without_weights(self) -> "Forms":
        forms = Forms()
        forms.ready = {key: form for key, form in self.ready.copy().items() if key not in self.weighted}
        return forms
