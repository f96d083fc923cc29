"""A job that is run again skips its finished stages, and only if they still hold."""

import signal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from processes import all_end, note, notes, run_script, signal_script

import shoal
from shoal.errors import InputError, ProgramError, ShoalWarning

NUMBERS = {"n": pa.int64()}
AFRESH = "other input, code, partition counts or jobs"
SKIPPED = "restored from its checkpoint"


def values(table):
    return sorted(table.to_arrow()["n"].to_pylist())


@pytest.fixture
def kept(tmp_path):
    with shoal.Engine(workers=2, checkpoints=tmp_path / "kept"):
        yield tmp_path / "kept"


def break_off(table):
    """Run a job whose last stage fails."""
    with pytest.raises(ProgramError, match="status 1"):
        table.repartition(1, by="n").pipe("false").to_arrow()


def resumed(table):
    return values(table.repartition(1, by="n"))


def scaled(path, factor, log):
    def scale(rows):
        note(log)
        return {"n": [factor * n for n in rows["n"].to_pylist()]}

    return shoal.read(path).repartition(2, by="n").map_partitions(scale, schema=NUMBERS)


@pytest.fixture
def source(tmp_path):
    pq.write_table(pa.table({"n": range(100)}), tmp_path / "in.parquet", row_group_size=25)
    return tmp_path / "in.parquet"


JOB = """
    import os, time, shoal

    def note(name):
        with open(name, "a") as file:
            file.write(f"{os.getpid()} ")

    def double(rows):
        note("doubled")
        return {"n": [2 * n for n in rows["n"].to_pylist()]}

    def finish(rows):
        yield rows
        if not os.path.exists("go"):
            note("stuck")
            time.sleep(900)

    with shoal.Engine(checkpoints="kept"):
        rows = shoal.read("in.parquet").repartition(3).map_partitions(double)
        sums = rows.group_by("n % 3 AS rest").agg(total="sum(n)::INT").sort("rest").repartition(2)
        sums.map_partitions(finish, schema={"rest": "int64", "total": "int64"}).write("out/")
"""


def test_a_killed_job_goes_on_from_its_last_finished_stage(place, tmp_path, source):
    signal_script(tmp_path, JOB, signal.SIGKILL, once=lambda: notes(tmp_path / "stuck"))
    all_end(tmp_path / "stuck")
    assert not (tmp_path / "out").exists()
    calls = notes(tmp_path / "doubled")
    (tmp_path / "go").touch()
    run_script(tmp_path, JOB)
    assert notes(tmp_path / "doubled") == calls
    sums = [sum(n for n in range(0, 200, 2) if n % 3 == rest) for rest in range(3)]
    assert pq.read_table(tmp_path / "out").to_pydict() == {"rest": [0, 1, 2], "total": sums}
    assert not list((tmp_path / "kept").iterdir())


def test_every_stage_of_a_relational_job_on_a_cluster_is_skipped(ray_cluster, staged, tmp_path, source):
    staged(most_bytes=400)

    def job():
        rows = shoal.read(source)
        joined = rows.join(rows.select(n="n // 2", other="n"), "n")
        return joined.group_by("n").agg(total="sum(other)::INT").sort("total").select(n="total")

    with shoal.Engine(cluster=ray_cluster.address, checkpoints=tmp_path / "kept"):
        break_off(job())
        manifests = {path: path.read_bytes() for path in tmp_path.glob("kept/*/manifest")}
        assert len(manifests) > 4
        break_off(job())
        # A stage that ran again would have a new token.
        assert {path: path.read_bytes() for path in tmp_path.glob("kept/*/manifest")} == manifests
        assert resumed(job()) == [4 * n + 1 for n in range(50)]


def test_on_one_machine_a_query_is_kept_only_where_it_is_cut(kept, source):
    query = shoal.read(source).group_by("n // 10 AS n").agg(size="count(*)")
    assert values(query) == list(range(10))
    assert not kept.exists()
    cut = query.repartition(2)
    with pytest.raises(InputError, match="stop"):
        cut.select(n="CASE WHEN n > 5 THEN error('stop') END").to_arrow()
    assert SKIPPED in cut.select("n").explain(run=True)


def flip_a_bit(path):
    contents = bytearray(path.read_bytes())
    contents[-30] ^= 1
    path.write_bytes(contents)


DAMAGE = {
    "empty manifest": ("manifest", lambda path: path.write_bytes(b"")),
    "altered manifest": ("manifest", flip_a_bit),
    "other format": (
        "manifest",
        lambda path: path.write_bytes(path.read_bytes().replace(b"checkpoint 4", b"checkpoint 5")),
    ),
    "empty file": ("*.arrows", lambda path: path.write_bytes(b"")),
    "altered file": ("*.arrows", flip_a_bit),
    "missing file": ("*.arrows", lambda path: path.unlink()),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_checkpoint_is_computed_again(kept, source, tmp_path, damage):
    break_off(scaled(source, 2, tmp_path / "calls"))
    pattern, spoil = DAMAGE[damage]
    for path in kept.glob(f"*/{pattern}"):
        spoil(path)
    with pytest.warns(ShoalWarning, match=f"is damaged|another version|{AFRESH}") as heard:
        assert resumed(scaled(source, 2, tmp_path / "calls")) == list(range(0, 200, 2))
    assert ("another version" if damage == "other format" else "is damaged") in str(heard[0].message)
    assert len(notes(tmp_path / "calls")) == 4


def test_a_stage_of_the_released_format_is_named(kept, source, tmp_path):
    (kept / "stage-old-1").mkdir(parents=True, mode=0o700)
    (kept / "stage-old-1" / "manifest.json").write_text('{"format": 2}')
    with pytest.warns(ShoalWarning, match=AFRESH):
        assert resumed(scaled(source, 2, tmp_path / "calls")) == list(range(0, 200, 2))


def test_changed_input_starts_afresh(place, tmp_path, source):
    with shoal.Engine(checkpoints=tmp_path / "kept"):
        break_off(scaled(source, 2, tmp_path / "calls"))
        pq.write_table(pa.table({"n": range(1, 101)}), source)
        with pytest.warns(ShoalWarning, match=AFRESH):
            assert resumed(scaled(source, 2, tmp_path / "calls")) == list(range(2, 202, 2))


def test_changed_code_runs_again_and_earlier_stages_do_not(place, tmp_path, source):
    with shoal.Engine(checkpoints=tmp_path / "kept"):
        break_off(scaled(source, 2, tmp_path / "calls"))
        assert len(list(tmp_path.glob("kept/*"))) > 1
        with pytest.warns(ShoalWarning, match=AFRESH):
            assert resumed(scaled(source, 3, tmp_path / "calls")) == list(range(0, 300, 3))
    assert len(list(tmp_path.glob("kept/*"))) == 1  # the job took the earlier stages, and removed them


def count(*tables):
    return {"n": [len(tables[-1])]}


def sizes(rows, *others):
    return rows.map_partitions(count, *others, schema=NUMBERS).distinct()


def halves(rows):
    return rows.repartition(2)


#: A job, another that differs in one thing, and the other's answer.
CHANGES = {
    "expression": (lambda it: it.filter("n < 2"), lambda it: it.filter("n < 3"), [0, 1, 2]),
    "rows in memory": (lambda it: shoal.table({"n": [1]}), lambda it: shoal.table({"n": [2]}), [2]),
    "partition count": (lambda it: sizes(halves(it)), lambda it: sizes(it.repartition(4)), [25]),
    "broadcast": (
        lambda it: sizes(halves(it), halves(it)),
        lambda it: sizes(halves(it), halves(it).broadcast()),
        [100],
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_plan_does_not_take_the_old_rows(kept, source, change):
    old, new, answer = CHANGES[change]
    break_off(old(shoal.read(source)))
    with pytest.warns(ShoalWarning, match=AFRESH):
        assert resumed(new(shoal.read(source))) == answer


def test_an_edited_program_runs_again(kept, source, tmp_path):
    def job():
        return shoal.read(source).repartition(1).pipe(["sh", tmp_path / "step.sh"]).select(n="line::INT")

    (tmp_path / "step.sh").write_text("echo 1")
    break_off(job())
    (tmp_path / "step.sh").write_text("echo 22")
    with pytest.warns(ShoalWarning, match=AFRESH):
        assert resumed(job()) == [22]


def test_a_job_does_not_disturb_an_equal_one_that_is_running(kept, source):
    table = shoal.read(source).repartition(4, by="n")
    first = pa.RecordBatchReader.from_stream(table)
    rows = len(first.read_next_batch())
    assert values(table) == list(range(100))
    assert rows + len(first.read_all()) == 100
    assert not list(kept.iterdir())


def test_stages_cannot_be_kept_in_s3(source):
    with shoal.Engine(checkpoints="s3://shoal/kept"):
        assert values(shoal.read(source).filter("n < 2")) == [0, 1]
        with pytest.raises(InputError, match="need a folder that every machine has mounted"):
            values(shoal.read(source).repartition(2))


@pytest.mark.parametrize("reader", ["function", "FROM '{}'", "FROM read_parquet(['{}' || ''])"])
def test_a_file_that_a_function_or_subquery_read_has_changed(kept, source, tmp_path, reader):
    def added(rows):
        (step,) = shoal.read(tmp_path / "step.parquet").to_arrow()["step"].to_pylist()
        return {"n": [n + step for n in rows["n"].to_pylist()]}

    def job():
        if reader == "function":
            return shoal.read(source).map_partitions(added, schema=NUMBERS)
        return shoal.read(source).select(n=f"n + (SELECT step {reader.format(tmp_path / 'step.parquet')})")

    pq.write_table(pa.table({"step": [1]}), tmp_path / "step.parquet")
    break_off(job())
    assert SKIPPED in job().repartition(1, by="n").explain(run=True)
    break_off(job())
    pq.write_table(pa.table({"step": [2]}), tmp_path / "step.parquet")
    with pytest.warns(ShoalWarning) as warnings:
        assert resumed(job()) == list(range(2, 102))
    assert "a file that has changed" in str(warnings[0].message)
