import json

import pyarrow as pa
import pytest
from reading import chunks_of, loose_rows, opened, rows, saved

import shoal
from shoal.errors import InputError


@pytest.mark.parametrize("chunk", [8, 4096])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, None, -(2**63)], None),
        ([1, 2**64 - 1], None),
        (["7", "007", "2024-05-01"], None),
        (["2024-05-01"], None),
        ([True, None, False], None),
        ([0.5, 2], [0.5, 2.0]),
        ([1, 2**127], ["1", str(2**127)]),
        ([1.0, 2**53 + 1], ["1.0", str(2**53 + 1)]),
        ([7, "a", True], ["7", "a", "true"]),
        ([[1, "é"], {"a": None}], ['[1, "é"]', '{"a": null}']),
    ],
)
def test_no_value_is_changed_by_its_type(tmp_path, values, expected, chunk):
    path = saved(tmp_path, "t.jsonl", "".join(json.dumps({"id": it, "n": 1}) + "\n" for it in values))
    with chunks_of(chunk):
        assert repr([row[0] for row in rows(opened(path, "table"))]) == repr(expected or values)


@pytest.mark.parametrize(("usual", "late"), [(1, 2**100), (1, "007"), (0.5, 2**53 + 1), (1, 1.5)])
def test_a_late_id_of_another_type(tmp_path, usual, late):
    lines = [{"source": usual, "target": 2}] * 15_000 + [{"target": 2, "source": late}]
    source = opened(saved(tmp_path, "e.ndjson", "\n".join(map(json.dumps, lines))))
    assert [str(row[0]) for row in loose_rows(source)[-2:]] == [str(usual), str(late)]


def test_empty_lines_missing_keys_and_places(tmp_path):
    source = opened(saved(tmp_path, "e", '\ufeff{"a": 1}\r\n\r\n {"b": "x", "a": 2}\r\n'))
    assert (source.names, rows(source)) == (["a", "b"], [(1, None), (2, "x")])
    assert source.locate(1).endswith("line 3")


def test_an_empty_id_is_a_null_as_in_csv(tmp_path):
    source = opened(saved(tmp_path, "e.jsonl", '{"source": "a", "target": "", "note": ""}\n'))
    assert loose_rows(source) == [("a", None, "")]


@pytest.mark.parametrize("key", ["weight", "poids é", 'a":"b', "target "])
@pytest.mark.parametrize("note", ["plain", 'a "weight": \\', [{"weight": 1}]])
def test_a_key_may_first_appear_on_any_line(tmp_path, key, note):
    records = [{"source": 1, "target": 2, "note": note}] * 10_000 + [{"source": 1, key: 3}, {"last": "x"}]
    source = opened(saved(tmp_path, "e.jsonl", "\n".join(map(json.dumps, records))))
    assert source.names == ["source", "target", "note", key, "last"]
    assert [row[3:] for row in rows(source)[-3:]] == [(None, None), (3, None), (None, "x")]


def test_weights_that_first_appear_late_are_used(tmp_path):
    lines = '{"source": 1, "target": 2}\n' * 20_000 + '{"source": 3, "target": 4, "weight": 2.5}\n'
    path = saved(tmp_path, "e.jsonl", lines)
    weighted = shoal.read_graph(path).subgraph("weight IS NOT NULL")
    assert weighted.shortest_paths(3).filter("id = 4").to_arrow()["distance"].to_pylist() == [2.5]
    with pytest.raises(InputError, match="line 1: column 'weight' is null"):
        shoal.read_graph(path).shortest_paths(3)


def test_names_choose_the_keys(tmp_path):
    path = saved(
        tmp_path, "e.jsonl", '{"source": 1, "target": 2}\n' * 15_000 + '{"source": 1, "weight": 3}\n'
    )
    source = opened(path, names=["source", "weight"], types={"source": "string"})
    assert (source.schema.types, rows(source)[-1]) == ([pa.string(), pa.int64()], ("1", 3))


@pytest.mark.parametrize(
    "bad",
    [b'{"a": 1', b"[1, 2]", b"null", b'{"a": 1} {"a": 2}', b'{"a": "\xe9"}', b'{"a": ' + b"[" * 100_000],
    ids=range(6),
)
@pytest.mark.parametrize("good", [1, 40_000])
def test_a_bad_line_is_refused_with_its_place(tmp_path, bad, good):
    with pytest.raises(InputError, match=f"e.jsonl, line {good + 1}:"):
        rows(opened(saved(tmp_path, "e.jsonl", b'{"a": "x"}\n' * good + bad)))
