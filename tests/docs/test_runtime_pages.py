"""The examples of the pages about files, clusters and the other models."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from manual import EDGES, ROOT, assert_ranked, blocks, run_python, run_shell

pytestmark = pytest.mark.usefixtures("manual_folder")


def shown(page):
    """The output that the page shows for its first example."""
    return blocks(page, "text")[0]


def test_formats():
    assert run_shell("formats")[0].startswith(shown("formats").removesuffix("...\n"))
    assert run_python("formats")["graph"].vertices.to_arrow()["id"].to_pylist() == list("12345")


def test_outputs():
    run_shell("outputs")
    assert Path("clusters.csv").read_text().split() == ["id,component", "1,1", "2,1", "3,1", "4,4", "5,4"]
    assert pq.read_table("clusters")["component"].to_pylist() == [1, 1, 1, 4, 4]


def test_dataflow(capsys):
    scope = run_python("dataflow")
    assert [capsys.readouterr().out, scope["longest"].explain() + "\n"] == blocks("dataflow", "text")
    expected = scope["ferries"].group_by("from").agg(weight_max="max(weight)").sort("from")
    assert scope["longest"].to_arrow().to_pylist() == expected.to_arrow().to_pylist()


def test_tasks(capsys):
    run_python("tasks")
    assert capsys.readouterr().out == shown("tasks") == "102334155\n"


def test_search(shared_data, capsys):
    result = run_python("search")["result"]
    assert capsys.readouterr().out == shown("search")
    assert (result.objective, result.best.chosen.tolist()) == (14, [False, True, True, False])
    shutil.copy(shared_data / "search" / "tsp" / "berlin52.tsp", ".")
    assert [json.loads(it)["objective"] for it in run_shell("search")] == [7542, 7542]


WORD_COUNT = """
from mrjob.job import MRJob

class WordCount(MRJob):
    def mapper(self, _, line):
        return ((word, 1) for word in line.split())

    def reducer(self, word, counts):
        yield word, sum(counts)

if __name__ == "__main__":
    WordCount.run()
"""


def test_mapreduce(capsys):
    counts = run_python("mapreduce")["counts"].to_arrow().to_pydict()
    assert capsys.readouterr().out == shown("mapreduce")
    words = (ROOT / "examples" / "notices.csv").read_text().lower().split()
    assert dict(zip(*counts.values(), strict=True)) == Counter(words)
    Path("word_count.py").write_text(WORD_COUNT)
    run_shell("mapreduce")
    lines = [line for part in Path("words").glob("part-*") for line in part.read_text().splitlines()]
    assert sorted(lines) == ['"be"\t2', '"not"\t1', '"or"\t1', '"to"\t2']
    assert Path("counts/part-00000").read_text() == "be be not or to to\n"


HOPS = ["id,hops", "1,0", "2,1", "3,2", "4,", "5,"]


def test_saved_graphs():
    assert run_shell("saved-graphs")[-1].split() == shown("saved-graphs").split() == HOPS


def test_buckets_and_clusters(ray_cluster, bucket, s3_client, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", ray_cluster.address)
    s3_client.create_dir("data")
    for name in ("links", "pairs"):
        pq.write_table(EDGES, f"data/{name}/0.parquet", filesystem=s3_client)
    assert run_shell("saved-graphs", remote=True)[-1].split() == HOPS
    run_shell("formats", remote=True)
    assert pq.read_table("data/clusters", filesystem=s3_client)["component"].to_pylist() == [1, 1, 1, 4, 4]
    assert run_shell("cluster", remote=True)[0] == "1 1 1 4 4\n"
    assert_ranked("data/ranks", filesystem=s3_client)
