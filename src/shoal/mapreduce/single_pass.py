"""A key's values as a reducer gets them. They stream past once, so a second pass is an error.

A plain iterator would give a second pass nothing, or only what the first left, and the job would end with a
wrong answer. Reading in stages is no second pass: after `next`, `islice` or a `break`, the next reader goes
on from there. An iterator cannot tell these readers from `sum` or `any`, so the caller's instruction decides.
"""

import dis
import sys
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import Any, Literal

Reader = Literal["for", "islice", "other"]

#: By the identity of the code, which is slow to hash, and an offset in it. Holding the code keeps it unique.
_readers: dict[tuple[int, int], tuple[Reader, CodeType]] = {}


class SinglePass:
    __slots__ = ("_is_taken", "_rest")

    def __init__(self, values: Iterable[Any]) -> None:
        self._rest = iter(values)
        self._is_taken = False

    def __next__(self) -> Any:
        return next(self._rest)

    def __iter__(self) -> Iterator[Any]:
        if self._is_taken:
            raise RuntimeError(
                "a key's values can be read only once; for a second pass, start with values = list(values)"
            )
        caller = sys._getframe(1)
        place = id(caller.f_code), caller.f_lasti
        if place not in _readers:
            _readers[place] = _reader_at(caller.f_code, caller.f_lasti), caller.f_code
        reader = _readers[place][0]
        self._is_taken = reader != "islice"
        return self._until_break() if reader == "for" else self._rest

    def _until_break(self) -> Iterator[Any]:
        try:
            for value in self._rest:  # noqa: UP028 (`yield from` would close the rest too)
                yield value
        except GeneratorExit:
            self._is_taken = False


def _reader_at(code: CodeType, offset: int) -> Reader:
    instructions = [
        instruction for instruction in dis.get_instructions(code) if instruction.opname != "EXTENDED_ARG"
    ]
    at = sum(instruction.offset <= offset for instruction in instructions) - 1
    if instructions[at + 1].opname == "FOR_ITER":
        return "for"
    # A call starts in the source where the name of its function does.
    starts = {_start(instruction) for instruction in instructions if instruction.argval == "islice"}
    return "islice" if _start(instructions[at]) in starts else "other"


def _start(instruction: dis.Instruction) -> object:
    return instruction.positions and (instruction.positions.lineno, instruction.positions.col_offset)
