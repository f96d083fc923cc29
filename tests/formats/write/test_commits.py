"""A local output is old or whole whatever happens, and no commit loses a file that was not given up."""

import errno
import fcntl
import os
import signal
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from processes import PATIENCE, start_script

import shoal
from shoal.formats.fs import local_drafts
from shoal.formats.fs.commit import committing_folder, writing_file
from shoal.formats.fs.drafts import ONLY_EMPTY, OVERWRITE
from shoal.graph.checkpoint.folder import checkpoints_for
from shoal.mapreduce.compat.streaming.run import run as stream
from shoal.runtime.leftovers import sweep, temporary_folder
from shoal.solvers.instances import KnapsackInstance
from shoal.solvers.knapsack import Knapsack
from shoal.tasks.checkpoints import Entry, save

EDGES = "source,target\n1,2\n2,3\n"


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["exchange", "two renames"])
def replacement(request, monkeypatch):
    if request.param == "two renames":
        monkeypatch.setattr(local_drafts, "_exchange", lambda *_: False)


def put(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def contents(folder="."):
    return {str(it.relative_to(folder)): it.read_bytes() for it in Path(folder).rglob("*") if it.is_file()}


def write_folder(consent, files, meanwhile=lambda: None):
    with committing_folder("out/", consent) as (staging, commit):
        for name, content in files.items():
            with staging.create(name) as file:
                file.write(content)
        meanwhile()
        commit([(name, name) for name in files])


def path_graph(edges):
    return shoal.Graph({"source": range(edges), "target": range(1, edges + 1)})


def test_saving_over_a_graph_keeps_the_notes_beside_it():
    path_graph(1).save("g")
    put("g/NOTES.md", "mine")
    before = contents()
    with pytest.raises(shoal.InputError, match=r"holds NOTES\.md; overwrite=True"):
        path_graph(2).save("g")
    assert contents() == before
    path_graph(2).save("g", overwrite=True)
    assert shoal.read_graph("g").edge_count == 2 and not Path("g/NOTES.md").exists()


def test_a_file_with_the_name_of_a_graphs_table_is_no_graph():
    put("g/edges.arrow", "mine")
    with pytest.raises(shoal.InputError, match=r"holds edges\.arrow"):
        path_graph(1).save("g")


def test_notes_that_arrive_just_before_the_rename_survive(replacement, monkeypatch):
    path_graph(1).save("g")
    exchange = local_drafts._exchange
    monkeypatch.setattr(local_drafts, "_exchange", lambda *it: put("g/NOTES.md", "mine") or exchange(*it))
    path_graph(2).save("g")
    assert (shoal.read_graph("g").edge_count, Path("g/NOTES.md").read_text()) == (2, "mine")
    assert os.listdir() == ["g"]


def lengths(key, line):
    yield line, len(line)


READERS = {
    "read": lambda: shoal.read("d/in.csv"),
    "glob": lambda: shoal.read("d/*.csv"),
    "link": lambda: shoal.read("link/in.csv"),
    "query": lambda: shoal.table({"source": [1]}).join(shoal.read("d/in.csv").cache(), "source"),
    "algorithm": lambda: shoal.read_graph("d/in.csv").reverse().degrees().filter("id > 1"),
    "edges": lambda: shoal.Graph(shoal.read("d/in.csv").filter("source > 0")).edges,
    "vertices": lambda: shoal.read_graph("e.csv", vertices="d/in.csv", id="source", invalid="drop").vertices,
    "columns": lambda: path_graph(3).with_vertices(shoal.read("d/in.csv"), id="source").vertices,
    "graph of a result": lambda: (
        shoal.Graph(path_graph(1).edges, vertices=READERS["degrees"](), invalid="drop").edges
    ),
    "degrees": lambda: shoal.read_graph("d/in.csv").degrees(),
    "map_reduce": lambda: shoal.map_reduce(shoal.map_reduce("d/in.csv", lengths), lambda *pair: [pair]),
}


@pytest.mark.parametrize("reader", READERS)
def test_an_output_may_not_replace_an_input(reader, monkeypatch, tmp_path):
    put("d/in.csv", EDGES)
    put("e.csv", EDGES)
    Path("link").symlink_to("d")
    table = READERS[reader]()
    monkeypatch.chdir("/")
    for output in ("d/", "d/in.csv", "link/"):
        with pytest.raises(shoal.InputError, match=r"would change the input .*in\.csv"):
            table.write(f"{tmp_path}/{output}", overwrite=True)
    assert contents(tmp_path / "d") == {"in.csv": EDGES.encode()}
    table.write(tmp_path / "d" / "beside.parquet")


def test_other_ways_to_lose_an_input():
    put("d/in.csv", EDGES)
    with pytest.raises(shoal.InputError, match="would change the input"):
        shoal.read_graph("d/in.csv").save("d", overwrite=True)
    with pytest.raises(shoal.InputError, match="would change the input"):
        shoal.read("d").write("d/more.csv")
    Path("links").mkdir()
    Path("links/in.csv").symlink_to("../d/in.csv")
    for output in ("links/", "d/"):
        with pytest.raises(shoal.InputError, match="would change the input"):
            shoal.read("links/in.csv").write(output, overwrite=True)
    (graph := path_graph(3)).save("g")
    with pytest.raises(shoal.InputError, match="would change the input"):
        shoal.read_graph("g").degrees().write("g/", overwrite=True)
    graph.with_vertices(shoal.read("d/in.csv"), id="source")
    graph.degrees().write("d/in.csv")  # this graph did not read it


def test_a_glob_reads_no_unfinished_output():
    put("d/day=1/a.csv", "n\n1\n")
    put("d/_temporary/0/a.csv", "n\n2\n")
    assert shoal.read("d/**/*.csv").to_arrow().to_pydict() == {"n": [1], "day": [1]}
    assert shoal.read("d/_temporary/*/*.csv").to_arrow().to_pydict() == {"n": [2]}


@pytest.mark.parametrize("job", ["table", "table in an empty folder", "streaming"])
def test_a_file_that_arrives_during_the_job_survives(job, tmp_path):
    put("in", "a\n")
    program = f"sh -c 'mkdir -p {tmp_path}/out; cat >{tmp_path}/out/mine'"
    if "empty" in job:
        Path("out").mkdir()
    with pytest.raises(shoal.InputError, match="is not empty: it holds mine"):
        if job == "streaming":
            stream(["-input", "in", "-output", "out", "-mapper", program, "-numReduceTasks", "0"])
        else:
            shoal.table({"line": ["a"]}).pipe(program).write("out/")
    assert contents() == {"in": b"a\n", "out/mine": b"a\n"}


@pytest.mark.parametrize("consent", [ONLY_EMPTY, OVERWRITE], ids=["new", "overwrite"])
def test_jobs_that_write_one_folder_leave_one_whole_output(consent, replacement):
    outputs = [{f"part-{part}": bytes([job]) for part in range(job + 1)} for job in range(4)]

    def job(files):
        try:
            write_folder(consent, files, lambda: together.wait(PATIENCE))
        except shoal.InputError as error:
            assert "is not empty" in str(error)
            return None
        return files

    for _ in range(10):
        together = threading.Barrier(len(outputs))
        with ThreadPoolExecutor(len(outputs)) as pool:
            written = [files for files in pool.map(job, outputs) if files]
        assert len(written) == (1 if consent is ONLY_EMPTY else len(outputs))
        assert contents("out") in written and os.listdir() == ["out"]
        for name in os.listdir("out"):
            os.remove(f"out/{name}")


def test_a_folder_is_exchanged_in_one_step(monkeypatch):
    put("out/old", "old")
    rename, seen = os.rename, []

    def watched_rename(*names):
        try:
            rename(*names)
        finally:
            seen.append(os.listdir("out"))

    monkeypatch.setattr(os, "rename", watched_rename)
    write_folder(OVERWRITE, {"new": b"new"})
    assert {tuple(names) for names in seen} == {("old",), ("new",)}


KILLED = """
    import os, signal, shoal
    from shoal.formats.fs import local_drafts

    def rename(source, target, rename=os.rename):
        rename(source, target)
        if os.path.basename({}) == "out":
            os.kill(os.getpid(), signal.SIGKILL)

    os.rename, local_drafts._exchange = rename, lambda *_: False
    shoal.table({{"n": [2]}}).write("out/", format="csv", overwrite=True)
"""


@pytest.mark.parametrize(("renamed", "left"), [("source", 1), ("target", 2)], ids=["between", "after"])
@pytest.mark.parametrize("next_job", ["writes", "reads"])
def test_a_kill_during_the_two_renames_leaves_a_whole_folder(tmp_path, replacement, renamed, left, next_job):
    put("out/part-00000.csv", "n\n1\n")
    with start_script(tmp_path, KILLED.format(renamed)) as writer:
        assert writer.wait(PATIENCE) == -signal.SIGKILL
    assert Path("out").exists() == (renamed == "target")
    if next_job == "writes":
        with pytest.raises(ZeroDivisionError):
            write_folder(OVERWRITE, {"new": b"new"}, lambda: 1 / 0)
    else:
        assert shoal.read("out").to_arrow().to_pydict() == {"n": [left]}
    assert contents("out") == {"part-00000.csv": f"n\n{left}\n".encode()}
    write_folder(OVERWRITE, {"new": b"new"})
    assert contents(".").keys() == {"job.py", "out/new"}


class Disk:
    """What would survive a power cut: the bytes and the names that have been synced."""

    def __init__(self, monkeypatch):
        self.synced, self.unsafe = {}, []
        fsync = os.fsync

        def recording(handle):
            fsync(handle)
            self.synced[os.fstat(handle).st_ino] = self.state(Path(f"/proc/self/fd/{handle}"))

        def checking(rename):
            def checked(source, target):
                if ".shoal-" in str(source) and ".shoal-" not in str(target):
                    self.unsafe += self.unsynced(Path(source)) if os.path.exists(source) else []
                return rename(source, target)

            return checked

        monkeypatch.setattr(os, "fsync", recording)
        for module, name in [(os, "rename"), (os, "replace"), (local_drafts, "_exchange")]:
            monkeypatch.setattr(module, name, checking(getattr(module, name)))

    @staticmethod
    def state(path):
        if path.is_file():
            return path.read_bytes()
        return {it.name: it.inode() for it in os.scandir(path) if not it.name.startswith(".shoal-")}

    def unsynced(self, root):
        paths = [root, *root.rglob("*")]
        return [it for it in paths if self.synced.get(it.stat().st_ino) != self.state(it)]


def keep_task():
    save([Entry.of(Path("kept").absolute(), "function", "code", "arguments")], "value", frozenset())


def keep_superstep():
    with pytest.raises(KeyError), shoal.Engine(checkpoints="kept"), checkpoints_for("job", 1, int) as kept:
        kept.commit(1, ["part"])
        raise KeyError


def keep_stage():
    with pytest.raises(shoal.ProgramError), shoal.Engine(workers=2, checkpoints="kept"):
        shoal.table({"n": [1, 2]}).repartition(2, by="n").pipe("false").to_arrow()


def save_search():
    shoal.solve(Knapsack(KnapsackInstance([10, 7, 7], [5, 4, 4], 8)), node_limit=1, compile=False).save(
        "search"
    )


def write_report():
    with shoal.Engine(report="job.html"):
        pass


WRITES = {
    "file": lambda: shoal.table({"n": [1]}).write("t.csv"),
    "query": lambda: shoal.table({"n": [1]}).filter("n > 0").write("t.parquet"),
    "folder": lambda: shoal.table({"n": [1]}).write("out/", overwrite=True),
    "graph": lambda: path_graph(2).save("g"),
    "search": save_search,
    "report": write_report,
    "superstep": keep_superstep,
    "stage": keep_stage,
    "task": keep_task,
}


@pytest.mark.parametrize("kind", WRITES)
def test_all_is_synced_before_the_rename_and_the_folder_after_it(kind, monkeypatch, replacement):
    disk = Disk(monkeypatch)
    for _ in ("new", "replaced"):
        WRITES[kind]()
        assert contents()
        assert (disk.unsafe, disk.unsynced(Path())) == ([], [])


def test_a_failed_sync_is_an_error_and_leaves_the_old_file(monkeypatch):
    def fsync(handle):
        raise OSError(errno.EIO, "")

    put("t.csv", "old")
    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(shoal.ShoalError, match=r"cannot write t\.csv: Input/output error"):
        WRITES["file"]()
    assert contents() == {"t.csv": b"old"}


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_file_system_with_no_flock(monkeypatch, code, tmp_path):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", flock)
    for write in WRITES.values():
        write()
    assert sorted(os.listdir()) == ["g", "job.html", "kept", "out", "search", "t.csv", "t.parquet"]
    # No lock shows that a writer is alive, so its drafts and scratch files must stay.
    write_folder(OVERWRITE, {"a": b"slow"}, lambda: write_folder(OVERWRITE, {"b": b"quick"}))
    assert contents("out") == {"a": b"slow"}
    with temporary_folder(tmp_path) as folder:
        sweep(tmp_path)
        assert folder.is_dir()


def test_a_private_output_stays_private_and_so_do_its_drafts():
    put("t.csv", "old")
    put("out/old", "old")
    for name, mode in (("t.csv", 0o600), ("out", 0o700)):
        os.chmod(name, mode)

    def check_drafts():
        assert [it.stat().st_mode & 0o077 for it in Path().glob(".shoal-*")] == [0]

    with writing_file("t.csv"):
        check_drafts()
    write_folder(OVERWRITE, {"new": b""}, check_drafts)
    assert [stat.S_IMODE(os.stat(name).st_mode) for name in ("t.csv", "out")] == [0o600, 0o700]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to any group")
def test_a_replaced_file_is_not_opened_to_another_group(monkeypatch):
    put("t.csv", "old")
    os.chmod("t.csv", 0o640)
    os.chown("t.csv", -1, group := os.getegid() + 1)
    WRITES["file"]()
    assert (os.stat("t.csv").st_gid, stat.S_IMODE(os.stat("t.csv").st_mode)) == (group, 0o640)

    def chown(*_):
        raise PermissionError

    monkeypatch.setattr(os, "chown", chown)
    WRITES["file"]()
    assert stat.S_IMODE(os.stat("t.csv").st_mode) == 0o600


@pytest.mark.parametrize("rows", ["'{}/in.csv'", "read_csv(['{}/*.csv'])"])
def test_a_file_that_a_subquery_reads_is_an_input(tmp_path, rows):
    (tmp_path / "in.csv").write_text("id\n1\n")
    edges = shoal.table({"source": [1], "target": [2], "odd ( name": [3]})
    condition = f"source IN (FROM {rows.format(tmp_path)})"
    late = edges.map_partitions(lambda it: it).select("source", "odd ( name").sort("source").filter(condition)
    for table in (edges.filter(condition), late, shoal.Graph(edges.filter(condition)).components()):
        with pytest.raises(shoal.InputError, match="would change the input"):
            table.write(f"{tmp_path}/", overwrite=True)
    assert (tmp_path / "in.csv").read_text() == "id\n1\n"
