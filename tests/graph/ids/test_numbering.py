"""Many threads fill tables that start tiny, and meet at the same ids."""

import numpy as np
import pyarrow as pa
import pytest
from effort import scaled
from graphs import Setup, Tuning, under
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from shoal.formats.arrow.gather import gather
from shoal.graph.ids import strings
from shoal.graph.ids.dictionary import IdDictionary
from shoal.graph.ids.numbering import Lookup, Numbering
from shoal.graph.primitives.sieve import Forest
from shoal.jit.indexes import NO_INDEX


def words(random, count):
    return random.integers(0, 2**64, count, np.uint64, endpoint=False)


def texts(random, count):
    """A few are far longer than the rest, so that leases run out of bytes as well as of codes."""
    lengths = np.where(random.random(count) < 0.02, 300, random.integers(0, 20, count))
    return [
        b"prefix/" * (length % 3) + random.bytes(length % 3 and length).rjust(length) for length in lengths
    ]


IDS = {
    "signed": lambda random, count: pa.array(
        [0, -1, 2**63 - 1, -(2**63), *words(random, count).view(np.int64)]
    ),
    "unsigned": lambda random, count: pa.array([0, 2**64 - 1, *words(random, count).tolist()], pa.uint64()),
    "consecutive": lambda random, count: pa.array(np.arange(count) - count // 2),
    "binary": lambda random, count: pa.array([b"", b"\0", *texts(random, count)]),
    "large": lambda random, count: pa.array([f"https://a.org/{n}" for n in range(count)], pa.large_string()),
}


def numbered(ids, batches, setup, sieve=None):
    with under(setup):
        numbering = Numbering(sieve=sieve)
        added = [numbering.add([ids.take(end) for end in ends], ["", ""], untyped=False) for ends in batches]
        return numbering.finish().values, [np.concatenate(end) for end in zip(*added, strict=True)]


@pytest.mark.parametrize("kind", IDS)
@pytest.mark.parametrize(("count", "grain"), [(40, 1), (600, 7), (30_000, 1500), (30_000, 1 << 15)])
@pytest.mark.parametrize("seed", range(scaled(2)))
def test_an_index_is_the_place_among_the_sorted_ids(kind, count, grain, seed):
    random = np.random.default_rng(seed)
    ids = IDS[kind](random, count)
    # Every batch has the same ids in nearly the same order, so threads find the same ones new at once.
    order = random.permutation(len(ids))
    batches = [(np.roll(order, shift), order) for shift in range(4)]
    found, ends = numbered(ids, batches, Setup(8, Tuning(grain=grain)))
    assert found.to_pylist() == sorted(set(ids.to_pylist()))
    for indexes, positions in zip(ends, zip(*batches, strict=True), strict=True):
        assert found.take(indexes) == ids.take(np.concatenate(positions))


@pytest.mark.parametrize("budget", [None, 20_000])
@pytest.mark.parametrize("repeats", [0, 1, 500])
def test_ids_that_were_expected_to_differ(repeats, budget, monkeypatch):
    monkeypatch.setattr(strings, "_MOST_NARROW_BYTES", 5000)
    monkeypatch.setattr(strings, "_SPAN", 1)
    random = np.random.default_rng(repeats)
    ids = sorted({b"", b"prefix/", *texts(random, 300)})
    given = [*ids, *[b"", b"prefix/", max(ids, key=len)] * repeats]
    column = pa.array(given).take(random.permutation(len(given)))
    with under(Setup(3, Tuning(grain=10), budget)):
        numbering = Numbering(expects_repeats=False)
        added = [numbering.add([column[at : at + 70]], [""], untyped=False) for at in range(0, 2000, 70)]
        found = numbering.finish().values
    assert found.to_pylist() == ids
    assert found.take(np.concatenate([indexes for (indexes,) in added])) == column


@pytest.mark.parametrize("budget", [None, 2000])
@pytest.mark.parametrize("known_type", [pa.string(), pa.large_string()])
@pytest.mark.parametrize("count", [1, 3000])
def test_strings_are_found_among_known_ones(count, known_type, budget):
    """The last batch has integers, as one of a text file may."""
    random = np.random.default_rng(count)
    pool = ["7", "", "é", *(text.hex() for text in texts(random, 2 * count))]
    known = sorted(set(pool[:count]))
    drawn = [pa.array(pool).take(random.integers(0, len(pool), 700)) for _ in range(4)]
    batches = [drawn[0][5:], drawn[1].dictionary_encode(), drawn[2].cast(pa.string_view()), drawn[3][:0]]
    batches.append(pa.array([7, -1]))
    with under(Setup(3, Tuning(grain=300), budget)):
        lookup = Lookup(IdDictionary(pa.array(known, known_type)), "", untyped=True)
        found = [lookup.add([ids], [""], untyped=True)[0] for ids in batches]
        lookup.finish()
    places = {id: place for place, id in enumerate(known)}
    for ids, indexes in zip(batches, found, strict=True):
        assert indexes.tolist() == [places.get(str(id), NO_INDEX) for id in ids.to_pylist()]


def test_offsets_widen_while_the_table_fills(monkeypatch):
    monkeypatch.setattr(strings, "_MOST_NARROW_BYTES", 20_000)
    ids = IDS["binary"](random := np.random.default_rng(0), 5000)
    order = random.permutation(len(ids))
    found, (indexes, _) = numbered(ids, [(order, order)], Setup(4, Tuning(grain=50)))
    assert found.to_pylist() == sorted(set(ids.to_pylist()))
    assert found.take(indexes) == ids.take(order)


@pytest.mark.parametrize("kind", ["binary", "large"])
@pytest.mark.parametrize("count", [0, 1, 2000])
def test_gather_agrees_with_arrow(kind, count):
    ids = IDS[kind](random := np.random.default_rng(0), 500)[1:]
    positions = random.integers(0, len(ids), count, np.uint32)
    assert gather(ids, positions) == ids.take(positions)


@pytest.mark.parametrize("kind", ["signed", "large"])
@pytest.mark.parametrize("seed", range(scaled(4)))
def test_threads_sieve_a_spanning_forest(kind, seed, monkeypatch):
    monkeypatch.setattr("shoal.graph.ids.numbering._LEAST_SIEVED_REPEATS", 0)
    random = np.random.default_rng(seed)
    ids = IDS[kind](random, 50_000)
    edges = random.integers(0, len(ids), (2, 30_000))
    edges[1, ::50] = edges[0, ::50]
    setup = Setup(8, Tuning(grain=5000), budget=1 << 30)  # a forest that does not fit drops nothing
    found, (sources, targets) = numbered(ids, [edges] * 8, setup, Forest())
    index_of = {id: index for index, id in enumerate(found.to_pylist())}
    given = [np.array([index_of[id] for id in ids.take(end).to_pylist()]) for end in edges]

    def components(ends):
        return connected_components(coo_array((np.ones(len(ends[0])), ends), (len(found),) * 2))

    (count, labels), (_, wanted) = components((sources, targets)), components(given)
    assert np.array_equal(labels, wanted)
    assert np.count_nonzero(sources != targets) == len(found) - count
    assert len(np.union1d(sources, targets)) == len(found)


def test_the_sieve_starts_once_ids_repeat(monkeypatch):
    monkeypatch.setattr("shoal.graph.ids.numbering._WAITING_BYTES", 1)
    ids = IDS["large"](None, 1000)
    path, back = (np.arange(499), np.arange(1, 500)), (np.arange(501, 1000), np.arange(500, 999))
    setup = Setup(2, Tuning(grain=50), budget=1 << 30)
    found, ends = numbered(ids, [path, *[back] * 50], setup, Forest())
    edges = list(zip(*(found.take(end).to_pylist() for end in ends), strict=True))
    given = np.concatenate([path, back], axis=1)
    assert set(edges) == set(zip(*(ids.take(end).to_pylist() for end in given), strict=True))
    assert len(edges) < 10 * 499
