"""The scheduler's recovery, on a model of a cluster that can lose any value at any moment."""

import math
import random
import weakref

import pytest

from shoal import Engine
from shoal.errors import ClusterError
from shoal.runtime.scheduler.calls import AttemptResult, Lost, Stored
from shoal.runtime.scheduler.tasks import Tasks
from shoal.runtime.serialize.pickling import unpack


class Kept(Stored):
    def __init__(self, value):
        self.value, self.lost = value, False

    def fetch(self):
        if self.lost:
            raise Lost("its machine was lost", [self])
        return self.value


class Forgetful:
    remote, slots, window, slot_memory, memory = True, 3, 3, 1, math.inf

    def __init__(self):
        self.engine = Engine()
        self.kept = weakref.WeakSet()
        self.runs = 0

    def claim(self, task):
        return 1, 1

    def start(self, task, inputs, end):
        try:
            arguments = [value.fetch() for value in inputs]
        except Lost as loss:
            end(AttemptResult(error=loss))
        else:
            self.runs += 1
            values = [Kept(value) for value in unpack(task.call.call).run(arguments, self.engine)]
            self.kept.update(values)
            end(AttemptResult(values))
        return lambda: None

    def lose(self, chosen=lambda value: True):
        for kept in list(self.kept):
            kept.lost |= chosen(kept.value)

    store = Kept
    check = review = rest = lambda *arguments, **options: None


@pytest.fixture
def cluster():
    return Forgetful()


@pytest.mark.parametrize("seed", range(25))
def test_losses_change_no_answer(cluster, seed):
    def mix(salt, values):
        return [hash((salt, output, *values)) for output in range(3)]

    tasks, choose = Tasks(cluster), random.Random(seed)
    held = [(tasks.put(seed), seed)]
    for salt in range(40):
        picks = choose.choices(held, k=choose.randrange(4))
        refs = tasks.submit(mix, salt, [ref for ref, _ in picks], outputs=3)
        held += zip(refs, mix(salt, [value for _, value in picks]), strict=True)
        held = choose.sample(held, min(len(held), 12))
        if salt % 20 == 19:
            tasks.wait(ref for ref, _ in held)
            cluster.lose(lambda value, salt=salt: hash((value, salt)) % 3 > 0)
    assert [ref.result() for ref, _ in held] == [value for _, value in held]


def test_one_run_renews_all_of_a_tasks_outputs(cluster):
    tasks = Tasks(cluster)
    refs = tasks.submit(range, 20, outputs=20)
    tasks.wait(refs)
    cluster.lose()
    assert [ref.result() for ref in refs] == list(range(20))
    assert cluster.runs == 2


def test_a_long_chain_keeps_no_values_and_is_replayed_without_recursion(cluster):
    tasks, length = Tasks(cluster), 20_000
    last = tasks.put(0)
    for _ in range(length):
        [last] = tasks.submit(int.__add__, last, 1)
    tasks.wait([last])
    assert len(cluster.kept) < 10
    cluster.lose()
    assert (last.result(), cluster.runs) == (length, 2 * length)


def test_a_value_that_is_lost_again_and_again_is_given_up(cluster):
    [ref] = Tasks(cluster).submit(int)
    with pytest.raises(ClusterError, match="lost for good"):
        for _ in range(10):
            ref.result()
            cluster.lose()
