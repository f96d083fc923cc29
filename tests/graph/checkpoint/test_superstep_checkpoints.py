"""Runs that stop and go on. The property tests of each model break their runs too."""

import math
import os
import pickle
import random
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest
from effort import scaled
from graphs import ON_DISK, SMALL, Setup, Tuning, answers, resumed, stopped, under, with_a_break

import shoal
from shoal.algorithms.generate import grid, rmat
from shoal.formats import checkpoint_file
from shoal.formats.checkpoint_file import read_checkpoint, write_checkpoint
from shoal.formats.fs import s3
from shoal.formats.fs.commit import place_at
from shoal.graph.checkpoint.checkpointer import checkpointing
from shoal.graph.checkpoint.digests import graph_digest
from shoal.graph.checkpoint.folder import CheckpointFolder, checkpoints_for
from shoal.jit.kept_values import UnusableError
from shoal.runtime.events import listening, report
from shoal.runtime.memory import manager as memory

PLAIN = Setup(2, Tuning())
RING = {"source": [*range(9)], "target": [*range(1, 9), 0], "weight": [1.0] * 9, "toll": [2] * 9}
CALLS = []


@dataclass
class Counter(shoal.VertexProgram[float, float]):
    """The master keeps state of its own, which decides the values and the end."""

    step: float = 1.0
    history: list = field(default_factory=list)
    aggregators = {"total": shoal.Sum(float, persistent=True)}

    def initial(self, vertex):
        return 1.0 * vertex.index

    def compute(self, vertex, messages):
        vertex.value = (sum(messages) + self.step * self.boost + vertex.aggregated("total")) % 101
        vertex.aggregate("total", vertex.value)
        for edge in vertex.edges:
            edge.send(vertex.value * edge.weight + edge.data.toll)

    boost = 0.0

    def master(self, control):
        self.history.append(control.aggregated("total"))
        self.boost += 1.0
        if len(self.history) > 6:
            control.halt()


def count(edges=RING, program=Counter, **options):
    return shoal.Graph(edges).run(program(), **{"compile": False} | options)


def files(folder):
    return sorted("-".join(path.name.split("-")[:2]) for path in folder.glob("run-*/*"))


@pytest.mark.parametrize("compile", [True, False])
def test_the_master_goes_on_where_it_was(compile):
    programs = []

    def job():
        programs.append(Counter())
        return shoal.Graph(RING).run(programs[-1], compile=compile)

    wanted, found = job(), with_a_break(job, 4, SMALL, ON_DISK)
    assert (answers(found), found.aggregates, found.supersteps) == (answers(wanted), wanted.aggregates, 6)
    assert programs[-1].history == programs[0].history


def test_two_are_kept_and_a_limit_is_no_part_of_the_key(tmp_path):
    stopped(count, 5, PLAIN, tmp_path)
    assert files(tmp_path) == ["part-4", "part-5", "superstep-4", "superstep-5"]
    with pytest.warns(shoal.ShoalWarning, match="max_supersteps=4"):
        wanted, (found, start) = (
            count(max_supersteps=4),
            resumed(partial(count, max_supersteps=4), PLAIN, tmp_path),
        )
    assert (answers(found), start) == (answers(wanted), 4)


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda stored: b"", "is damaged"),
        (lambda stored: stored[:-30], "is damaged"),
        (lambda stored: stored[:100] + bytes([stored[100] ^ 1]) + stored[101:], "is damaged"),
        (lambda stored: stored.replace(b"checkpoint 4", b"checkpoint 5"), "is from another version"),
        (lambda stored: b"shoal superstep checkpoint 1\n" + stored, "is from another version"),
    ],
)
@pytest.mark.parametrize(("damaged", "start"), [([3], 2), ([2, 3], 0)])
@pytest.mark.parametrize("file", ["superstep", "part"])
def test_a_damaged_checkpoint_gives_way_to_an_older_one(tmp_path, damage, reason, damaged, start, file):
    stopped(count, 3, PLAIN, tmp_path)
    for path in (next(tmp_path.glob(f"*/{file}-{it}*")) for it in damaged):
        path.write_bytes(damage(path.read_bytes()))
    with pytest.warns(shoal.ShoalWarning, match=f"superstep-. (has a part that )?{reason}"):
        found, found_start = resumed(count, PLAIN, tmp_path)
    assert (answers(found), found_start) == (answers(count()), start)


def edited():
    class Counter(globals()["Counter"]):
        def initial(self, vertex):
            return 2.0 * vertex.index

    return Counter()


@pytest.mark.parametrize("compile", [True, False])
@pytest.mark.parametrize(
    "change",
    [
        {"edges": RING | {"target": [*range(1, 9), 1]}},
        {"edges": RING | {"weight": [1.0] * 8 + [2.0]}},
        {"edges": RING | {"toll": [2] * 8 + [3]}},
        {"program": partial(Counter, step=2.0)},
        {"program": edited, "compile": False},
        {"seed": 1},
        {"active": "id > 3"},
    ],
    ids=lambda change: "-".join(change),
)
def test_other_input_code_or_parameters_start_afresh(tmp_path, change, compile):
    stopped(partial(count, compile=compile), 3, PLAIN, tmp_path)
    job = partial(count, **{"compile": compile} | change)
    with pytest.warns(shoal.ShoalWarning, match="other input, code or parameters"):
        found, start = resumed(job, PLAIN, tmp_path)
    assert (answers(found), start) == (answers(job()), 0)


MARK = object()


def keeping(prepare, change):
    """A program whose values depend on what `change` makes of the state that `prepare` sets."""

    class Keeping(Counter):
        def __init__(self):
            super().__init__()
            prepare(self)

        def master(self, control):
            self.boost = change(self)
            if control.superstep == 6:
                control.halt()

    return Keeping


def with_phases(program):
    program.phases = [{"count": 0}, {"count": 0}]
    program.current = program.phases[0]


def in_the_second_phase(program):
    program.current = program.phases[1]
    program.current["count"] += 1
    return program.phases[1]["count"]


def with_a_view(program):
    program.all = np.zeros(4)
    program.head = program.all[:2]


def with_logs(program):
    program.logs = deque()
    random.seed(1)
    np.random.seed(1)


def draw(program):
    program.logs.append(random.random() + np.random.random())
    return sum(program.logs)


@pytest.mark.parametrize("program", [keeping(with_phases, in_the_second_phase), keeping(with_logs, draw)])
def test_shared_objects_and_random_numbers_go_on(program):
    job = partial(count, program=program)
    assert answers(with_a_break(job, 3, PLAIN, PLAIN)) == answers(job())


@pytest.mark.parametrize(
    ("prepare", "change", "reason"),
    [
        (id, lambda it: CALLS.append(1) or 1.0, "changed a global"),
        (id, lambda it: setattr(type(it), "seen", time.monotonic()) or 1.0, "or its class"),
        (id, lambda it: setattr(it, "lock", threading.Lock()) or 1.0, "lock"),
        (id, lambda it: it.history.append(MARK) or 1.0, "self.history .* a global"),
        (id, lambda it: setattr(it, "phase", it.initial) or 1.0, "self.phase holds a function"),
        (with_a_view, lambda it: np.add(it.head, 1, out=it.head)[0], "self.head holds a view"),
    ],
)
def test_state_that_cannot_be_kept_is_named(tmp_path, prepare, change, reason):
    with pytest.warns(shoal.ShoalWarning, match=f"keeps no checkpoint: .*{reason}"):
        stopped(partial(count, program=keeping(prepare, change)), 3, PLAIN, tmp_path)
    assert not os.listdir(tmp_path)


class Tally(NamedTuple):
    counts: shoal.Array[float]
    seen: shoal.VertexId


class InPlace(shoal.VertexProgram[Tally, bool]):
    def initial(self, vertex):
        return Tally(np.zeros(1), shoal.NO_VERTEX)

    def compute(self, vertex, messages):
        vertex.value.counts[0] += vertex.value.seen is shoal.NO_VERTEX
        if vertex.superstep == 4:
            vertex.vote_to_halt()


def test_interpreted_values_come_back_as_they_were():
    with listening(lambda _: memory._release()):
        found = with_a_break(partial(count, program=InPlace), 2, PLAIN, PLAIN)
    assert set(found.to_arrow()["counts"].combine_chunks().flatten().to_pylist()) == {5.0}


def test_a_bad_column_that_is_not_read_is_no_error(tmp_path):
    (tmp_path / "edges.csv").write_text("source,target,x\n0,1,1\n1,0,abc\n")
    graph = shoal.read_graph(tmp_path / "edges.csv", types={"x": "int64"})
    assert with_a_break(partial(graph.run, InPlace(), compile=False), 2, PLAIN, PLAIN).supersteps == 5


def test_only_the_latest_finished_runs_wait_for_the_engine_to_close(tmp_path):
    with under(Setup(1, Tuning(checkpoint_spacing=0)), checkpoints=tmp_path):
        for seed in (0, 1, 2, 3, 4, 5, 5):
            count(seed=seed)
        assert len(os.listdir(tmp_path)) == 4
    assert not os.listdir(tmp_path)


def test_a_brief_run_keeps_none(tmp_path):
    with under(Setup(2, Tuning(checkpoint_spacing=1e6)), checkpoints=tmp_path):
        count()
        assert not os.listdir(tmp_path)


def test_built_in_algorithms_go_on():
    edges = rmat(10).to_arrow()
    wanted = shoal.Graph(edges)
    setups = SMALL, ON_DISK
    labels = with_a_break(lambda: shoal.Graph(edges).label_propagation(3), 1, *setups)
    assert labels.to_arrow() == wanted.label_propagation(3).to_arrow()
    ranks = with_a_break(lambda: shoal.Graph(edges).pagerank(), 3, *setups)
    assert answers(ranks) == pytest.approx(answers(wanted.pagerank()), rel=1e-12)


def count_twice(store):
    """Two runs that are no program, in one function. Each returns where it went on from, and with what."""
    starts = []
    for name in ("first", "second"):
        with checkpointing(store, name, count_twice, ["toll"]) as checkpointer:
            starts.append(found := checkpointer.resume(None))
            for done in range(found[0] if found else 0, 3):
                report("running", done if name == "second" else 0)
                checkpointer.save_if_due(done + 1, 8, lambda: store.communicator.rank)
    return store.communicator.all_gather(starts)


@pytest.mark.parametrize(
    ("before", "after", "shares"),
    [(0, 0, [[0]]), (3, 2, [[0, 1], [2]]), (2, 2, [[0], [1]]), (1, 3, [[0], [], []])],
)
def test_any_function_of_a_graph_may_keep_checkpoints(tmp_path, before, after, shares):
    def job():
        return shoal.Graph(RING)._handle.value(count_twice)

    stopped(job, 2, PLAIN._replace(workers=before), tmp_path)
    found, _ = resumed(job, PLAIN._replace(workers=after), tmp_path)
    assert found == [[(3, share), (2, share)] for share in shares]
    with under(PLAIN._replace(workers=after)):
        assert job() == [[None, None]] * len(shares)


def digest(store):
    return graph_digest(store, None)


def test_a_digest_follows_the_contents_and_not_the_workers():
    ids = [f"vertex number {number}" for number in range(9)]
    edges = {"source": ids, "target": ids[4:] + ids[:4], "toll": [0, None, 0, 0, None, 0, 0, 0, 0]}
    vertices = {"id": ids, "name": ["a", None, "", *ids[3:]], "tags": [[number] for number in range(9)]}

    def digest_on(workers, first_index=2**40, **changes):
        tables = [pa.table({name: changes.get(name, it[name]) for name in it}) for it in (edges, vertices)]
        with under(Setup(1, Tuning(first_index=first_index), workers=workers)):
            return repr(shoal.Graph(tables[0], vertices=tables[1])._handle.value(digest))

    assert digest_on(1) == digest_on(2, 7) == digest_on(5)
    changes = [
        {},
        {"target": ids[5:] + ids[:5]},
        {"toll": [0, 0, None, None, 0, 0, 0, 0, 0]},
        {"name": ["a", "", None, *ids[3:]]},
        {"name": ["a", None, "", *ids[:2:-1]]},
        {"tags": [[8 - number] for number in range(9)]},
    ]
    assert len({digest_on(2, **change) for change in changes}) == len(changes)


def test_a_checkpoint_of_another_release_starts_afresh(tmp_path, monkeypatch):
    def job():
        return shoal.Graph(RING)._handle.value(count_twice)

    stopped(job, 2, PLAIN, tmp_path)
    monkeypatch.setattr("shoal.jit.identity._release", lambda top: "a later one")
    with pytest.warns(shoal.ShoalWarning, match="another release of Shoal, so .* starts afresh"):
        assert resumed(job, PLAIN, tmp_path) == ([[None, None]], 0)


in_s3 = pytest.mark.xdist_group("s3")


@pytest.fixture(params=["tmp_path", pytest.param("bucket", marks=in_s3)])
def root(request):
    return str(request.getfixturevalue(request.param))


def test_parts_go_with_their_checkpoint(root):
    always = Setup(1, Tuning(checkpoint_spacing=0))
    with under(always, checkpoints=root), checkpoints_for("job", 1, lambda: 2) as checkpoints:
        folder = pickle.loads(pickle.dumps(checkpoints.folder))
        for superstep in (1, 2, 30, 3):
            assert checkpoints.prepare(superstep, 0).startswith(f"part-{superstep}-")
            write_checkpoint(folder, f"part-{superstep}-a", np.arange(superstep))
            if superstep != 30:
                checkpoints.commit(superstep, [f"part-{superstep}-a"])
        assert sorted(folder.names()) == ["part-2-a", "part-3-a", "superstep-2", "superstep-3"]
        with pytest.warns(shoal.ShoalWarning, match=f"checkpoint {root}/run-job-.*/superstep-3 is odd, so"):
            checkpoints.discard(3, "is odd")
        assert (checkpoints.latest(None), read_checkpoint(folder, "part-2-a", None).tolist()) == (
            (2, ["part-2-a"]),
            [0, 1],
        )
        with pytest.raises(UnusableError, match="is missing"):
            read_checkpoint(folder, "part-3-a", None)
    assert not place_at(root).names()


def test_a_snapshot_needs_its_local_folder(tmp_path):
    with pytest.raises(shoal.ShoalError, match=r"absent.part-1-a: No such file or directory"):
        write_checkpoint(place_at(tmp_path / "absent"), "part-1-a", 1)


@in_s3
@pytest.mark.parametrize(
    "job",
    [count, lambda: shoal.Graph(RING).pagerank(iterations=4), lambda: shoal.Graph(RING).label_propagation(4)],
    ids=["program", "pagerank", "label_propagation"],
)
def test_a_run_goes_on_from_a_bucket(bucket, job):
    stopped(job, 2, PLAIN, bucket)
    found, start = resumed(job, PLAIN, bucket)
    assert (answers(found), start, place_at(bucket).names()) == (answers(job()), 2, [])


@in_s3
def test_a_bucket_with_a_cut_checkpoint_or_those_of_another_run(bucket):
    stopped(count, 3, PLAIN, bucket)
    with pytest.warns(shoal.ShoalWarning, match=f"{bucket}/run-Counter-.* other input, code or parameters"):
        assert resumed(partial(count, seed=1), PLAIN, bucket)[1] == 0
    (name,) = place_at(bucket).names()
    folder = place_at(f"{bucket}/{name}")
    start = (folder / "superstep-3").mapped()[:-64]
    with (folder / "superstep-3").writing_private() as file:
        file.write(start)
    with pytest.warns(shoal.ShoalWarning, match="s3://.*superstep-3 is damaged"):
        found, start = resumed(count, PLAIN, bucket)
    assert (answers(found), start) == (answers(count()), 2)


@in_s3
def test_a_large_snapshot_comes_back_mapped_and_an_interrupted_one_is_absent(bucket, monkeypatch):
    folder, values = place_at(bucket), np.arange(1_500_000)
    with shoal.Engine(memory="8MB"):
        write_checkpoint(folder, "whole", values)
        found = read_checkpoint(folder, "whole", None)
    assert np.array_equal(found, values) and memory.bytes_on_disk(found) == values.nbytes

    def interrupted(part):
        yield part[:10]
        raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint_file, "byte_pieces", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_checkpoint(folder, "cut", values)
    assert folder.names() == ["whole"]


@in_s3
@pytest.mark.parametrize("supersteps", [(3, 4), (2,)], ids=["removes it", "replaces it"])
def test_an_equal_run_may_take_a_checkpoint_that_is_being_read(bucket, monkeypatch, supersteps):
    mine, other = (CheckpointFolder("job", place_at(bucket)) for _ in range(2))
    mine.commit(2, ["part"] * 999)
    requests_for = s3._requests_for

    def meanwhile(size):
        for superstep in supersteps:
            with under(Setup(1, Tuning(checkpoint_spacing=0))):
                other.prepare(superstep, 0)
            other.commit(superstep, [])
        return requests_for(size)

    monkeypatch.setattr(s3, "_requests_for", meanwhile)
    with pytest.warns(shoal.ShoalWarning, match="superstep-2 is (missing|damaged)"):
        assert mine.latest(None) is None


@in_s3
def test_a_checkpoint_that_cannot_be_fetched_stays(bucket, tmp_path):
    checkpoints = CheckpointFolder("job", place_at(bucket))
    checkpoints.commit(1, ["part"])
    (tmp_path / "file").touch()
    with pytest.raises(shoal.ShoalError, match="scratch"), shoal.Engine(scratch=tmp_path / "file"):
        checkpoints.latest(None)
    assert checkpoints.latest(None) == (1, ["part"])
    with pytest.raises(shoal.InputError, match="no bucket absent"), shoal.Engine(checkpoints="s3://absent/c"):
        count()


class Nearest(shoal.GASProgram[float, float]):
    combiner = min

    def initial(self, vertex):
        return math.inf if vertex.index else 0.0

    def gather(self, vertex, edge, neighbor):
        return neighbor.value + edge.weight

    def apply(self, vertex, total):
        return vertex.value if total is None else min(total, vertex.value)

    def scatter(self, vertex, edge, neighbor):
        offer = vertex.value + edge.weight
        return offer + 1 if offer < neighbor.value else 0  # the furthest first, for many sweeps


@pytest.mark.parametrize("schedule", ["fifo", "priority"])
@pytest.mark.parametrize("budgets", [(None, 2000), (2000, None)])
def test_queues_go_on_under_other_threads_and_partitions(schedule, budgets):
    graph = shoal.Graph(grid(9, 9), directed=False)
    before, after = (
        Setup(it, Tuning(40, grain=9), budget) for it, budget in zip((1, 3), budgets, strict=True)
    )
    found = with_a_break(lambda: graph.run(Nearest(), schedule=schedule), 1, before, after)
    assert found.supersteps > 1
    assert answers(found) == answers(graph.shortest_paths(0))


# The command, with a checkpoint at every barrier. It notes each stage as it begins.
COMMAND = """
import os, sys
from shoal.cli.main import main
from shoal.graph.tuning import Tuning, tuning
from shoal.runtime.events import listening
tuning.set(Tuning(partition_size=50_000, checkpoint_spacing=0))
with listening(lambda progress: os.write(1, f"{progress.stage}\\n".encode())):
    main()
"""
STAGES = {"reading": 1, "grouping edges": 1, "running": 8, "keeping a checkpoint": 8, "Writing": 1}


@pytest.fixture(scope="module")
def ranked(tmp_path_factory):
    path = tmp_path_factory.mktemp("killed") / "edges.parquet"
    rmat(17, edge_factor=4).write(path)
    return path, shoal.read_graph(path).pagerank(iterations=8).to_arrow()


@pytest.mark.parametrize("seed", range(scaled(5)))
def test_a_killed_command_goes_on(ranked, tmp_path, seed):
    (path, wanted), chance = ranked, random.Random(seed)
    stage, most = list(STAGES.items())[seed % len(STAGES)]
    scratch, folder, output = tmp_path / "scratch", tmp_path / "checkpoints", tmp_path / "ranks.csv"

    def command():
        limits = ["--memory", chance.choice(["2MB", "8MB", "1GB"]), "--workers", chance.choice("123")]
        places = ["--scratch", scratch, "--checkpoints", folder, "-o", output]
        return [sys.executable, "-c", COMMAND, "pagerank", path, "--iterations", "8", *limits, *places]

    def check_output():
        found = shoal.read(output).to_arrow()
        assert found["id"] == wanted["id"]
        assert np.allclose(found["rank"], wanted["rank"], rtol=1e-12, atol=0)

    with subprocess.Popen(command(), stdout=subprocess.PIPE, text=True) as process:
        begun = (line for line in process.stdout if line.startswith(stage))
        for _ in range(chance.randint(1, most)):
            next(begun)
        time.sleep(chance.random() * 0.004)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    if output.exists():
        check_output()
    had_checkpoint = any(folder.glob("*/superstep-*"))
    rerun = subprocess.run(command(), capture_output=True, text=True, check=True)
    assert rerun.stderr.startswith("shoal: going on from") if had_checkpoint else not rerun.stderr
    check_output()
    assert [it.name for it in tmp_path.rglob("*") if it not in (scratch, folder)] == ["ranks.csv"]
