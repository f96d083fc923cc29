"""Values of drawn types go into blobs, heaps and Arrow columns, and come back the same."""

import enum
import pickle
from collections import Counter, deque
from dataclasses import dataclass, is_dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest
from effort import examples
from graphs import Setup, Tuning, under
from hypothesis import given
from hypothesis import strategies as st

import shoal
from shoal.formats.arrow.arrays import from_numbers
from shoal.graph.storage.packed_columns import PackedColumn, column_schema, null_depths, to_arrow
from shoal.jit.kernel import template
from shoal.jit.kinds import Kind, Leaf, declared_kind
from shoal.jit.mode import Mode
from shoal.jit.packed.annotations import declared_schema
from shoal.jit.packed.blobs import Blobs
from shoal.jit.packed.schemas import MismatchError, schema_of, taught
from shoal.jit.slot_access import copied, staged
from shoal.jit.slots import SlotFamily, read_only_slots
from shoal.jit.vertex_id import index_of, to_vertex_id


class Colour(enum.Enum):
    RED = 5
    BLUE = 1


class Pair(NamedTuple):
    flag: bool
    who: shoal.VertexId


@dataclass
class Note:
    text: str
    score: float | None


#: Each is an annotation, and a strategy for its values.
IDS = (st.integers(0, 40) | st.integers(2**32 - 2, 2**32 + 40)).map(to_vertex_id)
keys = st.sampled_from(
    [
        (int, st.integers(-(2**63), 2**63 - 1)),
        (float, st.floats(allow_nan=False)),
        (bool, st.booleans()),
        (str, st.text(max_size=9)),
        (shoal.VertexId, IDS),
        (Colour, st.sampled_from(Colour)),
        (Pair, st.builds(Pair, st.booleans(), IDS)),
        (tuple[int, ...], st.lists(st.integers(-3, 3), max_size=3).map(tuple)),
    ]
)
leaves = keys | st.just((Note, st.builds(Note, st.text(max_size=3), st.none() | st.floats(0, 1))))


def containers(items):
    def of(cls):
        return lambda it: (cls[it[0]], st.lists(it[1], max_size=4).map(cls))

    return st.one_of(
        items.map(of(list)),
        items.map(of(deque)),
        keys.map(of(set)),
        keys.map(of(frozenset)),
        items.map(lambda it: (it[0] | None, st.none() | it[1])),
        st.builds(lambda a, b: (tuple[a[0], b[0]], st.tuples(a[1], b[1])), items, items),
        st.builds(lambda a, b: (dict[a[0], b[0]], st.dictionaries(a[1], b[1], max_size=4)), keys, items),
    )


@st.composite
def columns(draw):
    annotation, values = draw(containers(st.recursive(leaves, containers, max_leaves=3)))
    return declared_schema(annotation), draw(st.lists(values, min_size=1, max_size=6))


def in_arrow(value):
    """What `to_pylist` is to give, if each id is ten times its index."""
    if isinstance(value, Pair | Note):
        fields = vars(value) if is_dataclass(value) else value._asdict()
        return {name: in_arrow(part) for name, part in fields.items()}
    if isinstance(value, dict):
        return [{"key": in_arrow(key), "value": in_arrow(item)} for key, item in value.items()]
    if isinstance(value, set | frozenset):
        return in_arrow(sorted(value, key=lambda it: list(Colour).index(it) if type(it) is Colour else it))
    if isinstance(value, list | tuple | deque):
        return list(map(in_arrow, value))
    return 10 * index_of(value) if type(value) is shoal.VertexId else getattr(value, "name", value)


def without_tuple_fields(row):
    if isinstance(row, dict) and "value0" in row:
        row = list(row.values())
    if isinstance(row, dict):
        return {name: without_tuple_fields(part) for name, part in row.items()}
    return list(map(without_tuple_fields, row)) if isinstance(row, list) else row


@examples(150)
@given(columns())
def test_values_survive_blobs_a_pickle_and_arrow(column):
    schema, values = column
    blobs = pickle.loads(pickle.dumps(Blobs.joined([Blobs.of(schema, values)] * 2)[::-1][: len(values)]))[
        ::-1
    ]
    assert [blobs.value(schema, position) for position in range(len(values))] == values
    arrow = to_arrow(schema, blobs, lambda indexes: from_numbers(10 * indexes.astype(np.int64)))
    arrow.validate(full=True)
    assert without_tuple_fields(arrow.to_pylist()) == in_arrow(values)


@template
def _repack(source, target, count):
    for position in range(count):
        target[position] = staged(target, position, copied(source, position), True, False)


@examples(12)
@given(columns())
def test_compiled_code_unpacks_copies_and_packs_them(column):
    schema, values = column
    source, target = (SlotFamily(Kind((Leaf.packed(schema, role),)), native=True).new(9) for role in "ab")
    for position, value in enumerate(values):
        source[position] = value
    Mode(native=True).call(_repack, source, target, len(values))
    del source
    assert [target[position] for position in range(len(values))] == values


def test_a_schema_is_learned_from_values():
    def learned(annotation, *values):
        schema = declared_schema(annotation)
        for value in values:
            schema = taught(schema, schema_of(value))
        blobs = Blobs.of(schema, values)
        assert [repr(blobs.value(schema, it)) for it in range(len(values))] == list(map(repr, values))
        return str(schema)

    assert learned(list, [], [1], [2.5, None]) == "list[int | float | None]"
    assert learned(tuple, (1, "a"), (2, "b")) == "tuple[int, str]"
    assert learned(tuple, (), (1, 2), (3,)) == "tuple[int, ...]"
    assert learned(dict, Counter("abb")) == "Counter[str, int]"
    assert learned(list[list], [[np.eye(2, dtype=np.float32)]]) == "list[list[Array[np.float32]]]"
    with pytest.raises(MismatchError, match="both int and str"):
        learned(list, [1], ["a"])


@pytest.mark.parametrize("budget", [None, 2000])
def test_a_heap_keeps_what_slots_hold_and_little_else(budget):
    with under(Setup(1, Tuning(), budget)):
        family = SlotFamily(declared_kind(list[int]), native=True)
        slots, sharers, most = family.new(50), family.new(3), 0
        sharers.fill(slice(None), [7] * 500)
        for step in range(2000):
            slots[step % 49] = [step] * 1000
            family.compact()
            most = max(most, family.packed_bytes)
        assert most < 2000 * 8000 / 2
        assert [slots[step % 49] for step in range(1951, 2000)] == [[it] * 1000 for it in range(1951, 2000)]
        assert sharers[2] == [7] * 500 and len(set(sharers.columns()[0])) == 1


def test_expired_messages_leave_no_address_behind():
    family = SlotFamily(declared_kind(str), native=True)
    slots = family.new(4)
    for step in range(4):
        family.heap.expire()
        slots[step] = str(step) * (5 << 20)
    assert [bool(address) for address in slots.columns()[0]] == [False, False, True, True]
    assert slots[2] == "2" * (5 << 20) and family.packed_bytes < 11 << 20


@pytest.mark.parametrize(
    "values",
    [
        pa.array(["a", "", None, "é€", "a"]),
        pa.array([1, None, 3], pa.int16()),
        pa.array([None, True, False]),
        pa.array([[1.5], [], [None, 2.0]], pa.large_list(pa.float32())),
        pa.array([[["x", "yz"], None], None, [[]]]),
    ],
    ids=lambda values: str(values.type),
)
def test_a_column_is_packed_where_it_lies(values):
    column = pa.chunked_array([values[1:], values])
    schema = column_schema(column.type, null_depths(column))
    packed = PackedColumn(schema, column, "x")
    source = read_only_slots(Kind((Leaf.packed(schema, "column", is_read_only=True),)), [packed.addresses])
    target = SlotFamily(Kind((Leaf.packed(schema),)), native=True).new(len(column))
    Mode(native=True).call(_repack, source, target, len(column))
    assert [target[position] for position in range(len(column))] == column.to_pylist()
