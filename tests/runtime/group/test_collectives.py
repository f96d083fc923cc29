"""Collectives between workers, and each way in which a call can end, on threads and on Ray."""

import math
import os
import threading
import time
import warnings
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from processes import until

import shoal
from shoal.errors import warn
from shoal.runtime.events import RECOVERING, listening, observing, report
from shoal.runtime.group import communicator as collectives
from shoal.runtime.group.communicator import communicator, in_process_workers
from shoal.runtime.group.driver import WorkerGroup, current_group
from shoal.runtime.group.exchange import GiveUp, Message
from shoal.runtime.group.worker import Worker
from shoal.runtime.group.workers import InProcessWorkers, _LocalTransport
from shoal.runtime.scheduler.calls import Lost


def threads(count):
    return WorkerGroup(lambda _: InProcessWorkers(shoal.Engine(), count))


@pytest.fixture
def group(place):
    if place == "local":
        return threads(5)
    token = in_process_workers.set(0)
    found = current_group()
    in_process_workers.reset(token)
    return found


def ranks():
    return communicator().all_gather(communicator().rank)


def check_usable(group):
    found = group.evaluate(ranks)
    assert found == [list(range(len(found)))] * len(found)


def hosted(group, function, **methods):
    return group.make(function, summarise=lambda value: value, host=SimpleNamespace(**methods)).summaries


@pytest.fixture
def posted(monkeypatch):
    """The receiver of each message between workers, by its sender."""
    found, post = Counter(), _LocalTransport.post

    def counted(transport, rank, message):
        found[communicator().rank, rank] += 1
        post(transport, rank, message)

    monkeypatch.setattr(_LocalTransport, "post", counted)
    return found


@pytest.mark.parametrize("count", [1, 2, 3, 5, 8, 13])
def test_a_gather_is_in_order_of_rank_and_takes_few_messages(count, posted):
    assert threads(count).evaluate(ranks) == [list(range(count))] * count
    assert posted.total() == count * math.ceil(math.log2(count))


def test_a_pair_with_nothing_to_exchange_sends_no_message(posted):
    def exchange():
        sent = [(7, "a"), (7, "b")] if communicator().rank == 2 else []
        return list(map(list, communicator().all_to_all(sent)))

    found = threads(16).evaluate(exchange)
    assert {(to, by): got for to in range(16) for by, got in enumerate(found[to]) if got} == {
        (7, 2): ["a", "b"]
    }
    assert posted.total() == 16 * 4 + 1


@pytest.mark.parametrize("length", [0, 5, 3000, 20_000])
def test_arrays_are_combined_in_order_of_rank(group, length):
    def values(rank):
        return np.random.default_rng(rank).standard_normal(length).astype(np.float32) * 10**rank

    def combine():
        peers = communicator()
        own = values(peers.rank)
        counts = np.full(length, 2**31, np.int64 if peers.rank else np.uint32)
        return (
            peers.all_reduce(own),
            peers.all_gather_array(own[: length if peers.rank else 1]),
            peers.all_reduce_counts(counts),
            peers.all_reduce_counts(counts // 2**31),
        )

    found = group.evaluate(combine)
    parts = list(map(values, range(len(found))))
    for total, joined, wide, narrow in found:
        assert total.dtype == np.float32 and np.array_equal(total, sum(parts))
        assert np.array_equal(joined, np.concatenate([parts[0][:1], *parts[1:]]))
        assert wide.tolist() == [len(found) * 2**31] * length
        assert narrow.dtype == np.uint32 and narrow.tolist() == [len(found)] * length


@pytest.mark.parametrize(
    "lengths",
    [[3, 1, 7], [100_001, 5], [2**17, 2**17 + 1, 2**17 + 2, 5], [2**21, 2**21, 9]],
    ids=["tiny", "inline", "several messages", "stored"],
)
def test_bulk_data_arrives_in_order_aligned_and_counted(group, lengths):
    def exchange():
        peers = communicator()
        arrays = [np.full(length, peers.rank) for length in lengths]
        streams = peers.all_to_all(((peers.rank + 1) % peers.size, array) for array in arrays)
        for array in arrays:
            array[:] = -1
        peers.all_gather(None)
        return [(len(got), got.min(), got.max(), got.flags.aligned) for got in peers.others(streams)]

    before = group.sent_bytes
    found = group.evaluate(exchange)
    for sender, arrived in enumerate([*found[1:], found[0]]):
        assert arrived == [(length, sender, sender, True) for length in lengths]
    assert 0 < (group.sent_bytes - before) / len(found) - 8 * sum(lengths) < 1000


def test_what_a_worker_gets_inside_messages_is_bounded(monkeypatch):
    stored, store = [], _LocalTransport.store
    monkeypatch.setattr(collectives, "INLINE_BYTES", 10_000)
    monkeypatch.setattr(_LocalTransport, "store", lambda *given: stored.append(1) or store(*given))

    def spread():
        return sum(len(next(stream)) for stream in communicator().all_gather_streams([bytes(4000)]))

    assert threads(3).evaluate(spread) == [12_000] * 3 and not stored
    assert threads(4).evaluate(spread) == [16_000] * 4 and len(stored) == 4


def test_no_collective_waits_for_the_driver(group, tmp_path):
    def work():
        for step in range(20):
            report("running", step)
            ranks()
        (tmp_path / "done").touch()

    def hear(progress):
        if progress.stage == "running":
            heard.append(progress.done)
            until((tmp_path / "done").exists)

    heard = []
    with listening(hear):
        group.evaluate(work)
    assert heard == list(range(20))


def test_events_are_heard_while_the_call_runs(group, tmp_path):
    def work():
        report("running")
        warn(f"from {min(communicator().rank, 1)}")
        ranks()
        while not (tmp_path / "heard").exists():
            time.sleep(0.01)

    def observe(kind, facts):
        if kind == "busy":
            busy.add(facts["worker"])
            (tmp_path / "heard").touch()

    busy = set()
    with observing(observe), warnings.catch_warnings(record=True, action="always") as caught:
        count = len(group.evaluate(work))
    assert [str(it.message) for it in caught if it.category is shoal.ShoalWarning] == ["from 0", "from 1"]
    assert len(busy) == count


@pytest.mark.parametrize("failing", [{0}, {1}, {0, 1}, {1, 3, 4}])
def test_the_error_of_the_lowest_rank_wins_though_it_comes_last(group, failing):
    def work():
        peers = communicator()
        kept = peers.all_to_all((rank, "left over") for rank in range(peers.size))
        if peers.rank in failing:
            time.sleep(0.2 * (peers.rank == min(failing)))
            raise ValueError(f"rank {peers.rank}")
        peers.all_to_all((rank, "left over") for rank in range(peers.size))
        raise KeyError(kept)

    processes = group.make(os.getpid, summarise=int)
    with pytest.raises(ValueError, match=f"rank {min(failing)}"):
        group.evaluate(work)
    check_usable(group)
    assert group.evaluate(os.getpid) == processes.summaries


@pytest.mark.parametrize("odd_rank", [0, 1])
@pytest.mark.parametrize("odd", ["end", "all_to_all", "ask", "again"])
def test_workers_out_of_step_are_an_error(group, odd, odd_rank):
    def work():
        peers = communicator()
        if peers.rank != odd_rank:
            ranks()
        elif odd == "all_to_all":
            peers.all_to_all([(1 - odd_rank, "a")])
        elif odd == "ask":
            peers.ask("nothing")
        elif odd == "again":
            ranks(), ranks()

    with pytest.raises(AssertionError, match="out of step"):
        group.evaluate(work)
    check_usable(group)


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_a_listener_or_a_host_can_end_a_call(group, error):
    def endless():
        while True:
            report("running")
            ranks()

    def stop(*progress):
        if not progress or progress[0].stage == "running":
            raise error

    with pytest.raises(error), listening(stop):
        group.evaluate(endless)
    with pytest.raises(error):
        hosted(group, lambda: communicator().ask("stop"), stop=stop)
    check_usable(group)


def test_hosts_make_calls_within_calls(group):
    def descend(depth):
        def work():
            window = communicator().share(depth * 10 + communicator().rank)
            streams = communicator().all_gather_streams([depth])
            below = communicator().ask("descend", depth - 1) if depth else []
            read = window.read(1, int)
            ranks()
            return [*below, (read, next(streams[0]))]

        with pytest.raises(ZeroDivisionError):
            group.evaluate(lambda: 1 / communicator().rank and ranks())
        return hosted(group, work, descend=descend)[-1]

    assert descend(6) == [(depth * 10 + 1, depth) for depth in range(7)]


def test_a_call_is_made_again_after_a_worker_is_killed(ray_cluster, tmp_path):
    def work():
        for step in range(10):
            if (step, communicator().rank) == (5, 1) and not (tmp_path / "died").exists():
                (tmp_path / "died").touch()
                os.kill(os.getpid(), 9)
            found = ranks()
        return found

    heard, token = [], in_process_workers.set(0)
    with shoal.Engine(cluster=ray_cluster.address), listening(heard.append):
        assert current_group().evaluate(work) == [[0, 1]] * 2
    in_process_workers.reset(token)
    assert [it.done for it in heard if it.stage == RECOVERING] == [1]


@pytest.mark.parametrize("lost_step", [0, 1])
def test_a_message_that_does_not_arrive_is_a_loss(monkeypatch, lost_step):
    post, lost, own = _LocalTransport.post, [], threading.local()

    def lose_one(transport, rank, message):
        if not lost and rank == 0 and (lost_step, "round", 1) in message.contents:
            lost.append(message)
            own.has_lost = True
        else:
            post(transport, rank, message)

    def confirm(transport):
        if hasattr(own, "has_lost"):
            raise Lost("a worker died")

    monkeypatch.setattr(_LocalTransport, "post", lose_one)
    monkeypatch.setattr(_LocalTransport, "confirm", confirm)
    assert threads(2).evaluate(lambda: ranks() + ranks()) == [[0, 1, 0, 1]] * 2
    assert lost


def test_messages_for_a_call_that_has_ended_are_dropped(monkeypatch):
    started, start = [], Worker.start
    monkeypatch.setattr(Worker, "start", lambda *given: started.append(given) or start(*given))
    check_usable(group := threads(3))
    for worker, call, _ in started:
        worker.deliver(Message(call.call, {(0, "round", 1): []}))
        worker.deliver(GiveUp(call.call, 0))
        assert not worker._inboxes
    check_usable(group)
