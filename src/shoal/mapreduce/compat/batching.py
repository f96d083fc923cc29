"""From group blocks to the batches that Python code reads."""

from collections.abc import Iterable, Iterator

import numpy as np

from shoal.jit.kernel import inline, kernel
from shoal.jit.signatures import Int64s, UInt8s, UInt32s
from shoal.mapreduce.blocks import GroupBlock, copy_bytes, new_block, read_group, read_run, size_of
from shoal.mapreduce.compat.batches import GroupBatch
from shoal.mapreduce.compat.lines import LINE_FEED, RECORD, REPEATS_DONE, RUN, line_key
from shoal.runtime.memory import manager as memory

_TEXT_BYTES, _MOST_VALUES = 1 << 17, 1 << 14
_SPACE, _LIST_END, _DICT_END = b" ]}"


def batches_of(blocks: Iterable[GroupBlock]) -> Iterator[GroupBatch]:
    keys, values = new_block(_TEXT_BYTES), new_block(_TEXT_BYTES)
    counts, repeats = np.empty((2, _MOST_VALUES), np.uint32)
    for block in blocks:
        place = np.zeros(3, np.int64)
        while place[RECORD] < size_of(block):
            sizes = _fill_batch(block, place, keys, counts, values, repeats)
            if any(sizes):
                parts: tuple[np.ndarray, ...] = keys, counts, values, repeats
                yield GroupBatch(*(part[:size].tobytes() for part, size in zip(parts, sizes, strict=True)))
                memory.evict()  # the block may be mapped from a file
            else:
                keys, values = new_block(2 * len(keys)), new_block(2 * len(values))


@inline
def _may_be_container(groups: GroupBlock, end: int) -> bool:
    """Read as JSON, a value that ends here may be a list or a dict, which its repeats must not share."""
    last = groups[end - 1]
    return bool(last in (_LIST_END, _DICT_END) or last <= _SPACE)


@inline
def _append_line(text: UInt8s, at: int, source: UInt8s, start: int, size: int) -> int:
    copy_bytes(text, at, source, start, size)
    text[at + size] = LINE_FEED
    return at + size + 1


@kernel
def _fill_batch(
    groups: GroupBlock, place: Int64s, keys: UInt8s, counts: UInt32s, values: UInt8s, repeats: UInt32s
) -> tuple[int, int, int, int]:
    """Returns how much of each of the four arrays it has filled."""
    at, run, done = place[RECORD], place[RUN], place[REPEATS_DONE]
    keys_size = group_count = values_size = run_count = total = 0
    while at < size_of(groups):
        key, key_size, first_run, end = read_group(groups, at)
        key, key_size = line_key(groups, at, key, key_size)
        if keys_size + key_size >= size_of(keys):
            break
        run, before = max(run, first_run), total
        while run < end and total < len(repeats):
            times, value, value_size = read_run(groups, run)
            if values_size + value_size >= size_of(values):
                break
            taken = 1 if _may_be_container(groups, value + value_size) else times - done
            repeats[run_count] = taken = min(taken, len(repeats) - total)
            values_size = _append_line(values, values_size, groups, value, value_size)
            run_count, total, done = run_count + 1, total + taken, done + taken
            if done == times:
                run, done = value + value_size, 0
        if total > before:
            counts[group_count] = total - before
            keys_size, group_count = _append_line(keys, keys_size, groups, key, key_size), group_count + 1
        if run < end:
            break
        at = end
    place[RECORD], place[RUN], place[REPEATS_DONE] = at, run, done
    return keys_size, group_count, values_size, run_count
