"""How kernels reach the values in slots. `lowering.slots` has the native version of each function."""

from functools import lru_cache
from itertools import accumulate
from typing import Any

from shoal.jit.kinds import Kind

SHAPE_ADVICE = "the arrays of a value or message must have one shape throughout a run"
#: The address of the leaf's heap, and of its value that is kept unpacked, if there is one.
HEAP, LIVE = 1, 2


@lru_cache(maxsize=256)
def word_positions(kind: Kind) -> tuple[int, ...]:
    return tuple(
        accumulate((1 + (LIVE if leaf.schema else leaf.dimensions) for leaf in kind.leaves), initial=1)
    )


def merged(slots: Any, left: Any, right: Any) -> Any:
    """The sum, min or max of two values read from slots, as the family says. It may overwrite `left`."""
    return slots.family.kind.merged(slots.family.merge, left, right)


def copied(slots: Any, position: int) -> Any:
    """The value in a slot as programs see it: unpacked, and with arrays that no later store will change."""
    return slots.copy_of(position)


def retained(slots: Any, position: int) -> Any:
    """`slots[position]`, still packed, with arrays that no later store will change."""
    return slots.copy_of(position)


def unpacked(value: Any) -> Any:
    """What was read from slots, as programs see it. In a kernel, `slots[position]` leaves values packed."""
    return value


def prefetch_packed(value: Any) -> None:
    """Start loading the blobs of a value that was read from slots."""


def staged(slots: Any, position: int, value: Any, copies_packed: bool, copies_arrays: bool) -> Any:
    """The value as it would be read back from a slot, which it may overwrite. Nothing is packed for this.

    Unless it is told to copy them, packed parts may still be the value's own, and arrays may be the slot's.
    """
    slots[position] = value
    return slots[position]


def unset(slots: Any, position: int) -> Any:
    """Something of the type that `staged` gives, which must not be used."""


def prepacked(slots: Any, position: int, value: Any) -> Any:
    """The value, in a form that is quick to store again and again. It may overwrite the slot."""
    return value


def rewrite(slots: Any, position: int, value: Any) -> None:
    """Store a value that may well be the one that the slot has."""
    slots[position] = value


def live(slots: Any, position: int) -> Any:
    """The value in the one slot of these that is used so. It is unpacked once, and then stays unpacked."""
    return slots[position]


def set_live(slots: Any, position: int, value: Any) -> None:
    """Change what `live` gives. Python sees it only after `pack_live`."""
    slots[position] = value
