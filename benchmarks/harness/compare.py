"""The measurement of one row: warm up, screen the peers, then alternate Shoal with the fastest."""

import sys
from dataclasses import dataclass, field, replace
from statistics import median

import pyarrow as pa

from benchmarks.harness.answers import Disagreement, check, relative_error
from benchmarks.harness.calls import Call, GraphKey, Graphs, Held
from benchmarks.harness.commands import Command
from benchmarks.harness.row import Contender, Row
from benchmarks.harness.slowing import IDEAL_FACTOR
from benchmarks.harness.timing import Timing
from benchmarks.inputs.catalog import Inputs

# A candidate is cut off at this multiple of the fastest so far...
CUT_OFF_FACTOR = 1.1
# ...but no sooner than this, since a cut-off costs a graph that later rows may share.
LEAST_LIMIT_SECONDS = 10
# A peer's screening run, and Shoal's first on one thread, count only if they are longer than this.
WARM_UP_MATTERS_SECONDS = 5
# A peer slower than this gets one round.
SLOW_PEER_SECONDS = 30


@dataclass(frozen=True)
class Comparison:
    peer_name: str
    shoal: list[Timing]
    peer: list[Timing]
    one_thread: Timing | None
    # For each peer that lost the screening, its seconds and whether it was cut off there.
    others: dict[str, tuple[float, bool]]
    # No peer finished within the row's limit, which stands in for the peer's time.
    cut_off: bool
    # How many times larger Shoal's input is than the peer's.
    scale: float = 1
    # Where a worker is slowed, the same work without that.
    unslowed: list[Timing] = field(default_factory=list)

    @property
    def speedup(self) -> float:
        pairs = zip(self.shoal, self.peer, strict=True)
        return self.scale * median(peer.seconds / shoal.seconds for shoal, peer in pairs)

    @property
    def serial_share(self) -> float:
        """By Amdahl's law, if the speed-up is that of two threads over one."""
        return min(max(2 / self.speedup - 1, 0), 1)

    @property
    def ideal_seconds(self) -> float:
        return IDEAL_FACTOR * median(timing.seconds for timing in self.unslowed)

    @property
    def recovered(self) -> float | None:
        """Shoal's saving, as a share of the peer's time above the ideal. None if the peer took no longer."""
        ours, theirs = (median(timing.seconds for timing in side) for side in (self.shoal, self.peer))
        return (theirs - ours) / (theirs - self.ideal_seconds) if theirs > self.ideal_seconds else None


def graphs_of(row: Row) -> set[GraphKey]:
    return {_key(row, call) for call in (row.shoal, *row.peers) if isinstance(call, Call)}


def compare(row: Row, inputs: Inputs, graphs: Graphs, rounds: int) -> Comparison:
    runner = _Runner(row, inputs, graphs)
    if row.weighs_calls:
        graphs.drop(graphs_of(row))
    if row.warms_up:
        runner.finish(row.shoal)
    peer, screening, others = _screen(runner, row.peers, row.limit)
    cut_off = screening.seconds == row.limit

    # Each run of GAP has a warming trial of its own.
    is_warm = screening.seconds > WARM_UP_MATTERS_SECONDS or row.needs_gap
    peer_timings = [screening] if is_warm and not row.large_work else []
    shoal_timings, unslowed = [], []
    for index in range(
        1 if screening.seconds > SLOW_PEER_SECONDS else min(rounds, row.most_rounds or rounds)
    ):
        if index == len(peer_timings):
            peer_timings.append(runner.finish(peer))
        shoal_timings.append(runner.finish(row.shoal))
        if row.unslowed:
            unslowed.append(runner.finish(row.unslowed))

    one_thread = runner.finish(row.shoal, workers=1) if row.one_thread else None
    if one_thread and one_thread.seconds <= WARM_UP_MATTERS_SECONDS:
        one_thread = runner.finish(row.shoal, workers=1)
    scale = inputs.edge_count(row.input) / inputs.edge_count(peer.input or "") if row.large_work else 1
    return Comparison(peer.name, shoal_timings, peer_timings, one_thread, others, cut_off, scale, unslowed)


def run_alone(row: Row, name: str, inputs: Inputs, rounds: int) -> None:
    """Run one contender's call in this process, where a profiler sees it."""
    calls = {call.name: call for call in (row.shoal, *row.peers) if isinstance(call, Call)}
    if name not in calls:
        sys.exit(
            f"error: {row.name} has no call by {name}; it has {', '.join(calls) or 'only whole processes'}"
        )
    call, key = calls[name], _key(row, calls[name])
    held = Held(key, inputs.source(key.input))
    held.prepare(call.work)
    for _ in range(rounds):
        answer = held.run(
            call.work, lambda seconds: print(f"{row.name}: {name}: {seconds:.3f} s", flush=True)
        )
        if (expected := inputs.answer(key.input)) is not None:
            check(name, answer, expected, row.tolerance)


class _Runner:
    """Times a row's contenders, and checks every answer against a known one or else Shoal's first."""

    def __init__(self, row: Row, inputs: Inputs, graphs: Graphs) -> None:
        self._row, self._inputs, self._graphs = row, inputs, graphs
        self._expected = row.reference(inputs.edges(row.input)) if row.reference else None

    def attempt(self, contender: Contender, limit: float | None, workers: int | None = None) -> Timing | None:
        name = contender.input or self._row.input
        if isinstance(contender, Call):
            key, source = _key(self._row, contender), self._inputs.source(name)
            timing = self._graphs.time(
                key, source, contender.work, workers=workers, limit=limit, weighs=self._row.weighs_calls
            )
        else:
            timing = contender.time(self._inputs, name, workers=workers, limit=limit)
        label = f"{contender.name} on one thread" if workers else contender.name
        print(f"  {label}: {f'{timing.seconds:.3f} s' if timing else 'cut off'}", file=sys.stderr)
        if timing is None:
            return None
        if isinstance(contender, Command) and not contender.answer:
            return timing
        if self._row.quality:
            [figures] = timing.answer.to_pylist()
            timing = replace(timing, modularity=figures.pop("modularity"), details=figures)
            print(f"    modularity {timing.modularity:.4f}", file=sys.stderr)
        elif self._row.large_work and name == self._row.input:
            check(
                label,
                timing.answer,
                self._inputs.large_answer(name, self._row.large_work),
                self._row.tolerance,
            )
        elif (known := self._inputs.answer(name)) is not None:
            check(label, timing.answer, known, self._row.tolerance)
        elif updates := timing.answer and (timing.answer.schema.metadata or {}).get(b"updates"):
            self._check(label, timing.answer)
            timing = replace(
                timing, updates=int(updates), error=relative_error(timing.answer, self._expected)
            )
        elif contender is self._row.shoal or not self._row.reference:
            self._check(label, timing.answer)
            if most := self._row.most_error:
                timing = replace(timing, error=relative_error(timing.answer, self._expected))
                if timing.error > most:
                    raise Disagreement(f"{label} has an L1 error of {timing.error:.1e}, over {most:.1e}")
        elif reference := self._row.peer_reference:
            check(label, timing.answer, reference(self._inputs.edges(name)), self._row.tolerance)
        return replace(timing, answer=None)

    def finish(self, contender: Contender, workers: int | None = None) -> Timing:
        timing = self.attempt(contender, None, workers)
        assert timing is not None
        return timing

    def dismiss(self, contender: Contender) -> None:
        """An idle session would take memory and some CPU from the others."""
        if isinstance(contender, Call) and self._row.sessions:
            self._graphs.drop({_key(self._row, contender)})

    def _check(self, label: str, answer: pa.Table) -> None:
        if self._expected is None:
            self._expected = answer
        else:
            check(label, answer, self._expected, self._row.tolerance)


def _screen(
    runner: _Runner, peers: tuple[Contender, ...], most: float | None
) -> tuple[Contender, Timing, dict[str, tuple[float, bool]]]:
    fastest, first = peers[0], runner.attempt(peers[0], most)
    best = first or Timing(most or 0, None)
    outcomes = {fastest.name: (best.seconds, first is None)}
    for peer in peers[1:]:
        limit = max(best.seconds * CUT_OFF_FACTOR, LEAST_LIMIT_SECONDS)
        timing = runner.attempt(peer, limit)
        outcomes[peer.name] = (timing.seconds, False) if timing else (limit, True)
        if timing and timing.seconds < best.seconds:
            runner.dismiss(fastest)
            fastest, best = peer, timing
        else:
            runner.dismiss(peer)
    del outcomes[fastest.name]
    return fastest, best, outcomes


def _key(row: Row, call: Call) -> GraphKey:
    return GraphKey(call.library, call.form, call.input or row.input)
