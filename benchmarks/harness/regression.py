"""Times Shoal's side of each row in this checkout and in another one, by turns.

Both sides run this checkout's benchmark code. Only the interpreter differs, and with it the `shoal` imported.
"""

import hashlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median
from unittest.mock import patch

from benchmarks.harness import results
from benchmarks.harness.answers import Disagreement, check
from benchmarks.harness.calls import Call, GraphKey, Graphs
from benchmarks.harness.cluster import ray_cluster
from benchmarks.harness.commands import Command
from benchmarks.harness.interpreter import ROOT
from benchmarks.harness.row import Row
from benchmarks.harness.table import seconds_text
from benchmarks.harness.timing import Timing
from benchmarks.inputs.catalog import DATA, SIZES, Inputs

# A row whose ratio is above this is marked as slower.
SLOWER_RATIO = 1.05
# Rounds go on until each side has been timed for this long, so a short row gets many.
ENOUGH_SECONDS = 2
MOST_ROUNDS = 21
# Beside a run this long, a first run's page faults and loading of code are too small to matter.
LONG_SECONDS = 10
# The rounds that a row gets before it is marked as slower, if it is long and if it is not.
LONG_CONFIRMING_ROUNDS, CONFIRMING_ROUNDS = 2, 5


@dataclass(frozen=True)
class Run:
    timing: Timing
    # It compiled nothing, and whatever else it had to do only once is negligible.
    is_warm: bool


@dataclass
class Outcome:
    """The seconds of each round on both sides."""

    new: list[float] = field(default_factory=list)
    old: list[float] = field(default_factory=list)
    disagreement: str | None = None

    @property
    def ratios(self) -> list[float]:
        return [new / old for new, old in zip(self.new, self.old, strict=True)]

    @property
    def is_slower(self) -> bool:
        return median(self.ratios) > SLOWER_RATIO

    def is_settled(self, least_rounds: int) -> bool:
        rounds = len(self.new)
        if rounds < least_rounds:
            return False
        is_long = min(*self.new, *self.old) > LONG_SECONDS
        if self.is_slower and rounds < (LONG_CONFIRMING_ROUNDS if is_long else CONFIRMING_ROUNDS):
            return False
        # Two rounds let each side go first once.
        is_enough = rounds >= 2 and min(sum(self.new), sum(self.old)) >= ENOUGH_SECONDS
        return is_long or is_enough or rounds >= MOST_ROUNDS

    def __str__(self) -> str:
        ratios = self.ratios
        new, old = seconds_text(median(self.new)), seconds_text(median(self.old))
        rounds = f"{len(ratios)} rounds, {min(ratios):.2f} to {max(ratios):.2f}" if ratios[1:] else "1 round"
        marks = "  SLOWER" * self.is_slower + "  ANSWERS DIFFER" * bool(self.disagreement)
        return f"{median(ratios):.3f}  new {new:>9}  old {old:>9}  {rounds}{marks}"


class Checkout:
    """The Shoal that an interpreter imports, with the graphs and the cluster that it has running."""

    def __init__(self, python: str) -> None:
        self._python = python
        self.graphs = Graphs(python)
        # Its own caches show whether a run compiled anything. They last, so that the next comparison is warm.
        self._caches = DATA / "caches" / hashlib.sha256(python.encode()).hexdigest()[:16]
        self._environment = {
            "SHOAL_CACHE_DIR": str(self._caches / "kernels"),
            # Bytecode that only one checkout has would make its commands start sooner.
            "PYTHONPYCACHEPREFIX": str(self._caches / "bytecode"),
            "PYTHONDONTWRITEBYTECODE": "",
        }

    def locate(self) -> str:
        """The folder of its `shoal` package."""
        command = [self._python, "-c", "import shoal; print(*shoal.__path__)"]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"error: {self._python} cannot import shoal:\n{done.stderr}")
        return done.stdout.strip()

    @contextmanager
    def cluster(self, *, pinned: bool) -> Iterator[None]:
        """Ray's workers run the interpreter that started their node, so each side needs its own nodes."""
        with (
            ray_cluster(self._python, self._environment, pinned=pinned) as settings,
            patch.dict(self._environment, settings),
        ):
            try:
                yield
            finally:
                self.graphs.keep_only(())

    def run(self, row: Row, inputs: Inputs, *, is_first: bool) -> Run:
        """Only a call's first run fetches its answer, which can take longer than the call."""
        contender, name = row.shoal, row.shoal.input or row.input
        cached = self._cached_files() if is_first else 0
        with patch.dict(os.environ, self._environment):
            if isinstance(contender, Call):
                key, source = GraphKey(contender.library, contender.form, name), inputs.source(name)
                timing = self.graphs.time(key, source, contender.work, fetches=is_first)
            else:
                assert isinstance(contender, Command)
                timing = contender.under(self._python).time(inputs, name, workers=None, limit=None)
        assert timing is not None
        if not is_first:
            return Run(timing, is_warm=True)
        # A graph keeps what its first call builds, and a cluster its idle workers. A process keeps nothing.
        keeps_state = isinstance(contender, Call) or row.on_ray
        is_like_the_rest = not keeps_state or timing.seconds > LONG_SECONDS
        return Run(timing, is_warm=is_like_the_rest and self._cached_files() == cached)

    def rehearse(self, row: Row) -> None:
        """Run the row on the small input, and keep the graphs that other rows share."""
        shared, self.graphs = self.graphs, Graphs(self._python)
        try:
            self.run(row, Inputs(SIZES["small"]), is_first=False)
        finally:
            self.graphs.keep_only(())
            self.graphs = shared

    def _cached_files(self) -> int:
        return sum(len(files) for _, _, files in os.walk(self._caches))


def run_against(python: str, rows: Sequence[Row], inputs: Inputs, least_rounds: int) -> None:
    """Print each row's line as soon as it is known. Exit with an error if a row fails or answers differ."""
    new, old = Checkout(sys.executable), Checkout(python)
    print(f"new: {new.locate()}\nold: {old.locate()}\nEach ratio is the new time over the old.", flush=True)
    width, failures, slower = max(len(row.name) for row in rows), [], []
    for batch in batches(rows):
        try:
            for row, *twins in batch:
                try:
                    outcome = _measure(row, inputs, new, old, least_rounds)
                    line, failure = str(outcome), outcome.disagreement
                    slower += [row.name] * outcome.is_slower
                except ChildProcessError as error:
                    line, failure = "FAILED", str(error)
                    _drop_graphs(new, old)
                print(f"{row.name:{width}}  {line}", flush=True)
                for twin in twins:
                    print(f"{twin.name:{width}}  the same work as {row.name}", flush=True)
                if failure:
                    failures.append(row.name)
                    print(f"error: {row.name}: {failure}", file=sys.stderr)
        finally:
            _drop_graphs(new, old)
    print(f"More than {SLOWER_RATIO - 1:.0%} slower: {' '.join(slower) or 'none'}")
    if failures:
        sys.exit(f"error: these rows failed, or their answers differ: {' '.join(failures)}")


def batches(rows: Sequence[Row]) -> list[list[list[Row]]]:
    """A batch for each graph, so that it is built once. Rows that differ only in their peers go together."""
    by_graph: dict[GraphKey | None, dict[str, list[Row]]] = {}
    for row in rows:
        shoal, name = row.shoal, row.shoal.input or row.input
        graph = GraphKey(shoal.library, shoal.form, name) if isinstance(shoal, Call) else None
        by_graph.setdefault(graph, {}).setdefault(repr((shoal, name, row.pinned)), []).append(row)
    return [list(batch.values()) for batch in by_graph.values()]


def alternate(row: Row, new: Callable[..., Run], old: Callable[..., Run], least_rounds: int) -> Outcome:
    """The first round gives the answers, and its times count only if it needed no warming up."""
    outcome = Outcome()
    new_run, old_run = new(is_first=True), old(is_first=True)
    try:
        _check_answers(row, new_run.timing, old_run.timing)
    except Disagreement as error:
        # The times are still worth knowing.
        outcome.disagreement = str(error)
    old_goes_first = True
    while True:
        if new_run.is_warm and old_run.is_warm:
            outcome.new.append(new_run.timing.seconds)
            outcome.old.append(old_run.timing.seconds)
            if outcome.is_settled(least_rounds):
                return outcome
        if old_goes_first:
            old_run, new_run = old(is_first=False), new(is_first=False)
        else:
            new_run, old_run = new(is_first=False), old(is_first=False)
        old_goes_first = not old_goes_first


def _measure(row: Row, inputs: Inputs, new: Checkout, old: Checkout, least_rounds: int) -> Outcome:
    _read_into_page_cache(inputs.path(row.shoal.input or row.input))
    with ExitStack() as stack:
        for side in new, old:
            if row.on_ray:
                stack.enter_context(side.cluster(pinned=row.pinned))
            if _is_worth_rehearsing(row, inputs):
                side.rehearse(row)
        return alternate(row, partial(new.run, row, inputs), partial(old.run, row, inputs), least_rounds)


def _is_worth_rehearsing(row: Row, inputs: Inputs) -> bool:
    """A long row first compiles on the small input, which may save it a whole round of warming up."""
    record = results.load()["rows"].get(row.name)
    return inputs.size.name == "full" and record is not None and record["shoal"]["seconds"] > LONG_SECONDS


def _check_answers(row: Row, new: Timing, old: Timing) -> None:
    if new.answer is None or old.answer is None:
        return
    if not row.quality:
        check("the new checkout", new.answer, old.answer, row.tolerance)
        return
    found, wanted = (timing.answer["modularity"][0].as_py() for timing in (new, old))
    if found < row.quality * wanted:
        raise Disagreement(f"the new checkout gave a modularity of {found:.4f}, and the old {wanted:.4f}")


def _read_into_page_cache(path: Path) -> None:
    """Or the side that goes first would pay for the disk."""
    for file in filter(Path.is_file, [path, *path.rglob("*")]):
        with file.open("rb") as stream:
            while stream.read(2**22):
                pass


def _drop_graphs(*sides: Checkout) -> None:
    for side in sides:
        side.graphs.keep_only(())
