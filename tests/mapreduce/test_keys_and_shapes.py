"""Keys' bytes order as Python does, and tables hold what was yielded."""

import math
from collections import Counter
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest
from effort import examples
from hypothesis import given
from hypothesis import strategies as st

from shoal import ProgramError
from shoal.mapreduce.keys import encode_key
from shoal.mapreduce.shapes import UnfitError, arrow_type, joined_all, python_values, shape_of


def sort_keys(keys):
    return list(map(encode_key, keys))


near_powers = st.builds(
    lambda sign, power, step: sign * 2**power + step,
    st.sampled_from([1, -1]),
    st.sampled_from([0, 53, 60, 63, 64, 1024, 1100]),
    st.integers(-2, 2),
)
numbers = (
    st.booleans()
    | near_powers
    | st.floats(allow_nan=False)
    | st.sampled_from(
        [0.1, -0.1, 0.0, -0.0, 2.0**53, 2.0**64, Decimal("0.1"), Decimal("0.10"), Decimal("-0.1")]
    )
    | st.decimals(-2, 2, places=1)
    | st.builds(
        lambda sign, step: sign * (2**53 + step), st.sampled_from([1, -1]), st.decimals(-3, 3, places=1)
    )
)
texts = st.text("a\0\1é\U0001f41f\ud800", max_size=3)
COMPARABLE = [
    numbers,
    texts,
    st.binary(max_size=2) | st.sampled_from([b"\0", b"\0\0", b"\0\1"]),
    st.tuples(texts, numbers),
    st.lists(texts, max_size=3).map(tuple),
    st.lists(st.lists(st.integers(0, 1), max_size=2).map(tuple), max_size=2).map(tuple),
    st.dates(),
    st.datetimes(),
    st.times(),
    st.timedeltas(),
    st.uuids(),
]


@examples(150)
@given(st.one_of(st.lists(kind, max_size=8) for kind in COMPARABLE))
def test_sort_keys_compare_as_the_keys_do(keys):
    encoded = sort_keys(keys)
    for (one, first), (other, second) in combinations(zip(keys, encoded, strict=True), 2):
        assert (first < second, first == second) == (one < other, one == other)


def test_keys_of_all_kinds_have_one_order():
    noon = datetime(2020, 1, 1, 12)
    ordered = [
        None,
        -math.inf,
        1,
        math.inf,
        math.nan,
        "",
        "1",
        b"1",
        noon.date(),
        noon,
        (),
        (None,),
        frozenset(),
    ]
    assert sort_keys(ordered) == sorted(set(sort_keys(ordered)))
    for same in (
        [1, 1.0, True, np.int8(1), np.float32(1), Decimal("1.00")],
        [math.nan, -math.nan, Decimal("NaN")],
        [noon.replace(tzinfo=UTC), noon.replace(hour=13, tzinfo=timezone(timedelta(hours=1)))],
        [frozenset([0, 8]), frozenset([8, 0])],
    ):
        assert len(set(sort_keys(same))) == 1
    with pytest.raises(ProgramError, match="cannot be a key or a part of one, as a complex"):
        sort_keys([("a", 1j)])


class Point(NamedTuple):
    x: int
    y: str


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, None, np.int32(2)], "int64"),
        ([1, 2.5], "double"),
        ([1, 2**64 - 1], "uint64"),
        ([-1, 2**64 - 1], "decimal128(38, 0)"),
        ([Decimal("1.5"), Decimal("20.25")], "decimal128(4, 2)"),
        ([date(2020, 1, 1), None], "date32[day]"),
        ([("a", 1), ("b", None), None], "struct<_1: string, _2: int64>"),
        ([[("a", (1,))], []], "list<item: struct<_1: string, _2: struct<_1: int64>>>"),
        ([{"a": (1, 2)}, {"a": None}], "struct<a: struct<_1: int64, _2: int64>>"),
        ([Counter("aab"), {}], "map<string, int64>"),
        ([{1: "a"}, {2: "b"}], "map<int64, string>"),
        ([None], "null"),
    ],
)
def test_values_come_back_from_their_table(values, expected):
    whole, apart = shape_of(values), joined_all([shape_of([value]) for value in values])
    assert str(arrow_type(whole)) == str(arrow_type(apart)) == expected
    assert python_values(pa.array(values, arrow_type(whole))) == values


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([(1,), (1, 2), (), {3}, np.array([4.5])], [[1], [1, 2], [], [3], [4.5]]),
        ([Point(1, "a")], [{"x": 1, "y": "a"}]),
        ([{"a": 1}, {"b": "c"}], [{"a": 1, "b": None}, {"a": None, "b": "c"}]),
    ],
)
def test_values_that_a_table_holds_in_another_form(values, expected):
    assert python_values(pa.array(values, arrow_type(shape_of(values)))) == expected


@pytest.mark.parametrize(
    "values", [[1, "1"], [True, 2], ["a", b"a"], [2**53 + 1, 0.5], [10**38], [("a",), (1, 2)], [object()]]
)
def test_values_that_no_type_holds_exactly(values):
    with pytest.raises(UnfitError):
        arrow_type(shape_of(values))


def test_objects_that_contain_themselves_are_unfit():
    root = {"children": []}
    root["children"] += [{"parent": root, "siblings": root["children"]} for _ in range(50)]
    with pytest.raises(UnfitError, match="contain themselves"):
        arrow_type(shape_of([root]))


NOON = datetime(2020, 1, 1, 12)


@pytest.mark.parametrize(
    "values",
    [
        *(pa.array([0, 1], it).to_pylist() for it in (pa.timestamp("ns"), pa.duration("ns"))),
        [NOON.replace(tzinfo=timezone(timedelta(hours=it))) for it in (1, 5)],
    ],
)
def test_times_stay_apart_however_they_are_shared_out(values):
    kind = arrow_type(shape_of(values))
    assert kind == arrow_type(joined_all([shape_of([it]) for it in values]))
    assert pa.array(values, kind).to_pylist() == values


@pytest.mark.parametrize("values", [[NOON, NOON.replace(tzinfo=UTC)], [NOON.replace(tzinfo=UTC).timetz()]])
def test_times_that_a_table_would_confuse_are_unfit(values):
    with pytest.raises(UnfitError):
        arrow_type(shape_of(values))
