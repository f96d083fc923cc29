"""Reading and writing s3:// URLs, against a real server."""

import gc
import gzip
import pickle
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, cycle
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from deltalake import DeltaTable, write_deltalake
from object_store import proxy_to
from pyarrow.fs import FileSelector
from reading import opened, rows, saved, shipped, vertex_ids

import shoal
from shoal.cli.commands import app
from shoal.formats.fs import files, s3, s3_drafts
from shoal.formats.fs.s3 import S3Place
from shoal.formats.source import MemorySource
from shoal.formats.write import writers
from shoal.formats.write.writers import Output
from shoal.graph.storage import saved as saved_graphs
from shoal.mapreduce.compat.streaming.run import run as stream
from shoal.runtime.events import listening

# One xdist worker takes them all, so that the server starts once.
pytestmark = pytest.mark.xdist_group("s3")

EDGES = "source,target\n1,2\n2,3\n7,8\n"
TOWNS = Path(__file__).parents[2] / "data" / "version-1.shoal"


class Folder:
    """The test's folder in the bucket, seen without Shoal."""

    def __init__(self, url, client):
        self.url, self.key, self.client = url, url.removeprefix("s3://"), client

    def put(self, name, content):
        with self.client.open_output_stream(f"{self.key}/{name}", compression=None) as file:
            file.write(content.encode() if isinstance(content, str) else content)
        return f"{self.url}/{name}"

    def contents(self):
        entries = self.client.get_file_info(FileSelector(self.key, recursive=True, allow_not_found=True))
        return {
            it.path.removeprefix(f"{self.key}/"): self.client.open_input_file(it.path).read()
            for it in entries
            if it.is_file
        }


@pytest.fixture
def folder(bucket, s3_client, tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    yield Folder(bucket, s3_client)
    assert not list(Path().iterdir()), "a URL was taken for a local path"


def numbers(*values):
    return MemorySource(pa.table({"n": values}))


def part(write_part, *values):
    source = numbers(*values)
    return write_part(source.schema, source.batches())


def fail_to_copy(patch, name, error):
    copy_to = S3Place.copy_to

    def failing(draft, target, size):
        if target.name == name:
            raise error
        copy_to(draft, target, size)

    patch.setattr(S3Place, "copy_to", failing)


def command(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


@pytest.mark.parametrize(
    "name", ["t.parquet", "t.arrow", "t.csv", "t.tsv.gz", "t.jsonl.zst", "a b/é+%20#.csv"]
)
def test_an_object_equals_the_local_file(folder, tmp_path, name):
    expected = pa.table({"n": [1, None, 3], "text": ["a", 'b,"\nc', "é"]})
    local = tmp_path / Path(name).name
    shoal.table(expected).write(local)
    shoal.table(expected).write(f"{folder.url}/{name}")
    assert folder.contents() == {name: local.read_bytes()}
    assert shoal.read(f"{folder.url}/{name}").to_arrow() == expected


def test_an_object_of_several_uploads_and_row_groups(folder):
    expected = pa.table({"n": pa.arange(0, 4_000_000)})
    Output(f"{folder.url}/t.parquet").write(MemorySource(expected))
    assert pq.read_table(f"{folder.key}/t.parquet", filesystem=folder.client) == expected
    source = opened(f"{folder.url}/t.parquet", "table")
    splits = shipped(source, 3)
    assert len(splits) == 3
    assert pa.Table.from_batches(batch for split in splits for batch in split.batches()) == expected
    assert source.local_parquet() is None


def test_text_is_split_by_range(folder):
    expected = [(n, f"a\n{n},b") for n in range(100)]
    url = folder.put("t.csv", "id,text\n" + "".join(f'{n},"{text}"\n' for n, text in expected))
    splits = shipped(opened(url, "table"), 4)
    assert len(splits) == 4
    assert [row for split in splits for row in rows(split)] == expected


def test_folders_and_globs_are_as_on_a_disk(folder, tmp_path):
    names = [
        "a.csv",
        "a/1.csv",
        "a/2.txt",
        "a/_x.csv",
        "a/.h/3.csv",
        "a-b/c/4.csv",
        "b[1].csv",
        "_t/5.csv",
        "z.csv",
    ]
    for number, name in enumerate(names):
        saved(tmp_path / "tree", name, f"id\n{number}\n")
        folder.put(name, f"id\n{number}\n")
    patterns = ["", "a", "a/", "*", "*/", "*.csv", "**", "**/*.csv", "a/**", "a*/**/?.csv", "*/c", "[az].csv"]
    for pattern in [*patterns, "b[1].csv", "a/_*", "a/.*/*", "*/c/4.csv"]:
        local = rows(opened(f"{tmp_path}/tree/{pattern}", "table"))
        assert rows(opened(f"{folder.url}/{pattern}", "table")) == local, pattern


def test_graphs(folder, tmp_path):
    paths = [folder.put("1.csv.gz", gzip.compress(EDGES.encode())), saved(tmp_path, "2.csv", EDGES)]
    graph = shoal.read_graph(paths, vertices=folder.put("v.csv", "id\n1\n2\n3\n7\n8\n9\n"))
    assert (graph.vertex_count, graph.edge_count) == (6, 6)
    folder.put("g.v", "1\n2\n5\n")
    assert vertex_ids(opened(folder.put("g.e", "1 2\n"))) == [1, 2, 5]


def test_commands(folder, tmp_path):
    edges = folder.put("in/g.csv", EDGES)
    expected = command(f"components {saved(tmp_path, 'g.csv', EDGES)}").stdout_bytes
    command(f"components {edges} -o {folder.url}/out.csv")
    command(f"components {folder.url}/in/ -o {folder.url}/out/ --output-format csv")
    assert folder.contents() == {
        "in/g.csv": EDGES.encode(),
        "out.csv": expected,
        "out/part-00000.csv": expected,
    }
    for source, output in [("in/g.csv", "in/g.csv"), ("in/*.csv", "in/"), ("in", "in/out.csv")]:
        with pytest.raises(shoal.InputError, match="would change the input"):
            command(f"components {folder.url}/{source} -o {folder.url}/{output} --overwrite")


def test_a_replaced_object_is_noticed(folder):
    source = opened(folder.put("g.csv", EDGES))
    assert source.identity() == opened(f"{folder.url}/g.csv").identity()
    assert source.identity() != opened(folder.put("g.csv", EDGES.replace("7", "9"))).identity()
    with pytest.raises(shoal.InputError, match="has changed"):
        rows(source)


def test_parts_replaced_during_opening_are_noticed(folder, monkeypatch):
    folder.put("part-0.csv", EDGES)
    open_object = files.S3File
    monkeypatch.setattr(files, "S3File", lambda url: folder.put("part-1.csv", EDGES) and open_object(url))
    with pytest.raises(shoal.InputError, match="has changed"):
        shoal.read(folder.url)


def test_parts_replace_a_folder(folder, monkeypatch):
    monkeypatch.setattr(writers, "TEXT_ROWS", 2)
    monkeypatch.setattr(writers, "PART_ROWS", 2)
    Output(f"{folder.url}/out/", format="csv").write(numbers(1, 2, 3))
    assert folder.contents() == {"out/part-00000.csv": b"n\n1\n2\n", "out/part-00001.csv": b"n\n3\n"}
    with pytest.raises(shoal.InputError, match="not empty"):
        Output(f"{folder.url}/out/")
    folder.put("out/deep/old.csv", "old")
    folder.put("outside.csv", "kept")
    Output(f"{folder.url}/out/", format="csv", overwrite=True).write(numbers(4))
    assert folder.contents() == {"out/part-00000.csv": b"n\n4\n", "outside.csv": b"kept"}


def test_only_winning_attempts_are_kept(folder):
    kept = []

    def produce(write_part):
        kept.append(write_part := pickle.loads(pickle.dumps(write_part)))
        second, _, first = (part(write_part, value) for value in (2, 0, 1))
        for path in (folder.url, f"{folder.url}/**"):
            with pytest.raises(shoal.InputError, match="no file"):
                shoal.read(path)
        return [first, second]

    Output(f"{folder.url}/", format="csv").write_parts(produce)
    with pytest.raises(shoal.ShoalError, match="finished or given up"):
        part(kept[0], 3)
    assert folder.contents() == {"part-00000.csv": b"n\n1\n", "part-00001.csv": b"n\n2\n"}


@pytest.mark.parametrize("output", ["old/a.csv", "old/", "new.csv", "new/"])
@pytest.mark.parametrize("failure", [ValueError, KeyboardInterrupt])
def test_a_failed_job_changes_nothing(folder, output, failure):
    class Failing(MemorySource):
        def batches(self, columns=None):
            yield from super().batches()
            raise failure

    folder.put("old/a.csv", "old")
    with pytest.raises(failure):
        Output(f"{folder.url}/{output}", overwrite=True).write(Failing(pa.table({"n": [1]})))
    assert folder.contents() == {"old/a.csv": b"old"}


def test_a_half_replaced_folder_is_refused_and_loses_nothing(folder, monkeypatch):
    folder.put("part-00001.csv", "n\n0\n")
    output = Output(f"{folder.url}/", format="csv", overwrite=True)
    with monkeypatch.context() as patch, pytest.raises(shoal.ShoalError, match="the network went"):
        fail_to_copy(patch, "part-00001.csv", OSError("the network went"))
        output.write_parts(lambda write_part: [part(write_part, 1), part(write_part, 2)])
    for path in (folder.url, f"{folder.url}/*.csv"):
        with pytest.raises(shoal.InputError, match="is incomplete"):
            shoal.read(path)
    left = folder.contents()
    listed = [line.split() for line in left["_INCOMPLETE"].decode().splitlines()]
    assert {name: left[draft] for draft, name in listed} == {
        "part-00000.csv": b"n\n1\n",
        "part-00001.csv": b"n\n2\n",
    }
    output.write(numbers(5))
    assert folder.contents() == {"part-00000.csv": b"n\n5\n"}


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("{}/missing.csv", r"missing\.csv: no such file"),
        ("{}/missing/", "no such file"),
        ("{}/*.parquet", "no file matches"),
        ("{}/bad.csv", r"s3://.*/bad\.csv, line 3: the row has more fields"),
        ("{}/web.shoal", "saved graph s3://.* is damaged"),
        ("{}/*.shoal", "is a saved graph: it opens only"),
        ("s3://absent/g.csv", "no bucket absent"),
        ("s3://absent/*.csv", "no bucket absent"),
        ("s3://", "s3://bucket/key"),
        ("s3://shoal//g.csv", "s3://bucket/key"),
        ("s3://*/g.csv", "s3://bucket/key"),
        ("s3://me:secret@shoal/g.csv", "^an s3:// URL holds only a bucket and a key"),
        ("s3:/shoal/g.csv", "s3:// URL as a string"),
        ("gs://shoal/g.csv", "not the path of a local file"),
    ],
)
def test_bad_inputs(folder, url, message):
    folder.put("bad.csv", "source,target\n1,2\n3,4,5\n")
    folder.put("web.shoal/shoal-graph.json", "{}")
    with pytest.raises(shoal.InputError, match=message):
        shoal.read_graph(url.format(folder.url))


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("s3://absent/t.csv", "no bucket absent"),
        ("s3://absent/t/", "no bucket absent"),
        ("s3://shoal/", "whole bucket"),
        ("{}/a.csv/b.csv/", "not a folder"),
        ("{}/a.csv", "not a file"),
        ("s3:/shoal/t.csv", "URL given as a string"),
        ("gs://shoal/t/", "not a local path"),
    ],
)
def test_bad_outputs(folder, url, message):
    folder.put("a.csv/b.csv", "old")
    with pytest.raises(shoal.InputError, match=message):
        Output(url.format(folder.url), overwrite=True)


def files_in(path):
    return {it.name: it.read_bytes() for it in path.iterdir()}


def path_graph(edges):
    return shoal.Graph({"source": range(edges), "target": range(1, edges + 1)})


def at_stage(stage, done, action):
    return listening(lambda it: action() if (it.stage, it.done) == (stage, done) else None)


def interrupt(*_):
    raise KeyboardInterrupt


def test_a_saved_graph_equals_the_local_one(folder, tmp_path, monkeypatch):
    graph, place = shoal.read_graph(TOWNS), S3Place.at(folder.url)
    graph.save(tmp_path / "g")
    with at_stage("saving", 0, lambda: monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")):
        graph.save(folder.url)  # a place has its own endpoint
    assert folder.contents() == files_in(tmp_path / "g")
    assert saved_graphs.open_saved(place).vertex_count == 5


def test_commands_on_a_saved_graph(folder, tmp_path):
    edges, url = saved(tmp_path, "g.csv", EDGES), f"{folder.url}/g.shoal"
    command(f"import {edges} {url}")
    assert "saved graph, version 2" in command(f"info {url}/").stdout
    assert command(f"components {url}").stdout == command(f"components {edges}").stdout


@pytest.mark.parametrize("most_copied", [5 * 10**9, 100])
def test_saving_replaces_a_saved_graph_and_other_files_only_if_told(folder, monkeypatch, most_copied):
    monkeypatch.setattr(s3, "_MOST_COPIED", most_copied)
    with pytest.raises(shoal.InputError, match="not a folder"):
        path_graph(1).save(folder.put("deep/a.csv", EDGES), overwrite=True)
    with pytest.raises(shoal.InputError, match="overwrite=True"):
        path_graph(1).save(folder.url)
    shoal.read_graph(TOWNS).save(folder.url, overwrite=True)
    assert folder.contents().keys() == files_in(TOWNS).keys()
    path_graph(30).save(folder.url)
    assert folder.contents().keys() == files_in(TOWNS).keys() - {"out.weights.f8"}
    assert shoal.read_graph(folder.url).edge_count == 30


def test_a_save_that_stops_leaves_one_whole_graph(folder, monkeypatch):
    def refused():
        with pytest.raises(shoal.InputError, match="has no files to read"):
            shoal.read_graph(folder.url)
        interrupt()

    with pytest.raises(KeyboardInterrupt), at_stage("saving", 1, refused):
        path_graph(1).save(folder.url)
    assert not folder.contents()
    path_graph(2).save(folder.url)
    before = folder.contents()
    with pytest.raises(KeyboardInterrupt), at_stage("saving", 5, interrupt):
        path_graph(3).save(folder.url)
    assert folder.contents() == before

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        fail_to_copy(patch, "ids.arrow", KeyboardInterrupt)
        path_graph(4).save(folder.url)
    with pytest.raises(shoal.InputError, match=r"is incomplete: .* is whole in s3://") as caught:
        shoal.read_graph(folder.url)
    assert shoal.read_graph(str(caught.value).split()[-1]).edge_count == 4
    path_graph(2).save(folder.url)
    assert folder.contents() == before


def test_a_graph_replaced_during_opening_is_noticed(folder):
    path_graph(2).save(folder.url)
    with (
        pytest.raises(shoal.InputError, match="has changed while it was opened"),
        at_stage("downloading", 3, lambda: path_graph(3).save(folder.url)),
    ):
        shoal.read_graph(folder.url)


def test_a_copied_graph_opens_and_its_damage_is_refused_by_name(folder):
    whole = files_in(TOWNS)
    for name, content in whole.items():
        folder.put(name, content)
    assert shoal.read_graph(folder.url).bfs("ash").to_arrow() == shoal.read_graph(TOWNS).bfs("ash").to_arrow()
    for name, content, reason in [
        ("sources.u4", whole["sources.u4"][::-1], "does not match its checksum"),
        ("sources.u4", b"", "has 0 bytes, not 16"),
        ("sources.u4", None, r"cannot be read \(No such file"),
        ("shoal-graph.json", None, "is missing"),
    ]:
        if content is None:
            folder.client.delete_file(f"{folder.key}/{name}")
        else:
            folder.put(name, content)
        with pytest.raises(shoal.InputError, match=f"{folder.url} is damaged: {name} {reason}"):
            shoal.read_graph(folder.url)


def test_what_must_be_local_is_refused(folder):
    edges = folder.put("g.csv", EDGES)
    with pytest.raises(shoal.InputError, match="must be a local file"):
        command(f"run {folder.url}/program.py {edges}")
    with pytest.raises(shoal.InputError, match="must be a local folder"), shoal.Engine(scratch=folder.url):
        shoal.read(folder.put("t.parquet.gz", gzip.compress(b"PAR1\x15")))


@pytest.mark.parametrize(
    ("variable", "line"),
    [
        ("AWS_ACCESS_KEY_ID", "info {}/g.csv"),
        ("AWS_SECRET_ACCESS_KEY", "generate grid --rows 2 --columns 2 -o {}/out/"),
    ],
)
def test_wrong_credentials(folder, monkeypatch, variable, line):
    folder.put("g.csv", EDGES)
    monkeypatch.setenv(variable, "mistyped")
    arguments = line.format(folder.url).split()
    done = subprocess.run([sys.executable, "-m", "shoal", *arguments], capture_output=True, text=True)
    assert done.returncode and "Traceback" not in done.stderr
    assert folder.url in done.stderr and "AWS_ACCESS_KEY_ID" in done.stderr


@pytest.fixture
def proxy(folder, s3_endpoint, monkeypatch):
    """Shoal reaches the server through it. `proxy.refusal(request)` may give a status to answer with."""
    with proxy_to(s3_endpoint) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        yield server


def is_copy(request, name=""):
    return "x-amz-copy-source" in request.headers and request.path.endswith(name)


@pytest.mark.parametrize("output", ["t.csv", "out/"])
def test_an_object_too_large_to_copy_is_written(folder, proxy, monkeypatch, output):
    monkeypatch.setattr(s3, "_MOST_COPIED", 100)
    proxy.refusal = lambda request: is_copy(request) and 400
    shoal.table({"n": range(99)}).write(f"{folder.url}/{output}", format="csv")
    assert list(folder.contents().values()) == ["".join(f"{n}\n" for n in ["n", *range(99)]).encode()]


def test_a_large_copy_that_fails_leaves_the_old_object(folder, monkeypatch):
    def first_only(file, span):
        if span.start:
            raise OSError("the network went")
        return read(file, span)

    read, url = s3._read, folder.put("t.csv", "old")
    for name, value in {"_MOST_COPIED": 100, "_MOST_REQUEST": 50, "_read": first_only}.items():
        monkeypatch.setattr(s3, name, value)
    with pytest.raises(shoal.ShoalError, match="the network went"):
        shoal.table({"n": range(99)}).write(url)
    gc.collect()
    assert folder.contents() == {"t.csv": b"old"}


def test_passing_errors_are_retried_however_many(folder, proxy):
    """Seven in a row take three seconds. After those, every other request fails."""
    answers = chain([503] * 7, cycle([None, 503]))
    proxy.refusal = lambda request: next(answers)
    while proxy.refused < 200:
        shoal.table({"n": [proxy.refused]}).write(f"{folder.url}/out/", format="csv", overwrite=True)
    assert shoal.read(f"{folder.url}/out/").to_arrow().num_rows == 1


@pytest.mark.parametrize("failing", ["mapper", "/part-00001", "/_SUCCESS"])
def test_success_comes_last_and_a_failed_job_runs_again(folder, proxy, failing):
    def job(mapper, reducers):
        options = ["-mapper", mapper, "-numReduceTasks", reducers]
        stream(["-input", f"{folder.url}/in", "-output", f"{folder.url}/out", *options])

    folder.put("in", "a\nb\nc\n")
    proxy.refusal = lambda request: is_copy(request, failing) and 403
    with pytest.raises(shoal.ShoalError, match=r"status 1|access is denied"):
        job(*(("false", "0") if failing == "mapper" else ("cat", "3")))
    assert "out/_SUCCESS" not in folder.contents()

    def note_rest(request):
        if is_copy(request, "/_SUCCESS"):
            seen.append(sorted(name for name in folder.contents() if "_shoal-" not in name))

    seen, proxy.refusal = [], note_rest
    job("cat", "2")
    assert seen == [["in", "out/part-00000", "out/part-00001"]]
    assert sorted(folder.contents()) == ["in", "out/_SUCCESS", "out/part-00000", "out/part-00001"]
    with pytest.raises(shoal.ShoalError, match="already exists"):
        job("cat", "2")


def test_an_old_success_goes_before_any_part_changes(folder, monkeypatch):
    folder.put("_SUCCESS", "")
    fail_to_copy(monkeypatch, "part-00000.parquet", KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        Output(f"{folder.url}/", overwrite=True).write(numbers(1))
    assert "_SUCCESS" not in folder.contents()


def test_an_object_that_arrives_during_the_job_survives(folder, proxy):
    def produce(write_part):
        folder.put("a/mine", "mine")
        return [part(write_part, 1)]

    with pytest.raises(shoal.InputError, match="is not empty: it holds mine"):
        Output(f"{folder.url}/a/").write_parts(produce)
    proxy.refusal = lambda request: is_copy(request) and not folder.put("b/mine", "mine")
    Output(f"{folder.url}/b/", format="csv").write(numbers(1))
    assert folder.contents() == {"a/mine": b"mine", "b/mine": b"mine", "b/part-00000.csv": b"n\n1\n"}


def test_saving_keeps_the_notes_beside_a_graph(folder):
    path_graph(1).save(folder.url)
    folder.put("NOTES.md", "mine")
    before = folder.contents()
    with pytest.raises(shoal.InputError, match=r"holds NOTES\.md"):
        path_graph(2).save(folder.url)
    assert folder.contents() == before


def test_an_output_may_not_replace_an_input(folder):
    with pytest.raises(shoal.InputError, match="would change the input"):
        shoal.read(folder.put("d/in.csv", EDGES)).write(f"{folder.url}/d/", overwrite=True)


@pytest.mark.parametrize("overwrite", [False, True])
def test_jobs_that_write_one_folder_leave_one_whole_output(folder, overwrite):
    def job(parts):
        def produce(write_part):
            receipts = [part(write_part, parts) for _ in range(parts)]
            together.wait(60)
            return receipts

        try:
            Output(f"{folder.url}/", format="csv", overwrite=overwrite).write_parts(produce)
        except shoal.ShoalError as error:
            assert ("another job has written the folder" if overwrite else "is not empty") in str(error)
            return None
        return {f"part-{at:05}.csv": f"n\n{parts}\n".encode() for at in range(parts)}

    together = threading.Barrier(3)
    with ThreadPoolExecutor(3) as pool:
        written = [files for files in pool.map(job, [2, 3, 4]) if files]
    assert written == [folder.contents()]


def test_the_lease_of_a_killed_writer_runs_out(folder, monkeypatch):
    monkeypatch.setattr(s3_drafts, "_LEASE_SECONDS", 0.5)
    folder.put("_shoal-0123.lease", "")
    Output(f"{folder.url}/", format="csv").write(numbers(1))
    assert folder.contents() == {"part-00000.csv": b"n\n1\n"}


def test_a_server_that_does_not_answer(isolated, monkeypatch):
    monkeypatch.setattr(s3, "_RETRIES", 2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(
            shoal.InputError, match=r"cannot read s3://shoal/g\.csv: the server does not answer"
        ):
            shoal.read("s3://shoal/g.csv")


def test_a_delta_table_in_a_bucket_gives_its_live_rows(folder, tmp_path):
    write_deltalake(tmp_path / "t", pa.table({"k": ["a b", "c"], "n": [1, 2]}), partition_by=["k"])
    DeltaTable(tmp_path / "t").delete("n = 2")
    for file in (it for it in (tmp_path / "t").rglob("*") if it.is_file()):
        folder.put(str(file.relative_to(tmp_path)), file.read_bytes())
    for url in (f"{folder.url}/t", f"{folder.url}/t/", f"{folder.url}/t/*/*.parquet"):
        assert shoal.read(url).to_arrow().to_pydict() == {"k": ["a b"], "n": [1]}


def test_hive_folders_in_a_bucket_are_repaired_and_replaced(folder, monkeypatch):
    table, url = shoal.table({"n": [1, 2], "k": ["a/b", "c"]}), f"{folder.url}/t/"
    with monkeypatch.context() as patch, pytest.raises(shoal.ShoalError):
        fail_to_copy(patch, "part-00001.parquet", OSError("no"))
        table.write(url, partition_by="k")
    table.write(url, partition_by="k")
    assert sorted(folder.contents()) == ["t/k=a%2Fb/part-00000.parquet", "t/k=c/part-00001.parquet"]
    assert shoal.read(url).to_arrow() == table.to_arrow()
    table.filter("n = 2").write(url, partition_by="k", overwrite=True)
    assert list(folder.contents()) == ["t/k=c/part-00000.parquet"]


@pytest.mark.parametrize("name", ["g.graphml", "g.gexf", "g.xlsx"])
def test_graph_files_and_workbooks_go_to_a_bucket_and_back(folder, name):
    graph, url = shoal.Graph([(1, 2), (2, 3)]), f"{folder.url}/{name}"
    (graph.edges if name.endswith("xlsx") else graph).write(url)
    assert shoal.read_graph(url).edges.select("source", "target").to_arrow() == graph.edges.to_arrow()
