"""Whole jobs over drawn text: compiled, interpreted and in plain Python, which must all agree exactly."""

from collections import Counter

import pytest
from effort import examples
from hypothesis import event, given
from hypothesis import strategies as st

import shoal
from shoal.mapreduce.compiled.policy import forcing
from shoal.runtime.events import observing

pytestmark = pytest.mark.xdist_group("mapreduce")

STOP = frozenset({"a", "the"})
# Beside ordinary words: what changes length with its case, odd spaces and digits, and numbers at the limits.
WORDS = [
    *("a", "the", "The", "word", "Word,", "x=1", "y=2.5", "x=", "=", "q" * 40, "\0", "a\0b"),
    *("Straße", "İ", "ΟΔΟΣ", "ǅ", "é", "😀", "٣", "１２", "²"),  # noqa: RUF001
    *("0", "1", "1.0", "-0.0", "+7", "007", "1_000", "1e3", ".5", "nan", "-inf", "1e999", "0x10"),
    *(str(number) for number in (2**53 + 1, 2**63 - 1, -(2**63), 2**63, 10**30)),
]
SPACES = [" ", " ", " ", "  ", "\t", ",", "\x1c", "\x85", "\xa0", "\u2028", "\u3000"]
ANY_WORD = st.text(st.characters(codec="utf-8", exclude_characters="\r\n\ufeff"), max_size=5)
WORD = st.sampled_from(WORDS) | st.sampled_from(WORDS[:8]) | st.integers(-9, 99).map(str) | ANY_WORD
LINE = st.lists(st.tuples(WORD, st.sampled_from(SPACES)).map("".join), max_size=8).map("".join)


def words(_, line):
    for word in line.lower().split():
        if (word := word.strip(",=")) not in STOP:
            yield word, 1


def mixed_keys(_, line):
    for at, word in enumerate(line.split()):
        try:
            yield int(word), at
        except ValueError:
            try:
                yield float(word), at
            except ValueError:
                yield (word[:1].upper(), len(word) > 2), at
    yield None, len(line)
    yield not line, -1


def numbers(_, line):
    """It fails on most lines, after it has yielded and counted."""
    yield "lines", 1
    shoal.count("letters", len(line))
    for word in line.replace(",", " ").split()[:2]:
        yield word[-1:], int(word) * 2


def settings(place, line):
    for field in line.split(" "):
        name, mark, rest = field.partition("=")
        yield name[:2], (rest if mark else None, place[1])


def total(key, values):
    yield key, sum(values)


def extremes(key, values):
    values = list(values)
    yield key, (min(values), max(values), sum(values) / len(values))


def listed(key, values):
    yield key, list(values)


JOBS = {
    "words": (words, total, total),
    "mixed keys": (mixed_keys, extremes, None),
    "failing records": (numbers, total, total),
    "tuples": (settings, listed, None),
    "no reducer": (mixed_keys, None, None),
}


def in_plain_python(lines, mapper, reducer):
    pairs, counters, offset = [], Counter(), 0
    for line in lines:
        counts = Counter()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(shoal, "count", lambda name, n=1, counts=counts: counts.update({name: n}))
            try:
                pairs += list(mapper(("", offset), line))
                counters += counts
            except ValueError:
                counters["skipped_records"] += 1
        offset += len(line.encode()) + 1
    if not reducer:
        return list(map(repr, pairs)), counters
    groups = {}
    for key, value in pairs:
        groups.setdefault(key if key == key else ..., (key, []))[1].append(value)
    return sorted(repr(pair) for key, values in groups.values() for pair in reducer(key, values)), counters


def shown(key, value):
    """`repr` tells 1 from 1.0 and True, which a table would not."""
    yield None, repr((key, value))


@pytest.mark.filterwarnings("ignore:skipped a record")
@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize(("copies", "most_memory"), [(1, 10**9), (1500, 100_000)], ids=["short", "spilled"])
@examples(20)
@given(
    lines=st.lists(LINE, min_size=4, max_size=30),
    share=st.floats(0.04, 1),
    splits=st.integers(1, 3),
    partitions=st.integers(1, 3),
)
def test_compiled_interpreted_and_plain_python_agree(
    tmp_path_factory, job, copies, most_memory, lines, share, splits, partitions
):
    mapper, reducer, combiner = JOBS[job]
    memory = int(share * most_memory)
    # Each copy has keys of its own, so that the mappers' tables fill.
    lines = [*lines, *(f"{line}{copy}" for copy in range(1, copies) for line in lines), "1 2"]
    (path := tmp_path_factory.mktemp("drawn") / "in.txt").write_bytes("\n".join([*lines, ""]).encode())
    event(f"more text than memory: {path.stat().st_size > memory}")
    expected = in_plain_python(lines, mapper, reducer)
    options = {"combiner": combiner, "partitions": partitions} if reducer else {}
    if mapper is numbers:
        options["skip_records"] = len(lines)
    for compiled in (False, True):
        events = []
        with shoal.Engine(memory=memory), forcing(compiled), observing(lambda *it, to=events: to.append(it)):
            size = path.stat().st_size // splits + 1
            result = shoal.map_reduce(path, mapper, reducer, split_size=size, **options)
        calls = {facts["role"]: facts["compiled"] for kind, facts in events if kind == "function"}
        assert bool(calls["mapper"]) == compiled
        with forcing(False):
            found = shoal.map_reduce(result, shown).to_arrow()["value"].to_pylist()
        assert (sorted(found) if reducer else found, +Counter(result.counters)) == expected
