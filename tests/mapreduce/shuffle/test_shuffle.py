"""The shuffle on bytes, against a dict and `sorted`."""

import math
import random
import tracemalloc
from collections import defaultdict
from fractions import Fraction
from operator import itemgetter

import numpy as np
import pytest
from blocks import EncodedPair, group_block, groups_in, pair_block

from shoal.dataflow.shuffle.bundles import BundleStorage, bundled
from shoal.errors import ProgramError
from shoal.mapreduce.blocks import SPARE, read_group, size_of
from shoal.mapreduce.objects.reading import EncodedValues
from shoal.mapreduce.report import reporting
from shoal.mapreduce.shuffle.options import Shuffle, ShuffleLimits, ValueOrder
from shoal.mapreduce.shuffle.receiving import received
from shoal.mapreduce.shuffle.spills import spills
from shoal.mapreduce.shuffle.value_order import with_sorted_values
from shoal.mapreduce.values import encode_value

ROOMY = ShuffleLimits.within(10**9)


def in_blocks(pairs, draw):
    """Whatever lies in a block's spare bytes, or in a block that was read, must not matter."""
    at = 0
    while at < len(pairs):
        block = pair_block(pairs[at : (at := at + draw.choice([0, 1, 7, 300, 5000]))])
        block[size_of(block) :] = draw.randrange(256)
        yield block
        block[:] = 255


def mapped(blocks, how, limits, storage=BundleStorage()):  # noqa: B008
    with reporting() as report:
        return bundled(spills(blocks, how, limits), how.partitions, storage)[0], report.tallies


def reduced(outputs, partition, how, limits):
    tally = sum(tallies.get(partition, 0) for _, tallies in outputs)
    return received([bundle for bundle, _ in outputs], partition, tally, how, limits)


def shuffled(tasks, how, limits, draw):
    outputs = [mapped(in_blocks(pairs, draw), how, limits) for pairs in tasks]
    return [
        [group for block in reduced(outputs, partition, how, limits) for group in groups_in(block)]
        for partition in range(how.partitions)
    ]


def drawn_bytes(draw, count):
    """Sizes around those of words, with shared prefixes, and with the least and the greatest byte."""
    prefixes = [bytes(draw.choices(b"\0a\xff", k=size)) for size in (0, 0, 5, 7, 13, 15, 16, 40)]
    return [
        draw.choice(prefixes) + bytes(draw.choices(b"\0\1b\xff", k=draw.randrange(7))) for _ in range(count)
    ]


def drawn_pairs(draw):
    keys, values = drawn_bytes(draw, draw.choice([1, 8, 3000])), drawn_bytes(draw, draw.choice([1, 2, 300]))
    values += [draw.randbytes(70_000)] * (len(values) > 2)
    originals = draw.choice([[None], [None, b"", b"one", b"a much longer original"]])
    count = draw.choice([0, 3, 200, 2000])
    return [EncodedPair(draw.choice(keys), draw.choice(values), draw.choice(originals)) for _ in range(count)]


def drawn_limits(draw):
    held, block = draw.choice([3000, 50_000, 10**8]), draw.choice([1, 500, 10**6])
    return ShuffleLimits(held, block, draw.choice([2, 3, 100]))


def by_size(block, count):
    return np.array([len(group.key) % count for group in groups_in(block)])


def passing_on(blocks):
    for block in blocks:
        yield pair_block(
            EncodedPair(key, it, original) for key, values, original in groups_in(block) for it in values
        )


def backwards(blocks):
    groups = [group for block in blocks for group in groups_in(block)]
    for key, values, original in groups[:3] + groups[:2:-1]:
        yield pair_block(EncodedPair(key, value, original) for value in values)


@pytest.mark.parametrize("seed", range(120))
def test_any_pairs_and_limits_give_the_groups_of_a_dict(seed):
    draw = random.Random(seed)
    tasks = [drawn_pairs(draw) for _ in range(draw.randint(1, 3))]
    how = Shuffle(
        draw.choice([1, 2, 5]),
        draw.choice([None, by_size]),
        draw.choice([None, passing_on, backwards]),
        draw.random() < 0.3,
    )
    values, originals = defaultdict(list), {}
    for key, value, original in (pair for pairs in tasks for pair in pairs):
        values[key].append(value)
        originals.setdefault(key, original)
    arranged = sorted if how.sort_values else list

    parts = shuffled(tasks, how, drawn_limits(draw), draw)

    found = sorted((group for part in parts for group in part), key=itemgetter(0))
    assert found == [(key, arranged(values[key]), originals[key]) for key in sorted(values)]
    for partition, part in enumerate(parts):
        assert part == sorted(part, key=itemgetter(0))
        assert not how.partitioner or all(len(group.key) % how.partitions == partition for group in part)


@pytest.mark.parametrize("seed", range(20))
def test_spills_do_not_depend_on_where_blocks_end(seed):
    draw = random.Random(seed)
    pairs, limits, how = (
        drawn_pairs(draw),
        drawn_limits(draw),
        Shuffle(3, combiner=draw.choice([None, backwards])),
    )
    assert mapped(in_blocks(pairs, draw), how, limits) == mapped(in_blocks(pairs, draw), how, limits)


def test_many_keys_are_spread_evenly():
    pairs = [(number.to_bytes(8), b"") for number in random.Random(0).sample(range(100_000), 100_000)]
    parts = shuffled([pairs * 2], Shuffle(4), ROOMY, random.Random(0))
    assert all(24_000 < len(part) < 26_000 for part in parts)
    assert sorted(group for part in parts for group in part) == [
        (key, [b""] * 2, None) for key, _ in sorted(pairs)
    ]


def test_a_repeated_value_is_counted_and_not_stored():
    pairs = [(b"first", b"other")] + [(b"a", b"1"), (b"b", b"1")] * 50_000
    outputs = [mapped([pair_block(pairs)], Shuffle(1), ShuffleLimits(3000, 500, 2))]
    (block,) = reduced(outputs, 0, Shuffle(1), ROOMY)
    assert size_of(block) < 100
    assert [len(group.values) for group in groups_in(block)] == [50_000, 50_000, 1]


def test_a_combiner_may_give_other_keys():
    def renaming(blocks):
        return (pair_block((key + b"!", b"") for key, _, _ in groups_in(block)) for block in blocks)

    parts = shuffled([[(b"a", b""), (b"b", b"")]], Shuffle(2, by_size, renaming), ROOMY, random.Random(0))
    assert [[group.key for group in part] for part in parts] == [[b"a!", b"b!"], []]


def test_a_mapper_that_gave_other_pairs_the_second_time_is_noticed():
    first, second = (mapped([pair_block([(b"a", b"")] * count)], Shuffle(1), ROOMY) for count in (2, 3))
    with pytest.raises(ProgramError, match="gave other keys"):
        list(reduced([(second[0], first[1])], 0, Shuffle(1), ROOMY))


@pytest.mark.parametrize("sort_values", [False, True])
def test_a_huge_group_is_never_in_memory(tmp_path, sort_values):
    how, limits = Shuffle(1, sort_values=sort_values), ShuffleLimits.within(10**6)
    numbers = random.Random(0).sample(range(20_000), 20_000)

    def run(numbers):
        blocks = (pair_block([(b"hot", number.to_bytes(1000))]) for number in numbers)
        return list(reduced([mapped(blocks, how, limits, BundleStorage(tmp_path))], 0, how, limits))

    run(numbers[:1000])  # the kernels are loaded
    tracemalloc.start()
    try:
        (block,) = run(numbers)
        assert tracemalloc.get_traced_memory()[1] < 1_500_000
    finally:
        tracemalloc.stop()
    assert read_group(block, 0)[3] == size_of(block)
    (group,) = groups_in(block)
    assert list(map(int.from_bytes, group.values)) == (sorted(numbers) if sort_values else numbers)


INTEGERS = [0, 1, -1, 255, 256, 2**53 + 1, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 1.0, -1.5, 5e-324, -5e-324, 2.0**53, math.inf, -math.inf]
TEXTS = ["", "\0", "a", "a\0", "ab", "é", "\uffff", "😀", "a long shared prefix", "a long shared prefix too"]
KINDS = [
    lambda draw: draw.choice(INTEGERS),
    lambda draw: draw.choice(FLOATS),
    lambda draw: draw.choice(TEXTS),
    lambda draw: draw.choice(TEXTS).encode() + draw.choice([b"", b"\xff"]),
    lambda draw: draw.choice([*INTEGERS, *FLOATS, True, 2**70, Fraction(1, 3)]),
    lambda draw: draw.choice(INTEGERS) if draw.random() < 0.99 else 0.5,
    lambda draw: (draw.choice(TEXTS), draw.choice(FLOATS), draw.choice(INTEGERS)),
    lambda draw: [draw.choice(TEXTS) for _ in range(draw.randrange(3))],
    lambda draw: (*[0] * 20, (draw.choice(INTEGERS),)),
]


def decode_value(data):
    return EncodedValues(np.frombuffer(data + bytes(SPARE), np.uint8), np.zeros(1, np.int64)).objects()[0]


@pytest.mark.parametrize("seed", range(60))
def test_values_are_sorted_as_python_sorts_them(seed):
    draw = random.Random(seed)
    key = draw.choice([None, None, None, lambda value: len(repr(value))])
    groups = [[kind(draw) for _ in range(draw.choice([1, 2, 20, 400]))] for kind in draw.sample(KINDS, 5)]
    block = group_block((bytes([at]), list(map(encode_value, values))) for at, values in enumerate(groups))
    blocks = with_sorted_values([block], Shuffle(sort_values=ValueOrder(key)), drawn_limits(draw))
    found = [list(map(decode_value, group.values)) for block in blocks for group in groups_in(block)]
    assert repr(found) == repr([sorted(values, key=key) for values in groups])


@pytest.mark.parametrize("held", [1, 10**6])
def test_values_that_python_cannot_compare_are_an_error(held):
    block = group_block([(b"", [encode_value(1), encode_value("a")])])
    with pytest.raises(ProgramError, match="sorting a key's values failed"):
        list(with_sorted_values([block], Shuffle(sort_values=ValueOrder()), ShuffleLimits(held, 100, 2)))
