"""Compiled mappers, combiners and reducers give what the interpreted ones do."""

import gzip
import json
import math
import os
import random
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from datetime import date
from functools import partial
from itertools import islice
from typing import NamedTuple

import pyarrow as pa
import pytest
from blocks import pairs_in
from effort import examples
from hypothesis import given
from hypothesis import strategies as st

import shoal
from shoal import InputError, ProgramError, ShoalWarning
from shoal.mapreduce.calls import Mapper
from shoal.mapreduce.compiled.policy import Patience, forcing
from shoal.mapreduce.compiled.screening import digest_of
from shoal.mapreduce.compiled.steps import CompilingMapper
from shoal.mapreduce.records import LineBatch
from shoal.mapreduce.report import reporting
from shoal.runtime.events import observing

pytestmark = pytest.mark.xdist_group("mapreduce")

STOP_WORDS = frozenset({"the", "a", "é"})
TEXT = "the cat 12 sat\n\n7 é naïve 猫 the\r\n-3 a\u2003cat\r99999999999999999999 x\n\ufeff5 marked 🐈\n"


class Run(NamedTuple):
    pairs: list
    counters: dict
    #: By role, how many calls were compiled and how many interpreted.
    calls: dict


def run(source, *functions, compiled, **options):
    calls = {}

    def observe(kind, facts):
        if kind == "function":
            calls[facts["role"]] = facts["compiled"], facts["interpreted"]

    with forcing(compiled), observing(observe):
        result = shoal.map_reduce(source, *functions, **options)
    with forcing(False):
        shown = shoal.map_reduce(result, lambda key, value: [(repr(key), repr(value))])
    return Run([*zip(*shown.to_arrow().to_pydict().values(), strict=True)], dict(result.counters), calls)


def compare(source, *functions, **options):
    """Gives the compiled run, which must have the interpreted one's pairs, order and counters."""
    interpreted, compiled = (run(source, *functions, compiled=it, **options) for it in (False, True))
    assert not any(count for count, _ in interpreted.calls.values())
    assert compiled[:2] == interpreted[:2]
    return compiled


def pairs_of(pairs):
    """An earlier job's result."""
    with forcing(False):
        return shoal.map_reduce(shoal.table({"at": [0]}), lambda *_: pairs)


@pytest.fixture
def text(tmp_path):
    def write(content, name="in.txt"):
        (path := tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def words(_, line):
    for word in line.split():
        yield word, 1


def total(key, counts):
    yield key, sum(counts)


def same(key, value):
    yield key, value


def listed(key, values):
    yield key, list(values)


# Mappers


def of_many_types(place, line):
    size = len(line)
    yield 1, 1.0
    yield 1.0, True
    yield True, 1
    yield (line, size / 2 if size % 2 else size, None), [place, place]
    yield None, {word: [len(word)] for word in line.split()}
    yield tuple(line.split()), line[:2] if size else None
    yield -(2**62) - size, (math.nan, -0.0)


def without_stop_words(_, line):
    return [(word, len(word)) for word in line.lower().split() if word not in STOP_WORDS]


def mixed_containers(_, line):
    found = line.split()
    yield [line, {"words": found, "count": len(found)}]
    for pair in zip(found, found[1:], strict=False):  # noqa: RUF007
        yield pair, [{"word": word, "size": len(word)} for word in pair]
    yield line, [line, len(line)]


def starting(prefix, _, line, *, weight=1):
    yield from ((word, weight) for word in line.split() if word.startswith(prefix))


def longer_than(size):
    def is_long(word):
        return len(word) > size

    return lambda _, line: Counter(filter(is_long, line.split())) if line else None


@dataclass
class Tagger:
    tag: str

    def __call__(self, _, line):
        yield self.tag, line


@pytest.mark.parametrize(
    "mapper",
    [
        of_many_types,
        mixed_containers,
        without_stop_words,
        partial(starting, "c", weight=2.5),
        longer_than(2),
        Tagger("t"),
    ],
    ids=["types", "mixed", "list", "partial", "closure", "object"],
)
def test_mappers_compile(text, mapper):
    assert compare(text(TEXT), mapper).calls["mapper"] == (5, 1)  # Python takes the byte-order mark off.


def test_keys_of_many_types_are_grouped_alike(text):
    assert compare(text(TEXT), of_many_types, listed, partitions=3).calls["mapper"] == (5, 1)


@examples(20)
@given(st.lists(st.text(max_size=70) | st.binary(max_size=9) | st.sampled_from(["\n", "\r", "\r\n", " "])))
@pytest.mark.filterwarnings("ignore:skipped a record")
def test_lines_of_any_bytes(tmp_path_factory, parts):
    path = tmp_path_factory.mktemp("text") / "in.txt"
    path.write_bytes(b"-" * 4000 + b"".join(it.encode() if isinstance(it, str) else it for it in parts))
    compare(path, lambda place, line: [(place, (line, len(line)))], skip_records=1000)


@pytest.mark.parametrize(
    "sequence", ["c0 80", "c2", "e0 9f bf", "ed a0 80", "e2 82", "f0 8f bf bf", "f4 90 80 80", "f8", "80"]
)
def test_text_that_is_not_utf8_is_refused(text, sequence):
    with forcing(True), pytest.raises(InputError, match=r"in.txt, offset 4: the text is not utf-8"):
        shoal.map_reduce(text(b"one\ntwo " + bytes.fromhex(sequence) + b"\n"), words)


@pytest.mark.parametrize(("encoding", "calls"), [("cp1252", (2, 1)), ("utf-16", (3, 0)), ("utf-7", (0, 3))])
def test_other_encodings(text, encoding, calls):
    found = compare(text("one\nÃ© two\nthree\n".encode(encoding)), words, encoding=encoding)
    assert found.calls["mapper"] == calls
    assert ("'Ã©'", "1") in found.pairs


def test_offsets_over_many_chunks(text):
    lines = "".join(f"{number} {'é' * (number % 7)}\n" for number in range(60_000)).encode()
    for path in text(lines), text(gzip.compress(lines), "in.gz"):
        assert compare(path, same, split_size=400_000).calls["mapper"] == (60_000, 0)


def squares(_, line):
    shoal.count("lines")
    yield "before", line
    number = int(line.split()[0])
    shoal.count(f"sign {number > 0}", n=len(line))
    yield number, number * number


def test_a_record_that_fails_is_undone_and_given_to_python(text):
    found = compare(text("2\n99999999999\n-3\n"), squares)
    assert found.calls["mapper"] == (2, 1)
    assert found.pairs[2:4] == [("'before'", "'99999999999'"), ("99999999999", str(99999999999**2))]
    assert found.counters == {"lines": 3, "sign True": 12, "sign False": 2}


def test_python_names_and_skips_a_record_that_raises(text):
    path = text("2\nx\n3\n")
    with (
        forcing(True),
        pytest.raises(ProgramError, match=r"squares\(\) at .*in.txt, offset 2.*invalid literal"),
    ):
        shoal.map_reduce(path, squares)
    with pytest.warns(ShoalWarning, match="skipped a record"):
        found = compare(path, squares, skip_records=1)
    assert found.counters == {"lines": 2, "sign True": 2, "skipped_records": 1}


LEAKING = """
from numba.core.runtime import _nrt_python as runtime
from shoal.mapreduce.calls import Mapper
from shoal.mapreduce.compiled.policy import Patience
from shoal.mapreduce.compiled.steps import CompilingMapper
from shoal.mapreduce.records import LineBatch
from shoal.mapreduce.report import reporting

def mapper(_, line):
    held = {word.upper(): [word] for word in line.split()}
    try:
        yield line, sum(int(word) ** 2 for word in list(held)) // int(line[0])
    except ZeroDivisionError:
        yield line, len(held)

runtime.memsys_enable_stats()
step = CompilingMapper(Mapper(mapper, 1000, True), Patience(0, 0, True))
with reporting() as report:
    list(step(iter([LineBatch("", 0, b"1 2\\n0 1\\n3 99999999999\\n4 x\\n" * 100, "utf-8")]), 0))
print(report.compiled.total(), runtime.memsys_get_stats_alloc(), runtime.memsys_get_stats_free())
"""


def test_a_record_that_fails_leaves_no_memory_behind(text):
    done = subprocess.run([sys.executable, text(LEAKING, "job.py")], capture_output=True, check=True)
    compiled, allocated, freed = map(int, done.stdout.split())
    assert compiled == 200
    assert allocated == freed > 0


def many(_, line):
    for number in range(int(line)):
        shoal.count("pairs")
        yield number % 3, 1


def test_records_with_more_pairs_than_a_block_holds(text):
    found = compare(text("5\n100000\n5\n1000000\n5\n"), many, total)
    assert found.calls["mapper"] == (4, 1)
    assert found.counters == {"pairs": 1_100_015}


SEEN = []


def remembering(_, line):
    SEEN.append(line)
    yield line, SEEN[-1]


def with_a_default(_, line, seen={}):  # noqa: B006
    seen[line] = line
    yield line, seen[line]


def counting_calls():
    calls = 0

    def mapper(_, line):
        nonlocal calls
        calls += 1
        yield line, calls

    return mapper


class Numbering:
    def __init__(self):
        self.lines = 0

    def mapper(self, _, line):
        self.lines += 1
        yield line, self.lines


def with_an_attribute(_, line):
    with_an_attribute.last = line
    yield line, with_an_attribute.last


class Point(NamedTuple):
    x: int


@pytest.mark.parametrize(
    "mapper",
    [
        remembering,
        with_a_default,
        counting_calls(),
        Numbering().mapper,
        with_an_attribute,
        lambda _, line: [(line, Point(1))],
        lambda _, line: [(line, Point(1) if line else (1,))],
        lambda _, line: [(line, Counter(line))],
    ],
)
def test_state_and_other_classes_stay_interpreted(text, mapper):
    assert compare(text(TEXT), mapper).calls["mapper"] == (0, 6)


def test_a_changed_constant_gives_new_code(text):
    path, scale = text("a\n"), {"a": 1}

    def mapper(_, line):
        yield line, scale[line]

    for scale["a"] in (1, 1.0, True):
        assert run(path, mapper, compiled=True) == ([("'a'", repr(scale["a"]))], {}, {"mapper": (1, 0)})


def assigning(_, line):
    global SEEN
    SEEN = [line]


WORD, LARGE = re.compile(r"\w+"), dict.fromkeys(range(100_000))


@pytest.mark.parametrize(
    "function",
    [
        lambda _, line: WORD.findall(line),
        lambda _, line: json.loads(line),
        lambda _, line: random.random(),
        lambda _, line: print(line),
        lambda _, line: [("\ud800", 1)],
        lambda _, line: LARGE[line],
        assigning,
    ],
)
def test_what_plainly_needs_the_interpreter_is_seen_without_the_compiler(function):
    assert digest_of(function) is None


# Reducers


def test_word_count(text):
    found = compare(text(TEXT * 3), words, total, combiner=total)
    assert dict(found.pairs)["'the'"] == "6"
    assert found.calls["combiner"] == found.calls["reducer"] == (len(found.pairs), 0)


def summary(key, visits):
    first = next(visits)
    rest = sorted(visits)
    shoal.count("groups")
    yield key, max((size for _, size in rest), default=0.5)
    yield (key, first), rest


def test_groups_of_other_types_go_to_python():
    usual = [((f"k{at % 50}", at % 2), (f"é{at % 7}", at / 2 if at % 3 else at)) for at in range(300)]
    odd = [(("z", 1.0), ("a", 1)), (("z", 1), ("b", 2)), (("zz", 0), ("c", 2**70)), (date.max, ("d", 1))]
    found = compare(pairs_of(usual + odd), same, summary, partitions=1)
    assert found.calls["reducer"] == (51, 2)


@pytest.mark.parametrize(
    "values",
    [
        [1, 1, 1.0, True, None, -(2**63)],
        [[], ["a", "é"], ["a", "é"]],
        [["a", 1], ["b", 2.5]],
        [{"a": 1}, {"b": 2.5, "c": 3}],
        [{"name": "a", "size": 1, "tags": ["x"]}, {"name": "b", "size": None, "tags": []}],
    ],
)
def test_values_of_each_kind_come_back_as_they_were(values):
    pairs = [(key, value) for key in (None, 1.5, 2**60 + 1, False) for value in values]
    found = compare(pairs_of(pairs), same, listed, partitions=1)
    assert found.calls == {"mapper": (len(pairs), 0), "reducer": (4, 0)}


def test_mixed_lists_and_dicts_are_read_by_constants():
    def reducer(key, rows):
        for row in rows:
            name, details = row
            yield key, (name, row[-1]["size"] + 1, details.get("unit"), len(row))

    found = compare(pairs_of([("k", ["a", {"size": 1, "unit": "m"}])]), same, reducer)
    assert found == ([("'k'", "('a', 2, 'm', 2)")], {}, {"mapper": (1, 0), "reducer": (1, 0)})


def test_values_fill_a_counter():
    found = compare(pairs_of([("k", it) for it in "aba"]), same, lambda _, values: Counter(values))
    assert found.pairs == [("'a'", "2"), ("'b'", "1")]
    assert found.calls["reducer"] == (1, 0)


def test_a_repeated_list_is_a_new_one_each_time():
    def reducer(key, lists):
        for items in lists:
            items.append(0.5)
            yield key, items

    found = compare(pairs_of([("a", [1])] * 2), same, reducer)
    assert found.pairs == [("'a'", "[1, 0.5]")] * 2
    assert found.calls["reducer"] == (1, 0)


def test_a_second_pass_is_an_error_and_reading_in_stages_is_not():
    def mean(key, values):
        yield key, sum(values) / max(1, len(list(values)))

    def in_stages(key, values):
        yield key, (list(islice(values, 1)), list(values))

    source = pairs_of([("a", 1), ("a", 2)])
    with forcing(True), pytest.raises(ProgramError, match="can be read only once"):
        shoal.map_reduce(source, same, mean)
    assert compare(source, same, in_stages).pairs == [("'a'", "([1], [2])")]


def test_state_that_only_other_types_change():
    names = []

    def mapper(key, value):
        if isinstance(value, str):
            names.append(value)
        else:
            yield key, len(names)

    found = compare(pairs_of([(0, 0), (1, 0), (2, "name"), (3, 0)]), mapper)
    assert found.pairs == [("0", "0"), ("1", "0"), ("3", "1")]


# Tables


def test_rows_of_a_table():
    table = pa.table(
        {
            "name": ["a", None, "é", "d"],
            "size": pa.array([-1, 2, None, 4], pa.int16()),
            "price": [0.5, 1.5, 2.5, None],
            "sold": [True, None, False, True],
            "day": [date.max] * 4,
        }
    )

    def mapper(_, row):
        yield row["name"], (row["size"], row.get("price"), row["sold"], row.get("other", 0), "day" in row)

    assert compare(shoal.table(table.slice(1)), mapper).calls["mapper"] == (3, 0)
    assert compare(shoal.table(table.drop_columns("day")), same).calls["mapper"] == (4, 0)
    assert compare(shoal.table(table), same).calls["mapper"] == (0, 4)
    with forcing(True), pytest.raises(ProgramError, match="row 3 of partition 0"):
        shoal.map_reduce(shoal.table(table), lambda _, row: [(row["name"], row["size"] + 1)])


def test_a_table_of_keys_and_values():
    table = shoal.table({"value": ["a b", "b"], "key": [1, 2]})
    assert compare(table, words).calls["mapper"] == (2, 0)


# When it compiles


@pytest.mark.parametrize(("every", "least", "most"), [(100, 59_400, 59_400), (2, 1, 1000)])
def test_python_takes_over_only_if_failures_are_frequent(every, least, most):
    data = "".join(f"{1 if at % every else 2**40}\n" for at in range(1, 60_001)).encode()
    mapper = Mapper(squares, 0, True)
    with reporting():  # This compiles even while another process does.
        list(CompilingMapper(mapper, Patience(0, 0, True))(iter([LineBatch("", 0, b"1\n", "utf-8")]), 0))
    step = CompilingMapper(mapper, Patience(0, 0))
    with reporting() as report:
        pairs = sum(len([*pairs_in(block)]) for block in step(iter([LineBatch("", 0, data, "utf-8")]), 0))
    assert (pairs, report.counters["lines"]) == (120_000, 60_000)
    assert least <= report.compiled.total() <= most


JOB = """
import sys, shoal
from shoal.runtime.events import observing

def mapper(_, line):
    yield len(line), {unique}

def observe(kind, facts):
    if kind == "function":
        print(facts["compiled"], facts["interpreted"])

if __name__ == "__main__":
    with observing(observe):
        shoal.map_reduce(sys.argv[1], mapper)
"""


def test_only_a_large_job_compiles_and_later_ones_load_its_code(text):
    script, line = text(JOB.format(unique=int.from_bytes(os.urandom(7))), "job.py"), "x" * 1023
    middling, large = text(f"{line}\n" * 2048, "middling.txt"), text(f"{line}\n" * 65536, "large.txt")

    def calls(path):
        done = subprocess.run([sys.executable, script, path], capture_output=True, text=True, check=True)
        return [*map(int, done.stdout.split())]

    assert calls(middling) == [0, 2048]
    assert calls(large)[0] > 0
    assert calls(middling) == [2048, 0]


def spread(_, line):
    for at in range(int(line), int(line) + 1000):
        yield "long" if at % 100 else "short", at * 7919 % 1_000_003


def in_order(key, numbers):
    yield key, sorted(numbers)


def each_and_all(key, numbers):
    found = list(numbers)
    for number in found:
        yield key, [number]
    yield key, found


@pytest.mark.parametrize(("reducer", "calls"), [(in_order, (2, 0)), (each_and_all, (1, 1))])
def test_a_long_group_is_compiled_unless_its_pairs_must_be_streamed(text, reducer, calls):
    path, found = text("".join(f"{at}\n" for at in range(0, 1_200_000, 1000))), []

    def observe(kind, facts):
        if kind == "function" and facts["role"] == "reducer":
            found.append((facts["compiled"], facts["interpreted"]))

    with shoal.Engine(memory="64MB", workers=1), forcing(True), observing(observe):
        rows = shoal.map_reduce(path, spread, reducer, partitions=1).to_arrow()
    groups = {"long": [], "short": []}
    for line in path.read_text().split():
        for key, number in spread(None, line):
            groups[key].append(number)
    expected = [pair for key, numbers in groups.items() for pair in reducer(key, numbers)]
    assert [*zip(*rows.to_pydict().values(), strict=True)] == expected
    assert found == [calls]


def test_long_lists_are_sorted_stably(text):
    def by_length(_, line):
        yield len(line), (sorted(line.split(), key=len), sorted(line.split(), reverse=True))

    draw = random.Random(0)
    lines = [
        [str(draw.randrange(10 ** draw.randint(1, 5))) for _ in range(size)] for size in range(0, 300, 7)
    ]
    lines += [sorted(words, key=len) for words in lines]
    assert (
        compare(text("".join(" ".join(words) + "\n" for words in lines)), by_length).calls["mapper"][1] == 0
    )
