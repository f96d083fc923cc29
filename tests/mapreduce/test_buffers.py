import random
from collections import defaultdict

import pytest

from shoal.mapreduce.buffers import Buffer
from shoal.mapreduce.shuffle import ShuffleLimits


class Name(str):
    pass


def drawn_pairs(draw):
    letters = draw.choice(["abc", "ab\0", "aé\ud83d\ude00😀"])
    words = ["".join(draw.choices(letters, k=draw.randrange(6))) for _ in range(200)]
    if draw.random() < 0.3:
        words = [word.encode("utf-8", "surrogatepass") for word in words]
    strays = draw.choice([[], [7], [Name("a"), b"a", "a"]])
    values = draw.choice([[1], [None], [1] * 500 + [1.0, True], [(1, 2), [3, 4], "xy", 2**70]])
    for _ in range(3000):
        yield draw.choice(strays if strays and draw.random() < 0.001 else words), draw.choice(values)


@pytest.mark.parametrize("seed", range(40))
def test_a_buffer_gives_each_key_its_own_values_in_order(seed):
    draw = random.Random(seed)
    pairs, room = list(drawn_pairs(draw)), draw.choice([2_000, 50_000, 10**7])
    buffer, waiting = Buffer(ShuffleLimits(room, 1024, 2, draw.choice([0, 5]), room)), iter(pairs)
    expected, found, is_full = defaultdict(list), defaultdict(list), True
    for key, value in pairs:
        expected[key].append(repr(value))
    while is_full:
        is_full = buffer.fill(waiting)
        for keys, values in buffer.empty():
            assert len(set(keys)) == len(keys)
            for key, some in zip(keys, values, strict=True):
                found[key] += map(repr, some)
    assert found == expected


@pytest.mark.parametrize("room", [200_000, 10**7])
def test_counted_values_come_before_those_that_differ(room):
    pairs = [(str(at % 97), value) for value in (1, 1.0, 1) for at in range(40_000)]
    buffer, waiting, found = Buffer(ShuffleLimits(room, 1024, 2, 3, room)), iter(pairs), defaultdict(list)
    is_full = True
    while is_full:
        is_full = buffer.fill(waiting)
        for keys, values in buffer.empty():
            for key, some in zip(keys, values, strict=True):
                found[key] += map(repr, some)
    assert sorted(pairs, key=lambda it: it[0]) == [(key, 1) for key in sorted(found) for _ in found[key]]
    for key, values in found.items():
        third = len(values) // 3
        assert values == ["1"] * third + ["1.0"] * third + ["1"] * third, key


def test_a_list_that_the_mapper_goes_on_changing_is_copied():
    def pairs():
        value = [0]
        for value[0] in range(500):
            yield str(value[0]), value

    buffer, waiting, found = Buffer(ShuffleLimits(10**7, 1024, 2, 3, 10**7)), pairs(), {}
    for _ in range(2):
        buffer.fill(waiting)
        for held in buffer.empty():
            found.update(zip(*held, strict=True))
    assert found == {str(number): [[number]] for number in range(500)}
