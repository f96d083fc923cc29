"""The collectives through which the workers of a group share data. One machine is a group of one.

All workers must call a collective in the same order, and on their function's own thread. Data goes from
worker to worker, and only `ask` waits for the driver. In a group of one, a collective returns
its argument, with no copy.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from functools import reduce
from itertools import chain
from typing import Any, Generic, NamedTuple, Protocol, TypeVar, cast

import numpy as np

from shoal.runtime.cancellation import check_cancelled
from shoal.runtime.engine import current_engine
from shoal.runtime.group.exchange import Transport
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import evicting, pieces, tabulate
from shoal.runtime.serialize.pickling import Packed, pack, unpack

Value = TypeVar("Value")
Answer = TypeVar("Answer")

#: Values are gathered up to this size, since each transfer costs a round trip.
_BUNDLE_BYTES = 16 << 20
#: In one collective a worker gets at most so much inside messages. It collects the rest as it reads it.
INLINE_BYTES = 16 << 20
#: Values share a message up to this size. Ray copies it several times, and longer copies need new pages.
_MESSAGE_BYTES = 3 << 19
#: Arrays with no more items, over all workers, travel in an `all_gather`.
_SMALL_ITEMS = 8192
_EVERYONE = -1

#: So many workers in this process stand in for a cluster, in tests and for measuring traffic.
in_process_workers: ContextVar[int] = ContextVar("in-process members", default=0)


def has_group() -> bool:
    """Whether a graph that is made now belongs on a group of workers."""
    return bool(in_process_workers.get() or current_engine().cluster)


class Window(Generic[Value]):
    """A value on each worker, which the others can read at any time and from any thread, as in MPI.

    It lasts as long as the value of the call that made it, or any later value that refers to it.
    """

    def __init__(self, own: Value, rank: int, key: Hashable, transport: Transport) -> None:
        self.own, self.rank, self.key, self._transport = own, rank, key, transport

    def read(self, rank: int, function: Callable[..., Answer], *arguments: Any) -> Answer:
        """`function(value, *arguments)` on that worker. It must not read a window or join a collective."""
        if rank == self.rank:
            return function(self.own, *arguments)
        return unpack(self._transport.read(rank, self.key, pack((function, arguments), "a request")))


class _Parcel(NamedTuple):
    """All that one worker sends to another in a collective."""

    #: To the stored bundles, which come first.
    refs: list[object]
    inline: list[Packed]

    def split(self) -> list["_Parcel"]:
        """Into one for each message."""
        parts, size = [_Parcel(self.refs, [])], 0
        for packed in self.inline:
            if size and size + packed.size > _MESSAGE_BYTES:
                parts.append(_Parcel([], []))
                size = 0
            parts[-1].inline.append(packed)
            size += packed.size
        return parts


class Peers(Protocol):
    """A worker's way to the others, and to the driver, during one call."""

    transport: Transport

    def step(
        self, collective: str, payload: Packed | None, data: Mapping[int, list[Any]]
    ) -> tuple[list[Any], dict[int, list[Any]]]:
        """Every worker's payload, and the data for this worker by sender."""

    def ask(self, request: Packed | None) -> Packed: ...

    def open_window(self, own: Value) -> Window[Value]: ...


class Communicator:
    def __init__(self, rank: int, size: int, peers: Peers) -> None:
        self.rank, self.size, self._peers = rank, size, peers
        self.is_alone = size == 1
        self.sent_bytes = 0
        self._waited = 0.0

    def busy_seconds(self) -> float:
        """A clock that stands still while this worker waits for the others."""
        return time.perf_counter() - self._waited

    def all_gather(self, value: Value) -> list[Value]:
        """Each worker's small value."""
        if self.is_alone:
            return [value]
        payloads, _ = self._wait(self._peers.step, "all_gather", pack(value, "a report", snapshot=True), {})
        return list(map(unpack, payloads))

    def share(self, value: Value) -> Window[Value]:
        """Let the other workers read this worker's value."""
        if self is ALONE:
            return Window(value, 0, None, cast(Transport, None))
        window = self._peers.open_window(value)
        self.all_gather(None)  # Nobody may read before all have opened theirs.
        return window

    def ask(self, method: str, *arguments: Any) -> Any:
        """What the call's host, in the driver, answers to the first worker's arguments."""
        payload = None if self.rank else pack((method, arguments), "a request", snapshot=True)
        return unpack(self._wait(self._peers.ask, payload))

    def all_to_all(self, sent: Iterable[tuple[int, Value]]) -> list[Iterator[Value]]:
        """Send each value to a rank. Returns what each worker sent here, in its order.

        A value must not change once it is sent, and its arrays may arrive read-only.
        """
        own: list[Value] = []
        parcels: dict[int, _Parcel] = defaultdict(lambda: _Parcel([], []))
        bundles: dict[int, list[Packed]] = defaultdict(list)
        sizes: dict[int, int] = defaultdict(int)

        def flush(to: int, *, is_inline: bool = False) -> None:
            bundle, size = bundles.pop(to), sizes.pop(to)
            ref = None if is_inline else self._peers.transport.store(bundle)
            for rank in set(range(self.size)) - {self.rank} if to == _EVERYONE else [to]:
                if is_inline:
                    parcels[rank].inline.extend(bundle)
                else:
                    parcels[rank].refs.append(ref)
                self.sent_bytes += size

        for to, value in sent:
            check_cancelled()
            if to in (self.rank, _EVERYONE):
                own.append(value)
            if to != self.rank and not self.is_alone:
                bundles[to].append(packed := pack(value, "a message"))
                sizes[to] += packed.size
                if sizes[to] >= _BUNDLE_BYTES or sum(sizes.values()) >= 4 * _BUNDLE_BYTES:
                    flush(max(sizes, key=sizes.__getitem__))
        for to in list(bundles):
            flush(to, is_inline=sizes[to] * (self.size - 1) <= INLINE_BYTES)
        if self.is_alone:
            return [iter(own)]
        messages = {rank: parcel.split() for rank, parcel in parcels.items()}
        _, arrived = self._wait(self._peers.step, "all_to_all", None, messages)
        return [
            iter(own) if rank == self.rank else chain(*map(self._receive, arrived.get(rank, ())))
            for rank in range(self.size)
        ]

    def all_gather_streams(self, values: Iterable[Value]) -> list[Iterator[Value]]:
        """`all_to_all`, with every value going to every worker."""
        return self.all_to_all((_EVERYONE, value) for value in values)

    def others(self, streams: list[Iterator[Value]]) -> Iterator[Value]:
        """All that came from other workers."""
        return (value for rank, stream in enumerate(streams) if rank != self.rank for value in stream)

    def own_slice(self, count: int, rank: int | None = None) -> slice:
        """This worker's even part of some rows, or that of another `rank`."""
        rank = self.rank if rank is None else rank
        return slice(count * rank // self.size, count * (rank + 1) // self.size)

    def all_gather_array(self, own: np.ndarray) -> np.ndarray:
        """The arrays of all workers, end to end."""
        if self.is_alone:
            return own
        lengths, smalls = zip(*self.all_gather((len(own), own if self._is_small(own) else None)), strict=True)
        whole, done = memory.empty(sum(lengths), own.dtype), 0
        arrived: Iterable[np.ndarray] = smalls
        if any(small is None for small in smalls):
            arrived = evicting(chain(*self.all_gather_streams(own[span] for span in pieces(len(own)))))
        for piece in arrived:
            whole[done : done + len(piece)] = piece
            done += len(piece)
        return whole

    def broadcast(self, make: Callable[[], np.ndarray], dtype: Any) -> np.ndarray:
        """An array that only the first worker makes, since another might make it differently."""
        return self.all_gather_array(np.empty(0, dtype) if self.rank else make())

    def all_reduce(self, values: np.ndarray, combine: np.ufunc = np.add) -> np.ndarray:
        """The arrays of all workers, combined element by element in order of rank."""
        if self.is_alone:
            return values
        if self._is_small(values):
            return np.array(reduce(combine, self.all_gather(values)), values.dtype, order="C")
        own = self._reduce_scatter(values.reshape(-1), combine, values.dtype)
        return self.all_gather_array(own).reshape(values.shape)

    def all_reduce_counts(self, counts: np.ndarray) -> np.ndarray:
        """The sum of all workers' counts, which is widened only if 32 bits do not hold it."""
        if self.is_alone:
            return counts
        if self._is_small(counts):
            sums = self.all_reduce(counts.astype(np.int64))
            return sums.astype(np.uint32) if sums.max(initial=0) < 2**32 else sums
        sums = self._reduce_scatter(counts, np.add, np.int64)
        if max(self.all_gather(int(sums.max(initial=0)))) < 2**32:
            sums = tabulate(len(sums), np.uint32, sums.__getitem__)
        return self.all_gather_array(sums)

    def _is_small(self, values: np.ndarray) -> bool:
        """It does not depend on their type, in which the workers' counts may differ."""
        return values.size * self.size <= _SMALL_ITEMS

    def _reduce_scatter(self, values: np.ndarray, combine: np.ufunc, dtype: Any) -> np.ndarray:
        """Each worker combines one slice, so traffic does not grow with their number."""
        parts = [values[self.own_slice(len(values), rank)] for rank in range(self.size)]
        sent = ((rank, (span, part[span])) for rank, part in enumerate(parts) for span in pieces(len(part)))
        whole = memory.empty(len(parts[self.rank]), dtype)
        for rank, stream in enumerate(self.all_to_all(sent)):
            for span, piece in evicting(stream):
                whole[span] = combine(whole[span], piece) if rank else piece
        return whole

    def _receive(self, parcel: _Parcel) -> Iterator[Any]:
        """Each bundle is dropped once it has been read."""
        while parcel.refs:
            check_cancelled()
            yield from map(unpack, self._peers.transport.collect(parcel.refs.pop(0)))
        parcel.inline.reverse()
        while parcel.inline:
            yield unpack(parcel.inline.pop())

    def _wait(self, wait: Callable[..., Answer], *arguments: Any) -> Answer:
        started = time.perf_counter()
        try:
            return wait(*arguments)
        finally:
            self._waited += time.perf_counter() - started


#: A group of one, which needs no transport and no driver.
ALONE = Communicator(0, 1, cast(Peers, None))

current_communicator: ContextVar[Communicator] = ContextVar("communicator", default=ALONE)


def communicator() -> Communicator:
    return current_communicator.get()
