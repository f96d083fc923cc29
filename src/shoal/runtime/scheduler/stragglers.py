"""When a task is so much slower than its siblings that a second copy may finish first."""

from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from statistics import median

_TIMES_SLOWER = 3
# Below this a delay is as likely to be a process starting, or a library loading.
_LEAST_SECONDS = 2.0


@dataclass(frozen=True, eq=False)
class Siblings:
    """Names a group of tasks, none of which is late while it `is_excused`."""

    is_excused: Callable[[], bool]


@dataclass(slots=True)
class _Group:
    unfinished: int = 0
    finished: int = 0
    seconds: deque[float] = field(default_factory=lambda: deque(maxlen=64))


class RunningTimes:
    """The latest running times in each group that has unfinished tasks. None is no group."""

    def __init__(self) -> None:
        self._groups: dict[Hashable, _Group] = {}

    def expect(self, group: Hashable) -> None:
        if group is not None:
            times = self._groups.get(group) or self._groups.setdefault(group, _Group())
            times.unfinished += 1

    def record(self, group: Hashable, seconds: float) -> None:
        if times := self._groups.get(group):
            times.finished += 1
            times.seconds.append(seconds)

    def leave(self, group: Hashable) -> None:
        if times := self._groups.get(group):
            times.unfinished -= 1
            if not times.unfinished:
                del self._groups[group]

    def is_late(self, group: Hashable, seconds: float) -> bool:
        times = self._groups.get(group)
        if times is None or times.finished < times.unfinished:
            return False
        is_slow = seconds > max(_LEAST_SECONDS, _TIMES_SLOWER * median(times.seconds))
        return is_slow and not (isinstance(group, Siblings) and group.is_excused())
