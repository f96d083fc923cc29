"""The MapReduce examples give what plain loops do."""

import re
from ast import literal_eval
from collections import Counter, defaultdict
from random import Random

import pyarrow.parquet as pq
import pytest


@pytest.fixture
def book(shared_data, tmp_path):
    """Its path, and its lines by offset."""
    lines = (shared_data / "text" / "moby-dick-2701-0.txt").read_bytes().splitlines(keepends=True)[1000:4000]
    (path := tmp_path / "book.txt").write_bytes(b"".join(lines))
    by_offset, offset = {}, 0
    for line in lines:
        by_offset[offset] = line.decode().rstrip("\r\n")
        offset += len(line)
    return str(path), by_offset


@pytest.fixture
def example(script, tmp_path):
    def run(name, inputs, *arguments):
        script(f"examples/mapreduce/{name}.py", *inputs, tmp_path / "out.parquet", *arguments)
        return pairs_in(tmp_path / "out.parquet")

    return run


def pairs_in(file):
    return [(row["key"], row["value"]) for row in pq.read_table(file).to_pylist()]


def words(line):
    return re.findall(r"\w+", line.lower())


def test_word_count(example, book):
    path, lines = book
    assert sorted(example("word_count", [path])) == sorted(Counter(words(" ".join(lines.values()))).items())


def test_grep(example, book, capsys):
    path, lines = book
    expected = [(f"{path}:{offset}", line) for offset, line in lines.items() if "whale" in line]
    assert example("grep", [path], "wh[a]le") == expected != []
    assert literal_eval(capsys.readouterr().out) == {"lines": 3000, "matches": len(expected)}


def test_inverted_index(example, book):
    path, lines = book
    expected = defaultdict(list)
    for offset, line in lines.items():
        for word in set(words(line)):
            expected[word].append({"path": path, "offset": offset})
    assert dict(example("inverted_index", [path])) == expected


def test_join(example, tmp_path):
    random = Random(0)
    sides = {tmp_path / f"{name}.csv": [(random.randrange(40), at) for at in range(60)] for name in "ba"}
    for path, rows in sides.items():
        path.write_text("id,name\n" + "".join(f'{key},"row, {at}"\n' for key, at in rows))
    left, right = sides.values()
    expected = [(str(a), [f"row, {i}", f"row, {j}"]) for a, i in left for b, j in right if a == b]
    assert sorted(example("join", sides)) == sorted(expected)


def test_total_sort(script, book, tmp_path):
    path, lines = book
    script("examples/mapreduce/total_sort.py", path, f"{tmp_path}/sorted/")
    parts = [pairs_in(file) for file in sorted((tmp_path / "sorted").glob("*.parquet"))]
    assert len(parts) == 4 and all(parts)
    assert [pair for part in parts for pair in part] == sorted((line, at) for at, line in lines.items())
