"""shoal.map_reduce against plain Python, with budgets that force every way through the shuffle."""

import gzip
import io
import itertools
import math
import os
import random
import re
import sys
from collections import Counter, defaultdict, namedtuple
from itertools import islice
from operator import itemgetter
from typing import NamedTuple

import pyarrow.parquet as pq
import pytest
from effort import examples
from hypothesis import given
from hypothesis import strategies as st
from processes import note, notes, until

import shoal
from shoal import InputError, ProgramError, ShoalWarning
from shoal.mapreduce.result import blocks_of
from shoal.mapreduce.shuffle.options import ShuffleLimits

# Its worker processes take a second to start.
pytestmark = pytest.mark.xdist_group("mapreduce")


def words(_, line):
    for word in line.split():
        yield word, 1


def total(key, counts):
    yield key, sum(counts)


def same(key, value):
    yield key, value


def listed(key, values):
    yield key, list(values)


def pairs(result):
    return list(zip(*result.to_arrow().to_pydict().values(), strict=True))


def exactly(result):
    """The Python objects, which a table may not be able to hold."""
    shown = shoal.map_reduce(result, lambda key, value: [(repr(key), repr(value))])
    return pairs(shown)


def giving(given_pairs):
    """A source and a mapper for some pairs, in two tasks."""
    half = len(given_pairs) // 2
    return shoal.table({"at": [0, 1]}).repartition(2), lambda _, row: [
        given_pairs[:half],
        given_pairs[half:],
    ][row["at"]]


@pytest.fixture
def text(tmp_path):
    def write(content, name="in.txt"):
        (path := tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write


def test_word_count_of_a_book(shared_data, tmp_path):
    book = shared_data / "text" / "moby-dick-2701-0.txt"
    result = shoal.map_reduce(book, words, total, combiner=total, partitions=3, split_size="300kB")
    expected = Counter(book.read_text("utf-8-sig").split())
    result.write(f"{tmp_path}/counts/")
    parts = [pq.read_table(path).to_pydict() for path in sorted((tmp_path / "counts").iterdir())]
    assert len(parts) == 3
    assert all(part["key"] == sorted(part["key"]) and len(part["key"]) > len(expected) / 4 for part in parts)
    assert sorted(pairs(result)) == sorted(expected.items())
    assert pairs(result.filter("value > 10000")) == [("the", expected["the"])]


@examples(40)
@given(
    st.lists(st.tuples(st.sampled_from([0] * 12 + [*range(30)]), st.integers(0, 9)), max_size=300),
    st.builds(
        ShuffleLimits, st.sampled_from([1, 3000, 10**9]), st.sampled_from([1, 500, 10**6]), st.integers(2, 9)
    ),
    st.sampled_from([False, True, lambda value: -value[0]]),
    st.integers(1, 4),
    st.sampled_from([None, lambda key, values: ((key, value) for value in values)]),
)
def test_any_limits_give_the_groups_of_a_dict(drawn, limits, order, partitions, combiner):
    given_pairs = [(key, (value, at)) for at, (key, value) in enumerate(drawn)]
    groups = defaultdict(list)
    for key, value in given_pairs:
        groups[key].append(value)
    for values in groups.values() if order else ():
        values.sort(key=None if order is True else order)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ShuffleLimits, "within", lambda memory: limits)
        result = shoal.map_reduce(
            *giving(given_pairs),
            lambda key, values: [(key, repr(list(values)))],
            combiner=combiner,
            partitions=partitions,
            partitioner=lambda key, count: key % count,
            sort_values=order,
        )
    assert pairs(result) == [
        (key, repr(groups[key])) for key in sorted(groups, key=lambda it: (it % partitions, it))
    ]


@examples(25)
@given(
    st.lists(st.sampled_from(["a", "é ", "\n", "\r\n", "\r", "\x0b\u2028"]), max_size=25), st.integers(1, 30)
)
def test_splits_give_each_line_once_at_its_offset(tmp_path_factory, pieces, size):
    (path := tmp_path_factory.mktemp("lines") / "in.txt").write_bytes(data := "".join(pieces).encode())
    lines = re.finditer(rb"(?=[\s\S])([^\r\n]*)(\r\n|\r|\n|\Z)", data)
    expected = [({"_1": str(path), "_2": line.start()}, line[1].decode()) for line in lines]
    assert pairs(shoal.map_reduce(path, same, split_size=size)) == expected


@pytest.mark.parametrize(
    ("encoding", "stored", "offsets"),
    [
        (None, "utf-8-sig", [0, 11]),
        ("utf-8-sig", "utf-8-sig", [0, 11]),
        ("latin-1", "latin-1", [0, 6]),
        ("utf-16", "utf-16", [0, 8]),
    ],
)
def test_encodings(text, encoding, stored, offsets):
    data = "Grüße\nÖl\n".encode(stored)
    for path in (text(data), text(gzip.compress(data), "in.txt.gz")):
        found = shoal.map_reduce(path, lambda key, line: [(key[1], line)], encoding=encoding, split_size=4)
        assert pairs(found) == list(zip(offsets, ["Grüße", "Öl"], strict=True))


def test_text_in_another_encoding_is_named(text):
    with pytest.raises(InputError, match=r"in\.txt, offset 3: the text is not utf-8; name its encoding"):
        shoal.map_reduce(text(b"ok\nGr\xfc\xdfe\n"), words, total)
    with pytest.raises(InputError, match="utf-16"):
        shoal.map_reduce(text("plain words\n".encode("utf-16-le")), words, total)


def test_standard_input_and_many_files(text, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"a b\nb\nc b")))
    found = shoal.map_reduce("-", lambda key, line: [(key[1], line)], split_size=3)
    assert pairs(found) == [(0, "a b"), (4, "b"), (6, "c b")]
    for name, content in {"1": "a b", "2": "", "3": "b\n", "_SUCCESS": "x"}.items():
        text(content, name)
    assert pairs(shoal.map_reduce(tmp_path, words, total)) == [("a", 1), ("b", 2)]
    assert shoal.map_reduce(tmp_path / "2", words, total).to_arrow().to_pydict() == {"key": [], "value": []}


def test_keys_are_grouped_once_in_any_process(monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    keys = ["elm", None, ("elm", None), math.nan, 4.5, float("nan"), 0.0, -0.0]
    result = shoal.map_reduce(*giving([(key, 1) for key in keys * 2]), total, partitions=5)
    expected = {"'elm'": "2", "None": "2", "('elm', None)": "2", "nan": "4", "4.5": "2", "0.0": "4"}
    assert sorted(exactly(result)) == sorted(expected.items())
    with pytest.raises(ProgramError, match="cannot be a table, because the keys have both"):
        result.to_arrow()


def test_named_tuples_keep_their_class_and_items(tmp_path):
    row = namedtuple("Row", "size text")

    class Tagged(row):
        tag = None

    def made(line):
        tagged = Tagged(1, line)
        tagged.tag = line
        return [row(len(line), line), row(True, None), row([1.5], row(0, b"x")), tagged]

    def described(values):
        return repr([(value, type(value) is row, getattr(value, "tag", None)) for value in values])

    def mapper(_, line):
        return [(line, value) for value in made(line)]

    (path := tmp_path / "lines.txt").write_text("a\nb\n")
    found = shoal.map_reduce(path, mapper, lambda key, values: [(key, described(values))])
    assert sorted(found.to_arrow()["value"].to_pylist()) == [described(made(line)) for line in "ab"]


class Visit(NamedTuple):
    page: str
    seconds: int


def test_objects_stay_as_they_are_from_step_to_step(tmp_path):
    first = shoal.map_reduce(*giving([(("a", 1), Visit("x", 2)), (("a", 1), Visit("y", 3))]), listed)
    second = shoal.map_reduce(first, lambda key, visits: [(key, (it.page, it.seconds)) for it in visits])
    expected = [("('a', 1)", "('x', 2)"), ("('a', 1)", "('y', 3)")]
    assert exactly(second) == expected
    second.write(tmp_path / "pairs.parquet")
    assert exactly(tmp_path / "pairs.parquet") == exactly(second.sort("value")) == expected


def test_a_class_travels_once_and_as_it_now_is():
    class Price(NamedTuple):
        cents: int

    def mapper(_, row):
        return [(row["at"], Price(cents)) for cents in range(1000)]

    rows = shoal.table({"at": range(4)}).repartition(4)
    for rate in (2, 3, 2):
        Price.rate = rate
        found = shoal.map_reduce(rows, mapper, lambda key, prices: [(key, max(prices).rate)], partitions=4)
        assert sorted(pairs(found)) == [(at, rate) for at in range(4)]
    prices = shoal.map_reduce(rows, mapper)
    assert blocks_of(prices).size < 4000 * 200
    assert pairs(prices)[999][1] == {"cents": 999}
    checked = shoal.map_reduce(prices, lambda key, price: [(type(price) is Price, 1)], total)
    assert pairs(checked) == [(True, 4000)]


def test_values_may_hold_functions_and_classes_that_a_mapper_made():
    def mapper(_, row):
        yield 0, namedtuple("Row", [f"field{row['at']}"])(1)
        yield 1, defaultdict(lambda: row["at"])

    def reducer(key, values):
        yield key, [str(value["new"] if key else value) for value in values]

    found = shoal.map_reduce(shoal.table({"at": [0, 1]}).repartition(2), mapper, reducer, partitions=1)
    assert [sorted(texts) for _, texts in pairs(found)] == [["Row(field0=1)", "Row(field1=1)"], ["0", "1"]]


def test_a_table_gives_its_rows():
    rows = shoal.table({"shop": ["a", "b", "a"], "sold": [1, 2, None]})
    assert exactly(rows.filter("shop = 'a'")) == [
        ("None", "{'shop': 'a', 'sold': 1}"),
        ("None", "{'shop': 'a', 'sold': None}"),
    ]
    assert pairs(shoal.map_reduce({"value": [1, 2], "key": ["a", "a"]}, same, total)) == [("a", 3)]


@pytest.mark.parametrize("reducer", [None, lambda key, values: ((key, it) for it in values)])
def test_a_yielded_list_may_be_changed_afterwards(reducer):
    def growing(_, row):
        held = ([],)
        for number in range(3):
            held[0].append(number)
            yield 0, held

    found = exactly(shoal.map_reduce({"at": [0]}, growing, reducer))
    assert [value for _, value in found] == ["([0],)", "([0, 1],)", "([0, 1, 2],)"]


def test_one_keys_values_are_never_all_in_memory():
    def mapper(_, row):
        for number in random.Random(1).sample(range(30_000), 30_000):
            yield "hot" if number % 10 else number, (number, os.urandom(1000))

    def reducer(key, values):
        import tracemalloc

        if key == "hot":
            tracemalloc.start()
            is_sorted = all(value[0] == at + at // 9 + 1 for at, value in enumerate(values))
            yield is_sorted, tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()

    with shoal.Engine(workers=2, memory="4MB"):
        ((is_sorted, peak),) = pairs(
            shoal.map_reduce({"at": [0]}, mapper, reducer, sort_values=itemgetter(0))
        )
    assert is_sorted
    assert peak < 2_000_000


def failing(_, line):
    shoal.count("seen")
    yield "lines", 1
    yield "sum", int(line)


def test_a_failing_record_is_named(text):
    with pytest.raises(
        ProgramError, match=r"failing\(\) at .*in\.txt, offset 5 failed: ValueError"
    ) as raised:
        shoal.map_reduce(text("1\n20\nx y\n4\n"), failing, total, split_size=3)
    assert "The record: 'x y'" in raised.value.__notes__
    assert isinstance(raised.value.__cause__, ValueError)
    with pytest.raises(ProgramError, match=r"at row 2 of partition 0, with the key 'b' failed"):
        shoal.map_reduce({"key": ["a", "b"], "value": ["1", "?"]}, failing)
    for role in ("reducer", "combiner"):
        with pytest.raises(ProgramError, match=r"for the key 'b' failed: ZeroDivisionError"):
            functions = {"reducer": total, role: lambda key, values: [(key, 1 / sum(values))]}
            shoal.map_reduce({"key": ["a", "b", "c"], "value": [1, 0, 1]}, same, **functions)


@pytest.mark.parametrize("split_size", [2, 100])
def test_failing_records_are_skipped_up_to_a_limit(text, split_size):
    path = text(b"1\nx\n20\n\xff\n")
    with pytest.warns(ShoalWarning, match="skipped a record: .*offset"):
        result = shoal.map_reduce(path, failing, total, skip_records=2, split_size=split_size)
        with pytest.raises(shoal.ShoalError, match="more records failed than skip_records=1"):
            shoal.map_reduce(path, failing, total, skip_records=1, split_size=split_size)
    assert (pairs(result), result.counters) == (
        [("lines", 2), ("sum", 21)],
        {"seen": 2, "skipped_records": 2},
    )


def stops(key, value):
    return [(next(iter(())), 1)]


@pytest.mark.parametrize(
    ("mapper", "options", "message"),
    [
        (lambda key, value: (key, value), {}, "returned a tuple"),
        (lambda key, value: [(key, value, 1)], {}, r"must yield \(key, value\) pairs"),
        (lambda key, value: [([key], value)], {}, "unhashable.*with a tuple for a key"),
        (lambda key, value: [{"word": key, "n": 1}], {}, r"gave the dict.*must yield \(key, value\) pairs"),
        (lambda key, value: ["US", "NY"], {}, "gave the str 'US'"),
        (stops, {}, "StopIteration"),
        (
            same,
            {"partitions": 2, "partitioner": lambda key, **_: 2},
            "chose 2 for the key 'a', outside 0 to 1",
        ),
        (same, {"partitioner": lambda key, count: 0.5}, "partitioner .* failed: TypeError"),
        (lambda key, value: [(0, 1), (0, "a")], {"sort_values": True}, "sorting a key's values failed"),
        (lambda key, value: [(key, (it for it in ()))], {}, "generator"),
    ],
)
def test_mistakes_in_functions(mapper, options, message):
    with pytest.raises(ProgramError, match=message):
        shoal.map_reduce({"key": ["a"], "value": [1]}, mapper, listed, **options)


def test_a_partitioner_that_is_not_a_function_of_the_key_is_caught():
    with pytest.raises(ProgramError, match=r"chose different partitions .* hash\(\)"):
        shoal.map_reduce(
            *giving([(key, 1) for key in range(200)]),
            total,
            partitions=20,
            partitioner=lambda key: random.randrange(20),
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reducer": None, "combiner": total}, "combiner needs a reducer"),
        ({"partitions": 0}, "partitions must be a whole number"),
        ({"partitions": 10_001}, "at most 10,000 partitions"),
        ({"partitioner": len}, "needs partitions="),
        ({"split_size": "much"}, "split_size must be a size"),
        ({"split_size": 1}, "more than 100,000 tasks"),
        ({"encoding": "klingon"}, "unknown encoding"),
        ({"sort_values": "up"}, "sort_values must be"),
    ],
)
def test_bad_options(text, options, message):
    with pytest.raises(InputError, match=message):
        shoal.map_reduce(text("a\n" * 60_000), words, **{"reducer": total, **options})


def test_counting_outside_a_job_gives_a_warning():
    with pytest.warns(ShoalWarning, match="counts nothing outside"):
        shoal.count("lines")


def mean(key, values):
    yield key, sum(values) / max(1, len(list(values)))


def all_pairs(key, values):
    for one in values:
        for other in values:
            yield one, other


def shares(key, values):
    whole = 0
    for value in values:
        whole += value
    yield from ((key, value / whole) for value in values)


def checked_sum(key, values):
    yield any(value > 0 for value in values), sum(values)


def largest_and_first(key, values):
    yield max(values), list(islice(values, 1))


@pytest.mark.parametrize("role", ["reducer", "combiner"])
@pytest.mark.parametrize("twice", [mean, all_pairs, shares, checked_sum, largest_and_first])
def test_a_second_pass_over_the_values_is_an_error(twice, role):
    message = rf"{twice.__name__}\(\) for the key 0 .* only once.*list\(values\).*test_map_reduce.py, line"
    with pytest.raises(ProgramError, match=message):
        shoal.map_reduce({"key": [0] * 3, "value": [1, 2, 3]}, same, **{"reducer": total, role: twice})


def test_values_can_be_read_in_stages():
    def in_stages(key, values):
        yield "next", next(values)
        for value in values:
            if value == 2:
                break
        yield "islice", sum(itertools.islice(values, 2))
        while batch := list(islice(values, 3)):
            yield "batch", sum(batch)
        yield "rest", sum(values)

    found = shoal.map_reduce({"key": [0] * 10, "value": list(range(10))}, same, in_stages)
    assert pairs(found) == [
        ("next", 0),
        ("islice", 3 + 4),
        ("batch", 5 + 6 + 7),
        ("batch", 8 + 9),
        ("rest", 0),
    ]


def test_a_failed_job_goes_on_from_its_mappers_checkpoint(text, tmp_path):
    path, log, broken = text("a b\nb\n"), tmp_path / "log", tmp_path / "broken"

    def mapper(key, line):
        note(log)
        shoal.count("lines")
        return words(key, line)

    def reducer(key, counts):
        assert not broken.exists()
        return total(key, counts)

    broken.touch()
    with shoal.Engine(checkpoints=tmp_path / "kept"):
        with pytest.raises(ProgramError):
            shoal.map_reduce(path, mapper, reducer)
        broken.unlink()
        result = shoal.map_reduce(path, mapper, reducer)
    assert (pairs(result), result.counters, len(notes(log))) == ([("a", 1), ("b", 2)], {"lines": 2}, 2)
    del result
    until(lambda: not os.listdir(tmp_path / "kept"))
