"""Operations whose operands are those of another, rearranged: picked from tuples, gathered, or constant."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from shoal.jit.python.joining import constant_type, demanded
from shoal.jit.python.rules import Code, Operation, Value, wrapped
from shoal.jit.python.value_types import parts_of, with_parts

#: The outer operands' types or values, by position and by keyword.
Given = dict[Any, Any]


class Picked(NamedTuple):
    """An operand or, along `path`, a part of one."""

    key: int | str
    path: tuple[int, ...] = ()

    def part(self, position: int) -> "Picked":
        return Picked(self.key, (*self.path, position))

    def parts(self, given: Given) -> list["Picked"]:
        return [self.part(position) for position in range(len(parts_of(self.type(given))))]

    def type(self, given: Given) -> Any:
        found = given[self.key]
        for position in self.path:
            found = parts_of(found)[position]
        return found

    def value(self, code: Code, types: Given, given: Given) -> Value:
        found = given[self.key]
        for position in self.path:
            found = code.items(found)[position]
        return found

    def grow(self, given: Given, needed: Any) -> None:
        given[self.key] = _grown(given[self.key], self.path, needed)


def _grown(own: Any, path: tuple[int, ...], needed: Any) -> Any:
    if not path:
        return demanded(own, needed)
    parts = list(parts_of(own))
    parts[path[0]] = _grown(parts[path[0]], path[1:], needed)
    return own if parts == list(parts_of(own)) else with_parts(own, parts)


class Fixed(NamedTuple):
    constant: Any

    def type(self, given: Given) -> Any:
        return constant_type(self.constant)

    def value(self, code: Code, types: Given, given: Given) -> Value:
        return code.constant(self.constant)

    def grow(self, given: Given, needed: Any) -> None:
        pass


class Gathered(NamedTuple):
    """A tuple or `Group`, whose type `make` gives for a list of the parts' types."""

    make: Callable[[list[Any]], Any]
    sources: Sequence[Any]

    def type(self, given: Given) -> Any:
        return self.make([source.type(given) for source in self.sources])

    def value(self, code: Code, types: Given, given: Given) -> Value:
        return code.tuple(self.type(types), [source.value(code, types, given) for source in self.sources])

    def grow(self, given: Given, needed: Any) -> None:
        for source, part in zip(self.sources, parts_of(demanded(self.type(given), needed)), strict=True):
            source.grow(given, part)


def by_key(operands: Sequence[Any], keywords: Mapping[str, Any]) -> Given:
    return {**dict(enumerate(operands)), **keywords}


def as_given(given: Given, first: int = 0) -> tuple[list[Any], dict[str, Any]]:
    """The sources that pass on the keywords, and the operands from `first` on."""
    positional = [Picked(key) for key in given if isinstance(key, int) and key >= first]
    return positional, {key: Picked(key) for key in given if isinstance(key, str)}


def routed(
    find: Callable[..., Operation],
    given: Given,
    sources: Sequence[Any],
    named: Mapping[str, Any] | None = None,
) -> Operation:
    """The operation that `find` gives for the types of these sources."""
    named = named or {}
    inner = find(*(it.type(given) for it in sources), **{key: it.type(given) for key, it in named.items()})
    routes = by_key(sources, named)

    def emit(inner: Operation, code: Code, /, *values: Value, **keywords: Value) -> Any:
        outer = by_key(values, keywords)
        found = {key: source.value(code, given, outer) for key, source in routes.items()}
        return inner.emit(code, *(found.pop(at) for at in range(len(sources))), **found)

    def needs(inner_needs: Mapping[Any, Any]) -> Given:
        grown = dict(given)
        for key, needed in inner_needs.items():
            routes[key].grow(grown, needed)
        return grown

    return wrapped(inner, emit, needs)
