"""The kernels that write and make Python objects, against plain Python."""

import enum
import gc
import sys
import tracemalloc
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import reduce
from itertools import count, islice, repeat
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest
from blocks import EncodedGroup, group_block, pair_block, pair_bytes, pairs_in
from effort import examples
from hypothesis import given
from hypothesis import strategies as st

from shoal import ProgramError
from shoal.mapreduce.blocks import block_of
from shoal.mapreduce.calls import Mapper, Reducer
from shoal.mapreduce.keys import encode_key
from shoal.mapreduce.objects.columns import array_of, shape_of_column
from shoal.mapreduce.objects.reading import group_objects, pair_columns
from shoal.mapreduce.objects.writing import CallError, PairWriter
from shoal.mapreduce.parameters import ignores_key, reads_values_once
from shoal.mapreduce.records import LineBatch
from shoal.mapreduce.report import reporting
from shoal.mapreduce.shapes import UnfitError, arrow_type, shape_of
from shoal.mapreduce.values import encode_value


class Word(str):
    pass


class Level(enum.IntEnum):
    LOW = 1


class Visit(NamedTuple):
    page: str
    seconds: int


@dataclass
class Basket:
    items: list


def nested(depth):
    return reduce(lambda inner, _: (inner,), range(depth), 1)


integers = st.builds(
    lambda sign, power, step: sign * 2**power + step,
    st.sampled_from([1, -1]),
    st.sampled_from([0, 53, 60, 63, 64]),
    st.integers(-600, 600) | st.integers(-1, 1),
)
texts = st.text("a\0\1\x7fé\U0001f41f", max_size=20)
plain = st.none() | st.booleans() | integers | st.floats() | texts | st.binary(max_size=20)
unusual = st.sampled_from(
    ["a\ud800", Word("w"), Level.LOW, Visit("x", 1), date(2020, 1, 2), Decimal("1.5"), np.int32(7)]
    + [nested(depth) for depth in (32, 33)]
)
keys = st.recursive(plain | unusual, lambda inner: st.lists(inner, max_size=3).map(tuple), max_leaves=5)
values = st.recursive(
    plain | unusual | st.sampled_from([{1, 2}, Counter("aab"), Basket([1])]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.lists(inner, max_size=3).map(tuple)
        | st.dictionaries(texts | st.tuples(integers), inner, max_size=3)
    ),
    max_leaves=6,
)


def written(pairs, *, is_shuffled=False):
    """One block of all the pairs."""
    writer = PairWriter(lambda key, value: pairs, is_shuffled=is_shuffled, holds_records=False)
    found = [pair for block in writer.write(iter([0]), iter([0])) for pair in pairs_in(block)]
    return pair_block(found + [pair for block in writer.flush() for pair in pairs_in(block)])


def read(block):
    columns = pair_columns(block, in_batches=True)
    return [pair for firsts, seconds in columns for pair in zip(firsts.objects(), seconds.objects())]  # noqa: B905


def described(value):
    """Text that tells 1 from True, and a subclass from its base."""
    if isinstance(value, tuple | list | dict):
        return type(value), [*map(described, value.items() if isinstance(value, dict) else value)]
    return type(value), repr(value)


@examples(300)
@given(keys, values)
def test_the_kernel_writes_what_python_does(key, value):
    (pair,) = pairs_in(block := written([(key, value)], is_shuffled=True))
    assert (pair.key, pair.value) == (encode_key(key), encode_value(value))
    assert described(read(block)) == described([(key, value)])


@examples(200)
@given(st.lists(st.tuples(values, values), max_size=4))
def test_any_pair_that_is_not_shuffled_comes_back(pairs):
    with reporting():
        assert described(read(written(pairs))) == described(pairs)


def test_numpy_numbers_and_datetimes_come_back_with_their_types():
    kinds = [np.dtype(code).type for code in np.typecodes["AllInteger"] + np.typecodes["AllFloat"] + "?"]
    some = [kind(3) for kind in kinds] + [np.uint64(2**64 - 1), np.int8(-128), np.timedelta64(3, "s")]
    some += [kind(number) for kind in (np.float16, np.float32, np.float64) for number in (0.1, -0.0, np.nan)]
    some += [datetime.min, datetime.max, datetime(2020, 1, 2, fold=1), datetime(2020, 1, 2, tzinfo=UTC)]
    pairs = [(value, (value, 1)) for value in some]
    with reporting():
        assert described(read(written(pairs))) == described(pairs)


def test_large_and_cyclic_values_come_back():
    pairs = [("é" * 10**6, b"x"), (b"\0" * 10**6, ["y" * 10**7]), (1, list(range(10**6))), (2, {"z" * 10**7})]
    assert read(written(pairs, is_shuffled=True)) == pairs
    (cycle := [1]).append(cycle)
    ((_, copy),) = read(written([(0, cycle)]))
    assert copy[1] is copy is not cycle


def columns_of(*kinds):
    return st.one_of(st.lists(st.none() | kind, min_size=1, max_size=5) for kind in kinds)


small = st.integers(-5, 5)
rows = st.fixed_dictionaries({"a": small | st.none(), "b": st.tuples(texts, st.booleans()) | st.none()})


@examples(400)
@given(
    columns_of(
        *(integers, texts, st.booleans(), st.binary(max_size=3), small | st.floats(allow_nan=False), rows),
        st.tuples(small, st.lists(texts | st.none(), max_size=2)),
        st.lists(small, max_size=2).map(tuple) | st.lists(small, max_size=2),
        st.lists(rows, max_size=2),
        st.dictionaries(st.sampled_from("ab"), small),
        plain | st.dates(),
    ),
    st.integers(1, 5),
)
def test_columns_are_those_that_arrow_makes_of_the_objects(column, cut):
    shape = shape_of(column)
    ((whole, _),) = pair_columns(written([(value, 0) for value in column]))
    try:
        kind = arrow_type(shape)
    except UnfitError:
        with pytest.raises(UnfitError):
            arrow_type(shape_of_column(whole))
        return
    assert arrow_type(shape_of_column(whole)) == kind
    for part in next(pair_columns(written([(value, value) for value in column[:cut]]))):
        (made := array_of(part, kind)).validate(full=True)
        assert (made.type, repr(made.to_pylist())) == (kind, repr(pa.array(column[:cut], kind).to_pylist()))


@pytest.mark.parametrize("repeats", [3, 20_000])
def test_each_repeat_of_a_container_is_a_new_object(repeats):
    expected = [7] * repeats + [([],)] * repeats + ["a", 7]
    groups = [(key, expected if key == 1 else [key]) for key in range(3)]
    block = group_block(EncodedGroup(encode_key(key), [*map(encode_value, some)]) for key, some in groups)
    found = [(key, list(some)) for batch in group_objects(block) for key, some in zip(*batch, strict=True)]
    assert found == groups
    assert len({id(value[0]) for value in found[1][1][repeats : 2 * repeats]}) == repeats


@pytest.mark.parametrize(
    "item",
    [int, lambda at: at / 2 if at % 3 else at, lambda at: None if at > 70_000 else at, str, lambda at: [at]],
)
def test_long_lists_are_read_in_pieces(item):
    column = [[], [*map(item, range(150_000))], None, [], [item(7)]]
    ((_, values),) = pair_columns(
        block_of(b"".join(pair_bytes(encode_key(0), encode_value(it)) for it in column))
    )
    (made := array_of(values, arrow_type(shape_of_column(values)))).validate(full=True)
    assert made.equals(pa.array(column))


def test_an_endless_mapper_returns_to_python_for_each_block():
    writer = PairWriter(lambda key, value: repeat(("a", 1)), is_shuffled=True, holds_records=False)
    assert len(list(islice(writer.write(count(), count()), 3))) == 3


def test_an_interrupt_is_not_a_record_to_skip():
    def mapper(key, line):
        raise KeyboardInterrupt

    with reporting(), pytest.raises(KeyboardInterrupt):
        list(Mapper(mapper, 5, True)(iter([LineBatch("in", 0, b"a\n", "utf-8")]), 0))


def test_a_skipped_record_leaves_no_pairs_however_many_it_gave():
    def mapper(key, line):
        yield from repeat((line, "x" * 1000), 1000)
        int(line)

    with reporting(), pytest.warns(match="offset 2"):
        blocks = Mapper(mapper, 5, True)(iter([LineBatch("in", 0, b"1\nx\n2\n", "utf-8")]), 0)
        assert Counter(key for block in blocks for key, _ in read(block)) == {"1": 1000, "2": 1000}


def test_nothing_leaks():
    shared = "".join(["sha", "red"])

    def mapper(key, value):
        yield shared, [shared, {shared: (None, True, 1.5, b"b", 1000)}]
        yield [(shared, 2.5), date(2020, 1, 1)]
        yield (shared, "\ud800"), shared
        yield [shared] if value % 3 else ([shared], 1) if value % 2 else (1, 1 / 0)

    def run():
        for function in (mapper, lambda *given: list(islice(mapper(*given), 3)), lambda *given: None):
            writer = PairWriter(function, is_shuffled=True, holds_records=False)
            for at in range(200):
                with pytest.raises(CallError) if function is mapper else reporting():
                    list(writer.write(iter([shared]), iter([at + 1000])))
            for block in writer.flush():
                read(block)
                groups = group_block(
                    EncodedGroup(it.key, [it.value] * 2, it.original) for it in pairs_in(block)
                )
                with reporting():
                    list(Reducer(lambda key, some: [(key, list(some))])(iter([groups])))
        gc.collect()
        return sys.getrefcount(shared), sys.getrefcount(None), tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        # Python's own caches fill during the first runs.
        references, nones, size = np.diff([run() for _ in range(6)], axis=0).min(axis=0)
    finally:
        tracemalloc.stop()
    assert (references, nones < 50, size < 4000) == (0, True, True)


def test_a_value_that_cannot_be_unpickled_is_explained():
    class Broken:
        def __reduce__(self):
            return int, ("x",)

    with pytest.raises(ProgramError, match="unpickling a key or a value failed: ValueError"):
        read(written([(0, Broken())]))


def in_a_loop(key, values):
    while key:
        yield key, sum(values)


def summed(key, values):
    yield key, sum(values)


def looped(key, values):
    for value in values:
        yield 0, value


def kept(key, values):
    values = list(values)
    yield min(values), max(values)


def kept_at_times(key, values):
    if key:
        values = list(values)
    yield min(values), max(values)


def kept_as_it_is(key, values):
    values = values
    yield min(values), max(values)


def test_only_plain_uses_of_parameters_are_trusted():
    shadowed = type(summed)(summed.__code__, {"sum": lambda some: [*some, *some]})
    assert [*map(reads_values_once, [summed, looped, kept, lambda key, values: [(key, 0)]])] == [True] * 4
    assert not any(
        map(
            reads_values_once,
            [
                in_a_loop,
                shadowed,
                kept_at_times,
                kept_as_it_is,
                lambda key, values: [(min(values), max(values))],
                lambda key, values: summed(key, values),
                lambda key, values: [(summed if key else sum)(values)],
                lambda key, values: [sum(values) for _ in key],
                lambda *given: given,
            ],
        )
    )
    assert ignores_key(looped)
    assert not any(map(ignores_key, [summed, lambda key, _: lambda: key, lambda key, _: locals(), print]))
