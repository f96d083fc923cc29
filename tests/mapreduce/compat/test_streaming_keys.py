"""How lines are cut and keys are ordered, against plain Python and `sort`."""

import os
import random
import subprocess

import pytest

from shoal.mapreduce.compat.streaming.arguments import words_of
from shoal.mapreduce.compat.streaming.key_fields import KeyFields
from shoal.mapreduce.compat.streaming.lines import KeySplitter, lines_of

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
        codes = KeyFields.parse(" ".join(options), b":").order(keys)
        found = [key for _, key in sorted(zip(codes, keys, strict=True))]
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
        assert list(KeySplitter(separator, fields).pairs(block)) == expected
        assert b"".join(lines_of(((key, iter([value])) for key, value in expected), separator)) == block


def test_commands_are_cut_as_hadoop_cuts_them():
    assert words_of("""awk  -F'\\t' "a 'b'" '' c\\ d""") == ["awk", "-F", "\\t", "a 'b'", "c\\", "d"]
