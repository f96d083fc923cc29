"""What the tasks of a streaming job do."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from shoal.mapreduce.blocks import GroupBlock, PairBlock
from shoal.mapreduce.commands import Shipped, as_variables, task_folder, task_properties, through_command
from shoal.mapreduce.compat.lines import KeySplitter, lines_of_groups
from shoal.mapreduce.compat.streaming.key_fields import KeyFields, in_order
from shoal.mapreduce.compat.streaming.substitution import substituted
from shoal.mapreduce.splits import Split


class _Task(NamedTuple):
    number: int
    files: Sequence[Shipped]
    #: A reducer has none.
    split: Split | None = None


# A combiner is handed only its groups. It runs in its mapper's task.
_mapping: ContextVar[_Task] = ContextVar("mapping")


@dataclass(frozen=True)
class StreamingProgram:
    words: tuple[str, ...]
    properties: Mapping[str, str]
    variables: Mapping[str, str]
    success: tuple[int, ...] | None
    reporter: bytes
    #: Of the files that it runs and is shipped, for a checkpoint's key.
    versions: object

    def run(self, blocks: Iterator[bytes], task: _Task) -> Generator[bytes, None, None]:
        with task_folder(task.files) as folder:
            known = task_properties(
                self.properties, task.number, folder, is_map=bool(task.split), split=task.split
            )
            given = as_variables(known) | dict(self.variables)
            # Only now do the task's own properties have values.
            variables = {name: substituted(value, known) for name, value in given.items()}
            yield from through_command(
                self.words, blocks, folder, variables, success=self.success, reporter=self.reporter
            )


@dataclass(frozen=True)
class StreamingMapper:
    """Without a program, it passes its lines on."""

    program: StreamingProgram | None
    input_cut: KeySplitter
    input_joiner: bytes

    def __call__(self, splits: Iterator[Split], number: int, files: Sequence[Shipped]) -> Iterator[bytes]:
        for split in splits:
            # The program runs in another folder, where a relative path would mean nothing.
            _mapping.set(task := _Task(number, files, split._replace(path=split.text.file.path)))
            if self.program:
                yield from self.program.run(self.input_cut.rejoined(split.blocks(), self.input_joiner), task)
            else:
                yield from split.blocks()


@dataclass(frozen=True)
class Paired:
    cut: KeySplitter
    comparator: KeyFields | None

    def __call__(self, blocks: Generator[bytes, None, None], number: int = 0) -> Iterator[PairBlock]:
        with closing(blocks):
            yield from in_order(self.cut.pairs(blocks), self.comparator)


@dataclass(frozen=True)
class StreamingCombiner:
    program: StreamingProgram
    input_joiner: bytes
    paired: Paired

    def __call__(self, groups: Iterator[GroupBlock]) -> Iterator[PairBlock]:
        return self.paired(self.program.run(lines_of_groups(groups, self.input_joiner), _mapping.get()))


@dataclass(frozen=True)
class StreamingReducer:
    """Without a program, it passes its lines on."""

    program: StreamingProgram | None
    input_joiner: bytes

    def __call__(
        self, groups: Iterator[GroupBlock], number: int, files: Sequence[Shipped]
    ) -> Iterator[bytes]:
        blocks = lines_of_groups(groups, self.input_joiner)
        if not self.program:
            yield from blocks
        # Hadoop drops what a reducer with no input writes, and many write a last group that they never saw.
        elif first := next(blocks, None):
            yield from self.program.run(chain([first], blocks), _Task(number, files))


@dataclass(frozen=True)
class Rejoined:
    cut: KeySplitter
    joiner: bytes

    def __call__(self, blocks: Iterator[bytes], number: int) -> Iterator[bytes]:
        return self.cut.rejoined(blocks, self.joiner)
