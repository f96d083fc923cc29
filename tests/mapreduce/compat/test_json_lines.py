"""The kernel writes the lines that the `json` module would."""

import json
import sys
from collections import Counter, namedtuple
from enum import IntEnum

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shoal.mapreduce.compat.mrjob import wire
from shoal.mapreduce.compat.mrjob.json_lines import JsonWriter

TEXTS = st.text(st.characters(exclude_categories=())) | st.text('a"\\\x7f\x1f ~')
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | TEXTS
PARTS = st.recursive(
    SCALARS,
    lambda parts: st.lists(parts) | st.lists(parts).map(tuple) | st.dictionaries(TEXTS | SCALARS, parts),
    max_leaves=8,
)


def check(pairs):
    expected = "".join(f"{json.dumps(key)}\t{json.dumps(value)}\n" for key, value in pairs).encode()
    for write in (JsonWriter().write_lines, wire.write_json):
        write(iter(pairs), (blocks := []).append)
        assert b"".join(blocks) == expected


@given(st.lists(st.tuples(PARTS, PARTS), max_size=4))
def test_drawn_pairs(pairs):
    check(pairs)


def test_unusual_long_and_deep_pairs():
    deep = []
    for _ in range(200):
        deep = [deep, {"a": 1}]
    odd = IntEnum("Level", "LOW").LOW, namedtuple("Point", "x")(1), Counter("aab"), -(2**63), 2**63 - 1
    large = deep, "x" * 300_000, "é" * 60_000, list(range(100_000))
    check([["a", "list"], *((part, [part]) for part in (*odd, *large)), *enumerate(range(100_000))])


def test_a_pair_is_copied_when_yielded_and_then_released():
    value = ["é", 0.5]

    def pairs():
        for number in range(3):
            yield number, value
            value.append(number)
        yield {1}, value

    blocks, references = [], sys.getrefcount(value)
    with pytest.raises(TypeError, match="set is not JSON"):
        JsonWriter().write_lines(pairs(), blocks.append)
    assert [len(json.loads(line[2:])) for line in b"".join(blocks).splitlines()] == [2, 3, 4]
    JsonWriter().write_lines(iter([(1, value)] * 100), blocks.append)
    assert sys.getrefcount(value) < references + 5
