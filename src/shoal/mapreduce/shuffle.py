"""How pairs get from mappers to reducers, and how much memory that takes."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from xxhash import xxh3_64_intdigest

from shoal.mapreduce.keys import sort_keys
from shoal.runtime.blame import user_code

Pair = tuple[Any, Any]
#: Pairs, a batch at a time. An exception that is raised while a batch is read is thrown into the
#: generator, which can then say what it was working on. So no Python code need run between pairs.
PairBatches = Generator[Iterable[Pair], None, None]
#: Each key with an iterator of its values, which is good until the next key is asked for.
Groups = Iterator[tuple[Any, Iterator[Any]]]
Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Shuffle:
    #: By default it follows the size of the input and the number of CPUs.
    partitions: int | None = None
    #: Bytes for each key. Keys are sorted by them, and are one key if they are equal.
    order: Callable[[Sequence[Any]], list[bytes]] = sort_keys
    #: From a key and the number of partitions to one of them. By default, a hash of the key's bytes.
    partitioner: Callable[[Any, int], int] | None = None
    #: Gets all that a mapper holds, in order, each time that it is full and at the end.
    combiner: Callable[[Groups], PairBatches] | None = None
    #: As `sorted` would order them, with this as its `key` if it is a function. Otherwise in input order.
    sort_values: bool | Callable[[Any], Any] = False
    #: The mapper and the combiner give each key with a list of values, which nothing else holds or changes.
    gives_lists: bool = False

    def partitions_of(self, keys: Sequence[Any], ordered_by: Sequence[bytes]) -> list[int]:
        count = self.partitions or 1
        if self.partitioner:
            return [self.partitioner(key, count) for key in keys]
        return [code % count for code in map(xxh3_64_intdigest, ordered_by)]

    @property
    def value_key(self) -> Callable[[Any], Any] | None:
        return self.sort_values if callable(self.sort_values) else None

    def arranged(self, values: list[Any]) -> list[Any]:
        if self.sort_values and len(values) > 1:
            try:
                values.sort(key=self.value_key)
            except Exception:
                with user_code("sorting a key's values"):
                    raise
        return values


class ShuffleLimits(NamedTuple):
    """The driver sets them, so that a task that is run again cuts its output at the same places."""

    held_bytes: int
    block_bytes: int
    fan_in: int
    #: So many keys are quickest in a dict.
    few_keys: int
    #: In the place of `held_bytes`, for more keys that are all strings.
    logged_bytes: int

    @classmethod
    def within(cls, memory: int) -> "ShuffleLimits":
        # A larger dict would cost more in cache misses and new pages than it saves in merging.
        held, block = min(memory // 3, 128 << 20), min(max(memory // 1024, 1 << 10), 1 << 20)
        few_keys, logged = min(held >> 12, 1 << 13), min(memory // 3, 512 << 20)
        return cls(held, block, max(2, memory // 4 // block), few_keys, logged)


def consume(batches: PairBatches, take: Callable[[Iterator[Pair]], Iterator[Outcome]]) -> Iterator[Outcome]:
    """What `take` yields for each batch."""
    with closing(batches):
        for batch in batches:
            try:
                yield from take(iter(batch))
            except (Exception, SystemExit) as error:
                batches.throw(error)
                raise
