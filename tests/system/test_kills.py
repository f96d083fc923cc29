"""A worker, a node or the driver is killed in each phase of a graph's job, and the answer is one machine's.

A process waits inside the phase while the kill is made. SHOAL_TEST_EFFORT=5 makes all 100 kills.
"""

import gc
import os
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import product, zip_longest
from pathlib import Path
from typing import NamedTuple

import cloudpickle
import pyarrow as pa
import pyarrow.csv
import pytest
import tripwire
from effort import scaled
from graph.engine.test_models_agree import Label
from graphs import Setup, Stopped, Tuning, answers, under
from mixing import SUPERSTEPS, Mix
from processes import alive, start_script, until

import shoal
from shoal.runtime.events import RECOVERING, RESUMING, listening

SETUP = Setup(2, Tuning(partition_size=100, small_graph_edges=0, checkpoint_spacing=0, first_index=2**40))
SUPPORT = Path(__file__).parents[1] / "support"
#: The stage that each phase reports.
STAGES = {
    "reading": "reading",
    "numbering": "numbering vertices",
    "moving": "moving edges",
    "running": "running",
    "checkpointing": "keeping a checkpoint",
    "resuming": RESUMING,
    "saving": "saving",
    "writing": "Writing",
}
OTHER_STAGES = {
    ("running", "components"): "joining components",
    ("numbering", "pagerank"): "merging ids",
    ("numbering", "gas"): "merging ids",
}
ON_THE_DRIVER = ("checkpointing", "resuming")
ALGORITHMS = ("pagerank", "pregel", "gas", "traversal", "components")


class Case(NamedTuple):
    algorithm: str
    ids: str
    #: Each is a victim and a phase. They come in this order, in one job.
    kills: tuple[tuple[str, str], ...]
    keeps_checkpoints: bool = True

    def __str__(self):
        return "-".join([self.algorithm, self.ids, *map("_".join, self.kills)])


def campaign():
    """A step of a job gives up at its fourth loss, so the phases are shared among several jobs."""
    around, within = (
        ("reading", "numbering", "saving", "moving", "writing"),
        ("running", *ON_THE_DRIVER[::-1]),
    )
    jobs = []
    for algorithm, ids in product(ALGORITHMS, ("int", "str")):
        if algorithm == "components":  # it moves no edges, and has no supersteps to keep
            routes = [
                (("reading", "numbering", "saving", "writing"), True),
                (("running", "numbering"), False),
            ]
        else:
            routes = [(around, True), (within, True), (("running", "numbering"), ids == "int")]
        jobs += [(algorithm, ids, *route) for route in routes]
    random.Random(0).shuffle(jobs)
    # Nodes and drivers are slow to start, so each dies once in a phase, and workers die in all the rest.
    cases, spared = [], list(STAGES)
    for algorithm, ids, phases, keeps in jobs:
        if fatal := next((phase for phase in phases if phase in spared), None):
            spared.remove(fatal)
        kills = tuple(("node" if phase == fatal else "worker", phase) for phase in phases)
        cases.append(Case(algorithm, ids, kills, keeps))
    hosts = ["components", "gas", "traversal", "pregel", "pagerank", "gas", "components", "traversal"]
    for number, (algorithm, phase) in enumerate(zip(hosts, STAGES, strict=True)):
        cases.append(Case(algorithm, ("int", "str")[number % 2], (("driver", phase),)))
    kills = [kill for case in cases for kill in case.kills]
    assert len(kills) == 100
    assert set(kills) == set(product(("worker", "node", "driver"), STAGES))
    return cases


FEW = [
    Case("traversal", "str", (("node", "running"), ("worker", "resuming"), ("worker", "checkpointing"))),
    Case("components", "int", (("worker", "numbering"), ("worker", "saving"), ("worker", "writing"))),
    Case("pregel", "int", (("driver", "running"),)),
]


def write_edges(path, ids, draw):
    """A tangle with a tail, so that every algorithm takes many supersteps. Returns the tail's end."""
    pairs = [(draw.randrange(20, 100), draw.randrange(20, 100)) for _ in range(150)]
    pairs += [(vertex, vertex + 1) for vertex in range(10, 20)]
    draw.shuffle(pairs)
    name = (lambda vertex: 7 * vertex) if ids == "int" else "v{}".format
    sources, targets = ([*map(name, ends)] for ends in zip(*pairs, strict=True))
    pa.csv.write_csv(pa.table({"source": sources, "target": targets}), path)
    return name(10)


def new_job(case, folder, draw):
    start = write_edges(folder / "edges.csv", case.ids, draw)
    partitioning, compile = draw.choice(["range", "hash"]), case.ids == "int" and case.keeps_checkpoints
    saves = any(phase == "saving" for _, phase in case.kills)
    run = {
        "pagerank": lambda graph: graph.pagerank(iterations=SUPERSTEPS),
        "pregel": lambda graph: graph.run(Mix(), compile=compile),
        "gas": lambda graph: graph.run(Label(), compile=False),
        "traversal": lambda graph: graph.bfs(start),
        "components": lambda graph: graph.components(),
    }[case.algorithm]

    def job(name):
        graph = shoal.read_graph(folder / "edges.csv", partitioning=partitioning)
        if saves:
            graph.save(folder / f"{name}.shoal")
        run(graph).write(folder / f"{name}.parquet")

    return job, saves


def arm(case, phase, superstep, ignored=()):
    stage = OTHER_STAGES.get((phase, case.algorithm)) or STAGES[phase]
    done = superstep if stage in ("running", STAGES["checkpointing"]) else 0
    tripwire.arm(stage, done, on_driver=phase in ON_THE_DRIVER, ignored=ignored)
    return stage


@contextmanager
def killing(cluster, case, superstep, draw):
    """Make the case's kills in turn while the block runs."""
    landed, ended = [], threading.Event()

    def kill_all(stage):
        for (victim, phase), following in zip_longest(case.kills, case.kills[1:]):
            while not (caught := tripwire.tripped(stage)):
                if ended.wait(0.01):
                    return
            process, node = caught
            if phase in ON_THE_DRIVER:
                node = draw.choice([it for it in cluster.ids if cluster.workers(it)])
            # The job may recover at once. The workers that are about to end must not set off the next kill.
            next_stage = following and arm(case, following[1], superstep + 1, cluster.workers())
            (cluster.kill if victim == "node" else cluster.kill_workers)(node)
            if phase not in ON_THE_DRIVER:  # it may be a task that writes the graph's rows
                with suppress(ProcessLookupError):
                    os.kill(process, signal.SIGKILL)
            landed.append((victim, phase))
            tripwire.release(stage)
            stage = next_stage

    with ThreadPoolExecutor(1) as pool:
        killer = pool.submit(kill_all, arm(case, case.kills[0][1], superstep))
        killer.add_done_callback(lambda _: tripwire.disarm())
        try:
            yield
        finally:
            ended.set()
        killer.result()
    assert tuple(landed) == case.kills, "the job never got to a phase"


DRIVER = """
    import pickle, sys
    sys.path += [{support!r}, {support!r} + "/.."]
    import tripwire
    from graphs import under
    from shoal.runtime.events import listening

    with open("job.pickle", "rb") as file:
        job, setup, settings = pickle.load(file)
    with under(setup, **settings), listening(id):  # stages are reported only if someone listens
        job("cluster")
"""


def kill_the_driver(cluster, case, job, settings, superstep, folder):
    def stop(progress):
        if (progress.stage, progress.done, progress.unit) == ("running", superstep, "supersteps"):
            raise Stopped

    [(_, phase)] = case.kills
    if phase == "resuming":
        with pytest.raises(Stopped), under(SETUP, **settings), listening(stop):
            job("cluster")
    (folder / "job.pickle").write_bytes(cloudpickle.dumps((job, SETUP, settings)))
    others = set(cluster.workers())
    stage = arm(case, phase, superstep)
    with start_script(folder, DRIVER.format(support=str(SUPPORT))) as driver:
        until(lambda: tripwire.tripped(stage) or driver.poll() is not None)
        assert driver.poll() is None, f"it never got to {phase}\n{driver.stderr.read()}"
        own = set(cluster.workers()) - others
        driver.kill()
    tripwire.disarm()
    assert own
    until(lambda: not any(map(alive, own)))
    assert not (folder / "cluster.parquet").exists()


@pytest.mark.parametrize("case", campaign() if scaled(1) >= 5 else FEW, ids=str)
def test_a_job_survives(cluster_nodes, case, tmp_path, monkeypatch):
    draw, heard = random.Random(str(case)), []
    (job, saves), superstep = new_job(case, tmp_path, draw), draw.randrange(2, SUPERSTEPS - 2)
    settings = {"checkpoints": tmp_path / "kept" if case.keeps_checkpoints else None}
    job("alone")
    gc.collect()  # while an earlier graph is held, a new node gets no worker

    with monkeypatch.context() as patch, listening(heard.append):
        patch.setenv("SHOAL_CLUSTER", cluster_nodes.address)
        if case.kills[0][0] == "driver":
            kill_the_driver(cluster_nodes, case, job, settings, superstep, tmp_path)
            heard.clear()
            with under(SETUP, **settings):
                job("cluster")
        else:
            with under(SETUP, **settings), killing(cluster_nodes, case, superstep, draw):
                job("cluster")
            assert sum(it.stage == RECOVERING for it in heard) >= len(case.kills)

    found, expected = (answers(shoal.read(tmp_path / f"{name}.parquet")) for name in ("cluster", "alone"))
    assert found == (pytest.approx(expected, rel=1e-12) if case.algorithm == "pagerank" else expected)
    if saves:
        found, expected = (
            shoal.read_graph(tmp_path / f"{name}.shoal").edges for name in ("cluster", "alone")
        )
        assert found.sort("source", "target").to_arrow() == expected.sort("source", "target").to_arrow()
    starts = [it.done for it in heard if it.stage == RESUMING]
    if not case.keeps_checkpoints:
        assert not starts
    elif (first := case.kills[0][1]) in ("running", *ON_THE_DRIVER):
        assert starts[-1] >= superstep - (first == "checkpointing")
    assert not list(tmp_path.glob("kept/*"))
