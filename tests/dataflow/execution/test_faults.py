"""Jobs that lose workers, machines, disk space or their user's patience."""

import os
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from threading import Barrier

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from clusters import this_node
from processes import PATIENCE, all_end, hang, note, notes, run_script, signal_script, until

import shoal
from shoal.errors import ClusterError, ProgramError

SENDERS, RECEIVERS = 6, 12
NUMBERS = {"n": pa.int64()}


@pytest.fixture(scope="module")
def sales():
    """So many that the pieces of a shuffle stay on the machine that made them."""
    random, count = np.random.default_rng(4), 900_000
    return pa.table({"id": np.arange(count), "shop": random.integers(0, 5000, count)})


def totals(table):
    return table.group_by("shop").agg(sold="count(*)", total="sum(id)::BIGINT").sort("shop")


def expected_totals(sales):
    query = "SELECT shop, count(*) AS sold, sum(id)::BIGINT AS total FROM sales GROUP BY shop ORDER BY shop"
    return duckdb.connect().sql(query).to_arrow_table()


def numbers(count):
    """A partition for each of 0, 1, 2..."""
    return shoal.table({"n": list(range(count))}).repartition(count)


def hidden_files(folder):
    return list(folder.glob(".*"))


class Shuffle:
    """A job that waits for `strike`: in its last sender, or in its receivers."""

    def __init__(self, folder, sales, moment, whereabouts, change=lambda rows: rows):
        self.sent, self.waiting = sent, waiting = folder / "sent", folder / "waiting"
        self.received = received = folder / "received"
        self._struck = struck = folder / "struck"
        last_id = len(sales) - 1

        def wait():
            note(waiting, whereabouts())
            until(struck.exists)

        def send(rows):
            if moment == "sending" and rows["id"][-1].as_py() == last_id:
                wait()
            yield change(rows)
            note(sent, whereabouts())

        def receive(rows):
            if moment == "receiving":
                wait()
            note(received)
            return rows

        senders = shoal.table(sales).repartition(SENDERS).map_partitions(send, schema=sales.schema)
        receivers = senders.repartition(RECEIVERS, by="shop").map_partitions(receive, schema=sales.schema)
        self._table, self._senders_done = totals(receivers), SENDERS - (moment == "sending")

    def strike(self, kill):
        with ThreadPoolExecutor() as threads:
            job = threads.submit(copy_context().run, self._table.to_arrow)
            try:
                until(
                    lambda: (
                        job.done() or (notes(self.waiting) and len(notes(self.sent)) >= self._senders_done)
                    )
                )
                assert not job.done(), job.result()
                assert not notes(self.received)
                kill()
            finally:
                self._struck.touch()
            return job.result(PATIENCE)


@pytest.fixture
def no_backups(monkeypatch):
    """So that a second run of a task shows a loss."""
    monkeypatch.setattr("shoal.runtime.scheduler.stragglers._LEAST_SECONDS", 10 * PATIENCE)


@pytest.mark.parametrize("moment", ["sending", "receiving"])
def test_a_worker_is_killed_in_mid_shuffle(place, sales, tmp_path, no_backups, moment):
    shuffle = Shuffle(tmp_path, sales, moment, os.getpid)
    assert shuffle.strike(lambda: os.kill(int(notes(shuffle.waiting)[0]), signal.SIGKILL)) == expected_totals(
        sales
    )
    assert len(notes(shuffle.waiting)) == (1 if moment == "sending" else RECEIVERS) + 1


@pytest.mark.parametrize("moment", ["sending", "receiving"])
def test_a_node_is_killed_in_mid_shuffle(cluster_nodes, sales, tmp_path, no_backups, moment):
    def kill():
        [(busiest, _)] = Counter(notes(shuffle.sent)).most_common(1)
        cluster_nodes.kill(busiest, wait=True)

    with shoal.Engine(cluster=cluster_nodes.address):
        shuffle = Shuffle(tmp_path, sales, moment, this_node)
        assert shuffle.strike(kill) == expected_totals(sales)
    assert len(cluster_nodes.ids) == 1
    assert len(notes(shuffle.sent)) > SENDERS


def test_a_lost_task_that_then_gives_other_values_is_an_error(cluster_nodes, sales, tmp_path, no_backups):
    def stamp(rows):
        return rows.set_column(0, "id", pa.array(rows["id"].to_numpy() + int.from_bytes(os.urandom(4))))

    def kill():
        [(busiest, _)] = Counter(notes(shuffle.sent)).most_common(1)
        cluster_nodes.kill(busiest, wait=True)

    with shoal.Engine(cluster=cluster_nodes.address):
        shuffle = Shuffle(tmp_path, sales, "receiving", this_node, stamp)
        with pytest.raises(ProgramError, match="gave other rows"):
            shuffle.strike(kill)


def test_a_function_that_always_kills_its_worker_is_given_up(place, tmp_path):
    def crash(rows):
        note(tmp_path / "runs")
        os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(ClusterError, match=r"crash\(\) was run 4 times"):
        numbers(1).map_partitions(crash).to_arrow()
    assert len(notes(tmp_path / "runs")) == 4


@pytest.mark.parametrize("name", ["out.parquet", "out/"])
def test_a_straggler_gets_a_backup_and_only_the_first_to_finish_counts(place, tmp_path, monkeypatch, name):
    monkeypatch.setattr("shoal.runtime.scheduler.stragglers._LEAST_SECONDS", 0.3)

    def slow_once(rows):
        yield rows
        if rows["n"][0].as_py() == 0 and note(tmp_path / "attempts") == 1:
            hang(tmp_path / "stuck")

    numbers(8).map_partitions(slow_once, schema=NUMBERS).write(f"{tmp_path}/{name}")
    assert pq.read_table(tmp_path / name)["n"].to_pylist() == list(range(8))
    assert len(notes(tmp_path / "attempts")) == 2
    assert not hidden_files(tmp_path)
    all_end(tmp_path / "stuck")


@pytest.mark.parametrize("name", ["out.csv", "out/"])
def test_an_exception_fails_the_job_at_once_and_leaves_the_old_output(place, tmp_path, name):
    def faulty(rows):
        if rows["n"][0].as_py() == 0:
            hang(tmp_path / "stuck")
        until(lambda: notes(tmp_path / "stuck"))
        note(tmp_path / "failures")
        return {}["missing"]

    shoal.table({"n": [7]}).write(output := f"{tmp_path}/{name}")
    failing = numbers(2).map_partitions(faulty, schema=NUMBERS).filter("n >= 0")
    with pytest.raises(
        ProgramError, match=r"faulty\(\) failed: KeyError: 'missing' \(.*test_faults.py"
    ) as caught:
        failing.write(output, overwrite=True)
    assert 'return {}["missing"]' in caught.value.__notes__[0]
    assert isinstance(caught.value.__cause__, KeyError)
    assert len(notes(tmp_path / "failures")) == 1
    assert shoal.read(output).to_arrow().to_pydict() == {"n": [7]}
    assert not hidden_files(tmp_path)
    all_end(tmp_path / "stuck")


def test_a_full_disk(tmp_path):
    """A limit on the size of files refuses writes as a full disk does."""
    printed = run_script(
        tmp_path,
        """
        import os, resource, numpy, shoal
        rows = shoal.table({"n": numpy.random.default_rng(1).integers(0, 2**62, 1_000_000)})
        mapped = rows.map_partitions(lambda part: part, schema={"n": "int64"})
        shuffled = mapped.repartition(2, by="n")
        for output in ("out.parquet", "out/"):
            rows.limit(1).select(n="7").write(output)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        for table, output, checkpoints in [
            (rows.sort("n"), "out.parquet", None),
            (mapped, "out/", None),
            (shuffled, "out.parquet", None),
            (shuffled, "out/", "kept"),
        ]:
            try:
                with shoal.Engine(workers=2, scratch="scratch", checkpoints=checkpoints):
                    table.write(output, overwrite=True)
            except shoal.ShoalError as error:
                print(type(error).__name__, error, os.listdir("scratch"))
        """,
    )
    stage_files = [f"stage files in {tmp_path / folder}" for folder in ("scratch", "kept")]
    places = ["the query's output or scratch files", "out/", *stage_files]
    assert printed.splitlines() == [f"ShoalError cannot write {it}: File too large []" for it in places]
    for output in ("out.parquet", "out"):
        assert pq.read_table(tmp_path / output).to_pydict() == {"n": [7]}
    assert not [*hidden_files(tmp_path), *(tmp_path / "kept").iterdir()]


STUCK = """
    import os, time, shoal

    def stuck(rows):
        yield rows
        with open("pids", "a") as file:
            file.write(f"{os.getpid()} ")
        time.sleep(900)

    rows = shoal.table({"n": list(range(100))}).repartition(1, by="n", channel="files")
    try:
        with shoal.Engine(scratch="scratch"):
            rows.map_partitions(stuck, schema={"n": "int64"}).filter("n > 0").write("out/", overwrite=True)
    except KeyboardInterrupt:
        print("interrupted")
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_a_stopped_job_leaves_the_old_output_and_no_scratch_files_or_processes(place, tmp_path, number):
    scratch = tmp_path / "scratch"
    shoal.table({"n": [7]}).write(f"{tmp_path}/out/")

    def is_stuck():
        return notes(tmp_path / "pids") and list(scratch.glob("*/*.arrows"))

    ending = signal_script(tmp_path, STUCK, number, once=is_stuck)
    all_end(tmp_path / "pids")
    assert pq.read_table(tmp_path / "out").to_pydict() == {"n": [7]}
    if number == signal.SIGINT:
        assert ending == (0, "interrupted\n", "")
        assert not [*hidden_files(tmp_path), *scratch.glob("*/*.arrows")]
    if (place, number) != ("local", signal.SIGINT):  # what was killed cannot clean up, so the next job does
        with shoal.Engine(scratch=scratch):
            numbers(2).repartition(channel="files").to_arrow()
    assert not list(scratch.iterdir())


def test_ctrl_c_stops_a_query_in_a_task(tmp_path):
    script = """
        import shoal
        endless = "(SELECT sum(hash(i)) FROM range(1000000000000) numbers(i))"
        try:
            with shoal.Engine(scratch="scratch"):
                shoal.table({"n": [1]}).select(total=endless).pipe("cat").to_arrow()
        except KeyboardInterrupt:
            print("interrupted")
    """
    looks = []

    def is_running():
        looks.append(len(list(tmp_path.glob("scratch/*"))) == 2)  # the stage's folder and the query's
        return sum(looks) > 25

    assert signal_script(tmp_path, script, signal.SIGINT, once=is_running) == (0, "interrupted\n", "")
    assert not list(tmp_path.glob("scratch/*"))


def test_a_job_in_a_forked_child_leaves_its_parents_cache_alone(tmp_path):
    printed = run_script(
        tmp_path,
        """
        import os, signal, sys, shoal

        def total(table):
            mapped = table.pipe("cat").map_partitions(lambda part: part).repartition(2, by="line")
            return mapped.group_by().agg(total="sum(line::INT)::INT").to_arrow()["total"][0]

        cached = shoal.table({"n": list(range(100))}).repartition(3, channel="files").cache()
        print(total(cached), flush=True)
        if child := os.fork():
            print(os.waitpid(child, 0)[1], total(cached.filter("n < 4")))
        else:
            signal.alarm(60)
            print(total(cached.filter("n < 10")), flush=True)
        """,
    )
    assert printed.split() == ["4950", "45", "0", "6"]


def test_two_jobs_in_two_threads(place, sales, tmp_path):
    together = Barrier(2)

    def job(rows):
        together.wait(PATIENCE)
        return totals(shoal.table(rows).repartition(3, by="id").map_partitions(lambda part: part)).to_arrow()

    halves = [sales[:50_000], sales[50_000:100_000]]
    with ThreadPoolExecutor() as threads:
        jobs = [threads.submit(copy_context().run, job, rows) for rows in halves]
        assert [job.result() for job in jobs] == list(map(expected_totals, halves))


def test_twenty_rounds_of_group_and_join_on_one_cpu(cluster_nodes, staged):
    staged(least_bytes=300)
    cluster_nodes.add(cpus=1)
    for node in cluster_nodes.ids[:-1]:
        cluster_nodes.kill(node, wait=True)
    size = 50
    with shoal.Engine(cluster=cluster_nodes.address):
        ring = shoal.table({"id": list(range(size)), "next": [(it + 1) % size for it in range(size)]})
        labels = ring.select("id", label="id")
        for _ in range(20):
            offers = labels.join(ring, "id").select(id="next", label="label").union(labels)
            labels = offers.group_by("id").agg(label="min(label)")
        found = labels.sort("id").to_arrow()["label"].to_pylist()
    assert found == [max(0, it - 20) for it in range(size)]


def test_a_cluster_reads_and_writes_s3(ray_cluster, bucket, s3_client, sales):
    folder, sales = bucket.removeprefix("s3://"), sales[:30_000]
    for part in range(3):
        pq.write_table(sales[part::3], f"{folder}/in/{part}.parquet", filesystem=s3_client)
    with shoal.Engine(cluster=ray_cluster.address):
        rows = shoal.read(f"{bucket}/in/")
        totals(rows).write(f"{bucket}/totals.parquet")
        rows.repartition(3, by="shop").write(f"{bucket}/out/")
    assert pq.read_table(f"{folder}/totals.parquet", filesystem=s3_client) == expected_totals(sales)
    parts = pq.ParquetDataset(f"{folder}/out", filesystem=s3_client)
    assert len(parts.files) == 3
    assert parts.read().sort_by("id") == sales
