"""How lines are cut and keys are ordered, against plain Python and `sort`."""

import os
import random
import subprocess
from array import array

import pytest
from blocks import EncodedGroup, group_block, pair_block, pairs_in

from shoal.mapreduce.compat.batches import joined_lists, lists_in, split_lines
from shoal.mapreduce.compat.batching import batches_of
from shoal.mapreduce.compat.lines import KeySplitter, lines_of_groups
from shoal.mapreduce.compat.streaming.aggregate import AggregateCombiner, AggregateReducer
from shoal.mapreduce.compat.streaming.arguments import words_of
from shoal.mapreduce.compat.streaming.key_fields import KeyFields, hash_partitions, in_order

PIECES = [
    b"",
    b"0",
    b"00",
    b"1",
    b"9",
    b"10",
    b"-",
    b"-1",
    b".",
    b".50",
    b" ",
    b"a",
    b"B",
    b"\0",
    b"\xff",
    b"e3",
]


def all_pairs(blocks):
    return [pair for block in blocks for pair in pairs_in(block)]


def random_options(chance):
    def position(least_byte):
        byte = chance.choice(["", "", f".{chance.randint(least_byte, 4)}"])
        return f"{chance.randint(1, 4)}{byte}{chance.choice(['', '', 'n', 'r', 'nr'])}"

    keys = [f"-k{position(1)}{chance.choice(['', ',' + position(0)])}" for _ in range(chance.randint(0, 3))]
    return keys + chance.choice([[], [], ["-n"], ["-r"], ["-nr"]])


def test_the_comparator_agrees_with_sort():
    chance = random.Random(8)
    for _ in range(200):
        keys = [
            b":".join(b"".join(chance.choices(PIECES, k=2)) for _ in range(chance.randint(1, 4)))
            for _ in range(60)
        ]
        options = random_options(chance)
        expected = subprocess.check_output(
            ["sort", "-t:", *options], input=b"\n".join(keys) + b"\n", env=os.environ | {"LC_ALL": "C"}
        )
        comparator = KeyFields.parse(" ".join(options), b":")
        pairs = all_pairs(in_order([pair_block((key, b"\t" + key) for key in keys)], comparator))
        assert all(pair.value == b"\t" + pair.original for pair in pairs)
        codes, found = [pair.key for pair in pairs], [pair.original for pair in sorted(pairs)]
        assert found == expected.split(b"\n")[:-1], options
        assert len(set(codes)) == len(set(keys))


@pytest.mark.parametrize("separator", [b"\t", b".", b"^", b"]", b"\\", b"::", "é".encode()])
def test_lines_are_cut_at_the_right_separator(separator):
    chance = random.Random(8)
    for _ in range(200):
        fields = chance.randint(1, 3)
        pieces = [separator, separator[:1], b"a", b"\r", b"\t"]
        lines = [b"".join(chance.choices(pieces, k=chance.randrange(6))) for _ in range(chance.randint(1, 3))]
        expected = []
        for line in lines:
            found = line.split(separator, fields)
            expected.append((separator.join(found[:fields]), b"".join(b"\t" + it for it in found[fields:])))
        block = b"\n".join(lines) + b"\n"
        cut = KeySplitter(separator, fields)
        assert [pair[:2] for pair in all_pairs(cut.pairs([block]))] == expected
        groups = group_block((key, [value]) for key, value in expected)
        assert b"".join(lines_of_groups([groups], separator)) == block
        rejoined = [key + (value and b"=>" + value[1:]) + b"\n" for key, value in expected]
        assert b"".join(cut.rejoined(iter([block]), b"=>")) == b"".join(rejoined)


def test_long_lines_and_long_runs_cross_blocks():
    groups = [
        EncodedGroup(b"a", [b"\t1"] * 200_000 + [b""] * 3 + [b"\t[]"] * 40_000),
        EncodedGroup(b"code", [b"\t" + b"v" * 700_000] * 2, original=b"k" * 900_000),
        *(EncodedGroup(b"d%d" % number, [b"\t%d" % number]) for number in range(40_000)),
    ]
    lists = [(group.original or group.key, group.values) for group in groups]
    text = b"".join(key + value + b"\n" for key, values in lists for value in values)
    assert b"".join(lines_of_groups([group_block(groups)])) == text
    assert b"".join(KeySplitter(sorts_tab=True).rejoined(iter([text]), b",")) == text.replace(b"\t", b",")
    batches = batches_of([group_block(groups)])
    found = joined_lists(it for batch in batches for it in lists_in(batch, split_lines, split_lines))
    assert [(key, list(values)) for key, values in found] == lists


def java_hash(units, code=0):
    for unit in units:
        code = (31 * code + unit) % 2**32
    return code & 0x7FFFFFFF


def test_partitions_follow_javas_hashes():
    chance = random.Random(8)
    pieces = [
        b":",
        b"a",
        "é€😀".encode(),
        *(bytes([byte]) for byte in b"\x80\x90\xa0\xc2\xe0\xed\xf0\xf4\xff"),
    ]
    keys = [b"".join(chance.choices(pieces, k=chance.randrange(8))) for _ in range(3000)]
    groups = group_block(EncodedGroup(b"code", [], key) for key in keys)
    seconds = [b"".join(key.split(b":")[1:2]) for key in keys]
    strings = [key.decode(errors="replace").encode("utf-16")[2:] for key in keys]
    for partitions, codes in [
        (hash_partitions, [java_hash(array("b", key), 1) for key in keys]),
        (KeyFields.parse("-k2,2", b":").partitions, [java_hash(array("b", field)) for field in seconds]),
        (KeyFields.parse("", b":").partitions, [java_hash(array("H", units)) for units in strings]),
    ]:
        assert partitions(groups, 1009).tolist() == [code % 1009 for code in codes]


def test_whole_numbers_of_any_size_and_spelling_are_aggregated():
    chance = random.Random(8)
    numbers = [b"0", b"-0", b"7", b"-12", b"007", b"+3", b" 4", b"9" * 17, b"-" + b"9" * 18, b"9" * 19]
    folds = {b"LongValueSum": sum, b"LongValueMax": max, b"LongValueMin": min}
    cases = [
        (
            chance.choice([*folds]),
            b"%d" % name,
            sorted(chance.choices(numbers, k=2) * chance.choice([1, 200])),
        )
        for name in range(600)
    ]
    block = group_block((kind + b":" + name, [b"\t" + it for it in values]) for kind, name, values in cases)
    combined = group_block((key, [value]) for key, value, _ in all_pairs(AggregateCombiner(None)([block])))
    expected = [b"%b=%d\n" % (name, folds[kind](map(int, values))) for kind, name, values in cases]
    assert b"".join(AggregateReducer(b"=")([combined], 0)) == b"".join(expected)


def test_commands_are_cut_as_hadoop_cuts_them():
    assert words_of("""awk  -F'\\t' "a 'b'" '' c\\ d""") == ["awk", "-F", "\\t", "a 'b'", "c\\", "d"]
