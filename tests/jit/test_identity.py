"""Digests of values and code: equal for equal things in any process, and different for any others."""

import os
import subprocess
import sys
import threading
from collections import OrderedDict, defaultdict, namedtuple
from decimal import Decimal
from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shoal.jit.identity import UnknownValueError, identity

PROGRAM = """
import abc, dataclasses, enum, functools, logging, pathlib, re, sys, typing
import numpy as np, pyarrow as pa, pyarrow.compute as pc
from shoal.jit.identity import identity
import settings

WORDS, PATTERN, LOG = {"a", "b", "c"}, re.compile("x+"), logging.getLogger("job")

class Colour(enum.Enum):
    RED = 1

class Pair(typing.NamedTuple):
    left: int = 2

@dataclasses.dataclass
class Shape(abc.ABC):
    sides: list = dataclasses.field(default_factory=list)
    def area(self):
        return 3

@functools.cache
def remembered():
    return 4

def read(module):
    return module.HANDED

def job(default=5):
    from late import LATE
    LOG.info(WORDS, PATTERN, Colour.RED, Pair(), Shape(), remembered(), np.sum, np.add, pc.sum, LATE)
    return read(settings), settings.helper(), job

print(identity(job, pa.table({"a": ["x"]}), np.arange(3), pathlib.Path("a")), "numba" in sys.modules)
"""
FILES = {"job": PROGRAM, "settings": "HANDED = 6\ndef helper():\n    return 7", "late": "LATE = 8"}


def test_a_digest_is_the_same_in_every_process_until_something_is_edited(tmp_path):
    def digest(old="", new="", seed=0):
        for name, text in FILES.items():
            (tmp_path / f"{name}.py").write_text(text.replace(old, new))
        variables = os.environ | {"PYTHONHASHSEED": str(seed)}
        command = [sys.executable, "-B", tmp_path / "job.py"]
        return subprocess.check_output(command, env=variables, text=True).strip()

    first = digest()
    assert first.endswith(" False")
    assert digest("import abc", "# moved down\nimport abc", seed=1) == first
    for old in ["RED = 1", "int = 2", "return 3", "return 4", "default=5", "D = 6", "return 7", "LATE = 8"]:
        assert digest(old, old + "0") != first, old


def test_lookalikes_differ():
    def adding(amount):
        return lambda number: number + amount

    things = [
        *(1, 1.0, True, 1 + 0j, "1", b"1", bytearray(b"1"), Decimal(1), np.int64(1), np.int32(1), 0.0, -0.0),
        *([1], (1,), {1}, frozenset({1}), {True}, [[1]], [1, []], [[1], []], namedtuple("Row", "a")(1)),
        *({1: 2, 3: 4}, {3: 4, 1: 2}, OrderedDict({1: 2, 3: 4}), defaultdict(int), defaultdict(list), {}),
        *(
            np.zeros(4),
            np.zeros((2, 2)),
            np.zeros(4, "int64"),
            np.array([1], object),
            np.array([1.0], object),
        ),
        *(np.eye(2, k=1), np.eye(2, k=1).T, np.ma.array([1], mask=[0]), np.ma.array([1], mask=[1])),
        *(pa.table({"a": [1, 2]}).slice(0, 1), pa.table({"a": [1, 2]}).slice(1), pa.table({"b": [1]})),
        *(adding(1), adding(1.0), partial(max, 1), partial(max, 2), "a".join, "b".join, 10**5000),
    ]
    assert len({identity(thing) for thing in things}) == len(things)


def test_the_layout_of_data_does_not_count():
    table = pa.table({"a": [1, 2, 3]})
    assert identity(table) == identity(pa.concat_tables([table.slice(0, 1), table.slice(1)]))
    assert identity(np.arange(6)[::2]) == identity(np.array([0, 2, 4]))


values = st.recursive(
    st.sampled_from([None, 0, 1, 1.0, True, "", "1", b""]),
    lambda inner: st.lists(inner, max_size=2) | st.tuples(inner) | st.dictionaries(st.booleans(), inner),
    max_leaves=3,
)


@given(st.lists(values, min_size=10, max_size=30))
def test_values_share_a_digest_exactly_when_they_read_the_same(things):
    pairs = {(repr(thing), identity(thing)) for thing in things}
    assert len(pairs) == len(dict(pairs)) == len({digest for _, digest in pairs})


def test_what_cannot_be_told_is_refused():
    endless = []
    endless.append(endless)
    lock = threading.Lock()
    for thing in (lock, lambda: lock, (number for number in [1]), endless):
        with pytest.raises(UnknownValueError):
            identity(thing)
