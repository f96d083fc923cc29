"""What a report remembers of the events. It takes bounded memory, however many there are."""

import threading
import time
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from shoal.runtime.events import OUTSIDE, RECOVERING, Progress

Point = TypeVar("Point")

_MOST_POINTS, _MOST_SPANS, _MOST_WORKERS, _MOST_STEPS, _MOST_PHASES, _MOST_RUNS = 200, 800, 32, 40, 30, 3
_MOST_BARS, _MOST_FUNCTIONS = 64, 12
OTHERS = "others"


class Series(Generic[Point]):
    """Evenly spaced points, and the latest."""

    def __init__(self) -> None:
        self.count, self._stride = 0, 1
        self._kept: list[Point] = []
        self._latest: list[Point] = []

    def add(self, point: Point) -> None:
        is_kept, self.count = self.count % self._stride == 0, self.count + 1
        self._latest = [] if is_kept else [point]
        if is_kept:
            if len(self._kept) == _MOST_POINTS:
                self._kept, self._stride = self._kept[::2], 2 * self._stride
            self._kept.append(point)

    @property
    def points(self) -> list[Point]:
        return self._kept + self._latest


class Timeline:
    """Each worker's spans of each kind. As they grow many, ever wider gaps between them are closed."""

    def __init__(self) -> None:
        self.spans: dict[str, dict[str, list[list[float]]]] = {}
        self._count, self._gap = 0, 0.0

    def add(self, worker: str, kind: str, start: float, end: float) -> None:
        worker = worker if worker in self.spans or len(self.spans) < _MOST_WORKERS else OTHERS
        self._append(self.spans.setdefault(worker, {}).setdefault(kind, []), start, end)
        while self._count > _MOST_SPANS:
            self._count, self._gap = 0, max(2 * self._gap, end / 10_000, 1e-6)
            for spans in (spans for kinds in self.spans.values() for spans in kinds.values()):
                old, spans[:] = sorted(spans), []
                for span in old:
                    self._append(spans, *span)

    def _append(self, spans: list[list[float]], start: float, end: float) -> None:
        if spans and start - spans[-1][1] <= self._gap:
            spans[-1] = [min(start, spans[-1][0]), max(end, spans[-1][1])]
        else:
            spans.append([start, end])
            self._count += 1


class PartitionSizes(NamedTuple):
    name: str
    unit: str
    count_in_all: int
    mean: float
    #: The largest, in falling order.
    sizes: list[float]

    @property
    def skew(self) -> float:
        return self.sizes[0] / self.mean


@dataclass
class SuperstepSeries:
    name: str
    supersteps: Series[dict[str, Any]] = field(default_factory=Series)


class History:
    def __init__(self, budget: int) -> None:
        self.budget = budget
        #: Held while an event is taken in, and by a reader.
        self.lock = threading.Lock()
        self._began = time.monotonic()
        self._phase, self._since = OUTSIDE, 0.0
        self._is_searching = False
        self._seconds: dict[str, float] = {}
        self.timeline, self.counts = Timeline(), Counter[str]()
        self.steps: dict[int, dict[str, Any]] = {}
        self.inputs: deque[str] = deque(maxlen=10)
        self.runs: deque[SuperstepSeries] = deque(maxlen=_MOST_RUNS)
        self.searches: deque[Series[tuple[float, dict[str, float]]]] = deque(maxlen=_MOST_RUNS)
        #: Those whose largest is furthest above the mean.
        self.partition_sizes: list[PartitionSizes] = []
        self.interpreted: dict[str, str] = {}
        #: By role and name, how many calls of a MapReduce function ran compiled, and how many in Python.
        self.calls: dict[tuple[str, str], tuple[int, int]] = {}
        #: The time, memory, scratch space and CPU time.
        self.usage: Series[tuple[float, int, int, float]] = Series()
        self.peak_memory = self.peak_spill = 0

    def now(self) -> float:
        return time.monotonic() - self._began

    def phases(self) -> dict[str, float]:
        """The seconds from each report of progress to the next, by stage."""
        return self._seconds | {self._phase: self._seconds.get(self._phase, 0) + self.now() - self._since}

    def on_progress(self, progress: Progress) -> None:
        phase = f"running {progress.unit}" if progress.stage == "running" else progress.stage
        with self.lock:
            self.counts["recoveries"] += progress.stage == RECOVERING
            if progress.figures:
                self._add_to_search(progress.figures)
            if phase != self._phase:
                self._seconds, self._since = self.phases(), self.now()
                self._phase = phase if phase in self._seconds or len(self._seconds) < _MOST_PHASES else OTHERS

    def observe(self, kind: str, facts: dict[str, Any]) -> None:
        with self.lock:
            self.counts[kind] += 1
            getattr(self, f"_{kind}")(**facts)

    def sample(self, memory: int, spill: int) -> None:
        with self.lock:
            self.usage.add((self.now(), memory, spill, time.process_time()))
            self.peak_memory, self.peak_spill = max(self.peak_memory, memory), max(self.peak_spill, spill)

    def _busy(self, worker: str, seconds: float, ago: float = 0.0, kind: str = "work") -> None:
        end = max(self.now() - ago, 0)
        self.timeline.add(worker, kind, max(end - seconds, 0), end)

    def _attempt(self, task: str, worker: str, seconds: float, role: str, outcome: str) -> None:
        self.counts.update([role, outcome])
        self._busy(worker, seconds, kind=outcome if outcome in ("lost", "failed") else role)

    def _input(self, label: str) -> None:
        if label not in self.inputs:
            self.inputs.append(label)

    def _step(self, number: int, **facts: Any) -> None:
        self.steps[number] = facts
        if len(self.steps) > _MOST_STEPS:
            del self.steps[next(iter(self.steps))]

    def _program(self, name: str) -> None:
        self.runs.append(SuperstepSeries(name))

    def _superstep(self, **facts: Any) -> None:
        if self.runs:
            self.runs[-1].supersteps.add(facts)

    def _add_to_search(self, figures: dict[str, float]) -> None:
        if not self._is_searching:
            self.searches.append(Series())
        self._is_searching = True
        self.searches[-1].add((self.now(), figures))

    def _searched(self, **figures: float) -> None:
        self._add_to_search(figures)
        self._is_searching = False

    def _partitions(self, name: str, unit: str, sizes: list[float]) -> None:
        if len(sizes) > 1 and (total := sum(sizes)):
            largest = sorted(sizes, reverse=True)[:_MOST_BARS]
            self.partition_sizes.append(PartitionSizes(name, unit, len(sizes), total / len(sizes), largest))
            self.partition_sizes = sorted(
                self.partition_sizes, key=lambda output: output.mean - output.sizes[0]
            )[:_MOST_RUNS]

    def _function(self, role: str, name: str, compiled: int, interpreted: int) -> None:
        if (role, name) in self.calls or len(self.calls) < _MOST_FUNCTIONS:
            before = self.calls.get((role, name), (0, 0))
            self.calls[role, name] = before[0] + compiled, before[1] + interpreted

    def _interpreted(self, name: str, reason: str, is_asked_for: bool) -> None:
        if len(self.interpreted) < _MOST_RUNS:
            self.interpreted[name] = reason
