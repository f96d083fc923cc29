"""Input files, cut at the ends of lines into splits for the mappers."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from shoal.dataflow.execution.stages import Stages
from shoal.errors import InputError
from shoal.formats.fs.input_file import InputFile
from shoal.formats.source import even_runs
from shoal.formats.text.decoding import MAX_LINE_BYTES, Text
from shoal.formats.text.line_cuts import ANY_LINE_END, LINE_FEED, line_cuts
from shoal.mapreduce.job import LazyPartition, LazyPartitions

MAX_SPLITS = 100_000
BLOCK_BYTES = 1 << 18
_LEAST_BYTES, _MOST_BYTES, _MOST_COMBINED_BYTES = 1 << 20, 64 << 20, 256 << 20
#: Each cut costs a read, which is slow in S3, and the ends of many waves matter little.
_FINER, _MOST_EVENED = 8, 8


class Split(NamedTuple):
    #: As the user named it.
    path: str
    #: Its bytes in the file as that is stored. A compressed file is one split.
    span: range
    text: Text

    def blocks(self) -> Iterator[bytes]:
        """Its bytes, unpacked, in blocks of whole lines. Only \\n ends a line, and the last line gets one."""
        held: list[bytes] = []
        for block in self.text.stored_blocks(BLOCK_BYTES):
            if cut := block.rfind(b"\n") + 1:
                yield b"".join([*held, block[:cut]])
                held = []
            elif len(held) * BLOCK_BYTES > MAX_LINE_BYTES:
                raise InputError(
                    f"{self.path} has a line longer than the limit of {MAX_LINE_BYTES >> 20} MiB"
                )
            held.append(block[cut:])
        if rest := b"".join(held):
            yield rest + b"\n"


def split_files(
    stages: Stages,
    files: Sequence[InputFile],
    size: int | None = None,
    *,
    together: bool = False,
    combined: bool = False,
    as_text: Callable[[InputFile], Text] | None = None,
) -> LazyPartitions[Split]:
    """A task for each split of about `size` bytes, and at least one for each file, and one if there is none.

    together: small files share a task.
    combined: a task's output follows its distinct keys and not its size, so there should be few.
    as_text: how to read a file, in which \\r then ends a line too.
    """
    total = sum(file.size for file in files)
    slots, is_known = stages.tasks.slots, all(file.is_shared for file in files)
    most = _MOST_COMBINED_BYTES if combined and is_known else _MOST_BYTES  # other splits are sent whole
    # Whole waves of tasks, so that no CPU is idle in the last.
    waves = max(-(-total // (slots * most)), 1 if combined else 2)
    count = max(1, min(slots * waves, -(-total // _LEAST_BYTES)))
    count -= count % slots if count > slots else 0
    # A few files of any sizes make even tasks only if they are cut finer than that.
    is_uneven = together and not size and 1 < len(files) < _FINER * count and count <= _MOST_EVENED
    size = size or max(-(-total // count), 1)
    step = max(size // _FINER, min(size, _LEAST_BYTES)) if is_uneven else size
    if total > MAX_SPLITS * size:
        raise InputError(
            f"splits of {size:,} bytes would make more than {MAX_SPLITS:,} tasks "
            f"of the {total:,} bytes of input; choose larger splits"
        )
    splits: list[Split] = []
    for file in files:
        text = (as_text or Text)(file)
        cuts = line_cuts(text, -(-file.size // step), ANY_LINE_END if as_text else LINE_FEED)
        for start, stop in pairwise([0, *cuts, file.size]):
            span = range(start, stop)
            piece = text.piece(start, stop) if file.is_shared else (as_text or Text)(file.portion(span))
            splits.append(Split(file.label, span, piece))
    runs = [[split] for split in splits] or [[]]
    if together and len(files) > 1:
        runs = even_runs(splits, [len(split.span) for split in splits], -(-total // size))
    # Bytes that only this process has are handed out as each task starts.
    tasks: list[Any] = [
        run if all(s.text.file.is_shared for s in run) else stages.tasks.put(run) for run in runs
    ]
    identities = tuple(tuple((split.path, split.text.identity()) for split in run) for run in runs)
    return LazyPartitions(
        [LazyPartition(iter, (task,)) for task in tasks], total, identities if is_known else None
    )
