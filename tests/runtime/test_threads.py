import signal
import threading
import time
from itertools import count, islice

import pytest

from shoal import Engine
from shoal.runtime.cancellation import Cancelled, check_cancelled, interruptible
from shoal.runtime.engine import current_engine
from shoal.runtime.threads import parallel_map, parallel_stream, spans

PATIENCE = 30
both = pytest.mark.parametrize("run", [parallel_map, parallel_stream])


@both
def test_outcomes_keep_their_order_when_later_items_finish_first(run):
    finished = [threading.Event() for _ in range(4)]
    finished[3].set()

    def work(item):
        assert finished[item + 1].wait(PATIENCE)
        finished[item].set()
        return item

    with Engine(workers=3):
        assert list(run(work, range(3))) == [0, 1, 2]


@both
@pytest.mark.parametrize("workers", [1, 4])
def test_the_earliest_error_is_raised(run, workers):
    def work(item):
        if item >= 5:
            raise ValueError(item)

    with Engine(workers=workers), pytest.raises(ValueError, match=r"^5$"):
        list(run(work, range(50)))


@both
def test_nested_work_sees_the_engine(run):
    with Engine(workers=3) as engine:
        engines = list(run(lambda _: list(run(lambda _: current_engine(), range(2))), range(4)))
        assert list(run(str, [])) == []
    assert engines == [[engine] * 2] * 4


def test_until_leaves_a_prefix():
    with Engine(workers=3):
        outcomes = parallel_map(lambda item: item, range(100), until=lambda: True)
    assert outcomes in ([0], [0, 1], [0, 1, 2])


def test_a_stream_stays_near_its_consumer():
    items = count()
    with Engine(workers=2):
        assert list(islice(parallel_stream(lambda item: item, items), 5)) == [0, 1, 2, 3, 4]
    assert next(items) <= 8


@pytest.mark.parametrize("receiver", [threading.main_thread, threading.current_thread])
def test_an_interrupt_of_any_thread_reaches_the_caller_and_cancels_the_work(receiver):
    cancelled = threading.Event()

    def work():
        try:
            time.sleep(0.05)
            signal.pthread_kill(receiver().ident, signal.SIGINT)
            for _ in range(PATIENCE * 100):
                check_cancelled()
                time.sleep(0.01)
        except Cancelled:
            cancelled.set()

    # A test run started in the background inherits a SIGINT that is ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            interruptible(work)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert cancelled.wait(PATIENCE)


def test_spans():
    assert spans(5, 2) == [slice(0, 2), slice(2, 4), slice(4, 5)]
    assert spans(0, 2) == []
