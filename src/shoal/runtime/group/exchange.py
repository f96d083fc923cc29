"""One step of a call, in which the workers send messages to each other. Every collective is made of steps.

In a step each worker learns a small part from every other, by Bruck's algorithm: it sends one message in each
of log2(size) rounds. Bulk data goes straight to its receivers, which the sender's part names, so a pair
with nothing to exchange costs one bit.

No worker ends a step before all have begun it, and all kinds of step send the same rounds. So a failure stops
all workers at the same step, and workers that are in different collectives notice it.
"""

from collections.abc import Hashable, Mapping, Sequence
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, Protocol

from shoal.runtime.cancellation import Cancelled
from shoal.runtime.serialize.pickling import Packed

OUT_OF_STEP = "the workers are out of step"
#: The label of the driver's answer to `ask`.
ANSWER = "answer"
#: A worker that has waited so long checks that its own messages have arrived.
_CONFIRM_SECONDS = 1.0


class Message(NamedTuple):
    call: int
    #: By label. The receiver keeps each until it needs it, so messages may arrive early and in any order.
    contents: dict[Hashable, Any]


class GiveUp(NamedTuple):
    """Ends a call when it reaches this step, which another worker will never begin."""

    call: int
    step: int


class Transport(Protocol):
    """How a worker reaches the others. Each method may raise Lost."""

    def post(self, rank: int, message: Message) -> None:
        """Send a copy, without waiting for it to arrive."""

    def confirm(self) -> None:
        """Wait until all that was posted has arrived."""

    def store(self, bundle: list[Packed]) -> object:
        """A small reference to a copy, which any worker can `collect`. The copy is dropped with it."""

    def collect(self, ref: Any) -> list[Packed]: ...

    def read(self, rank: int, key: Hashable, request: Packed) -> Packed:
        """The answer of another worker's window."""


class StepWork(NamedTuple):
    """What a worker did between two steps."""

    warnings: Sequence[str]
    sent_bytes: int
    cpu_seconds: float
    seconds: float


class StepPart(NamedTuple):
    """What a worker tells all others in a step."""

    collective: str
    payload: Packed | None
    #: Has a bit set for each rank to which it sends data.
    receivers: int
    work: StepWork


class Exchange:
    """One worker's steps in one call."""

    def __init__(
        self, call: int, rank: int, size: int, transport: Transport, inbox: SimpleQueue[Message | GiveUp]
    ) -> None:
        self._call, self._rank, self._size, self._transport, self._inbox = call, rank, size, transport, inbox
        self._arrived: dict[Hashable, Any] = {}
        self._last_step = float("inf")
        #: The steps that have ended.
        self.steps = 0

    def step(
        self, collective: str, payload: Packed | None, work: StepWork, data: Mapping[int, list[Any]]
    ) -> tuple[list[StepPart], dict[int, list[Any]]]:
        """Send `data` to other ranks. Returns all parts in order of rank, and what came here, by sender.

        Each rank's data is one item or more, which travel in a message each.
        """
        step, rank, size = self.steps, self._rank, self._size
        unsent: dict[int, dict[Hashable, Any]] = {}
        for to in sorted(data, key=lambda to: (rank - to) % size):
            *earlier, last = data[to]
            for place, item in enumerate(earlier):
                self._transport.post(to, Message(self._call, {(step, "earlier", rank, place): item}))
            unsent[to] = {(step, "data", rank): (len(earlier), last)}
        # The parts of this rank and of those after it, around the ring. Each round doubles them.
        parts = [StepPart(collective, payload, sum(1 << to for to in data), work)]
        while (distance := len(parts)) < size:
            unsent.setdefault((rank - distance) % size, {})[step, "round", distance] = parts[
                : size - distance
            ]
            # Each worker begins with another receiver, so that they do not all send to the same one at once.
            for to in sorted(unsent, key=lambda to: (rank - to) % size):
                self._transport.post(to, Message(self._call, unsent.pop(to)))
            parts += self._receive((step, "round", distance))
        parts = parts[size - rank :] + parts[: size - rank]
        if any(part.collective != collective for part in parts):
            raise AssertionError(f"{OUT_OF_STEP}: {', '.join(part.collective for part in parts)}")
        senders = [sender for sender, part in enumerate(parts) if part.receivers >> rank & 1]
        arrived = {sender: self._receive_data(sender) for sender in senders}
        while not self._inbox.empty():
            self._keep(self._inbox.get())
        if self.steps >= self._last_step:
            raise Cancelled
        self.steps += 1
        return parts, arrived

    def await_answer(self) -> Packed:
        """A step of its own, so that a worker whose answer is late is not taken to be ahead."""
        answer = self._receive(ANSWER)
        self.steps += 1
        return answer

    def _receive_data(self, sender: int) -> list[Any]:
        count, last = self._receive((self.steps, "data", sender))
        return [*(self._receive((self.steps, "earlier", sender, place)) for place in range(count)), last]

    def _receive(self, label: Hashable) -> Any:
        while label not in self._arrived:
            if self.steps >= self._last_step:
                raise Cancelled
            try:
                self._keep(self._inbox.get(timeout=_CONFIRM_SECONDS))
            except Empty:
                self._transport.confirm()
        return self._arrived.pop(label)

    def _keep(self, message: Message | GiveUp) -> None:
        if isinstance(message, GiveUp):
            self._last_step = min(self._last_step, message.step)
        else:
            self._arrived.update(message.contents)
