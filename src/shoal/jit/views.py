"""Small Python classes that compile away: a view is a by-value struct whose methods are all inlined.

The class is written once, in plain Python, and serves the compiled and the interpreted path.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, TypeVar

from shoal.jit.frames import member

Item = TypeVar("Item")


def takes_name(names_in: Callable[[Any], list[str]]) -> Callable[[Item], Item]:
    """Marks a method that needs one of these names as a constant. Other text is matched with each."""

    def mark(method: Any) -> Any:
        method.names_in = names_in
        return method

    return mark


class View:
    """The fields are the `__slots__`, a base class's first, and `__init__` takes them in that order."""

    __slots__ = ()
    _field_names: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls._field_names += tuple(vars(cls)["__slots__"])


class Row(View):
    """One row of a frame of columns, read as attributes."""

    __slots__ = ("_columns", "_position")

    def __init__(self, columns: Any, position: int) -> None:
        self._columns, self._position = columns, position

    def __getattr__(self, name: str) -> Any:
        return member(self._columns, name)[self._position]


class SequenceView(View, Sequence[Item]):
    """A read-only sequence. A subclass has the field `_length` and the method `_at`."""

    __slots__ = ()
    _length: int

    def _at(self, position: int) -> Item:
        raise NotImplementedError

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Item]:
        return map(self._at, range(self._length))

    def __getitem__(self, position: Any) -> Any:
        return self._slice(position) if isinstance(position, slice) else self._item(position)

    def __eq__(self, other: object) -> bool:
        return list(self) == other

    def __add__(self, other: Any) -> list[Any]:
        return list(self) + other

    def __radd__(self, other: Any) -> list[Any]:
        return other + list(self)

    def copy(self) -> list[Item]:
        return list(self)

    def _slice(self, part: slice) -> list[Item]:
        start, stop, step = part.indices(self._length)
        return [self._at(position) for position in range(start, stop, step)]

    def _item(self, position: int) -> Item:
        if not -self._length <= position < self._length:
            raise IndexError("index out of range")
        return self._at(position + self._length if position < 0 else position)

    def __repr__(self) -> str:
        return repr(list(self))


class Items(SequenceView[Item]):
    """A run of slots."""

    __slots__ = ("_length", "_slots", "_start")

    def __init__(self, length: int, slots: Any, start: int) -> None:
        self._length, self._slots, self._start = length, slots, start

    def _at(self, position: int) -> Item:
        return self._slots[self._start + position]
