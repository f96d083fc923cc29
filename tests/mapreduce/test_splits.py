"""How input files are shared among map tasks."""

import pytest

import shoal
from shoal.dataflow.execution.stages import Stages
from shoal.formats.fs.files import find_files
from shoal.mapreduce.splits import split_files


@pytest.mark.parametrize("combined", [False, True])
@pytest.mark.parametrize("megabytes", [[3], [5], [11, 11, 11], [1, 30, 2]], ids=str)
def test_no_core_is_left_idle(tmp_path, megabytes, combined):
    for number, size in enumerate(megabytes):
        (tmp_path / f"{number}.txt").write_bytes((b"%d" % number * 99 + b"\n") * 10_000 * size)
    with shoal.Engine(workers=2), Stages() as stages:
        splits = split_files(stages, find_files(tmp_path), together=True, combined=combined)
        tasks = [
            b"".join(block for split in task.items() for block in split.blocks()) for task in splits.each
        ]
    assert b"".join(tasks) == b"".join(path.read_bytes() for path in sorted(tmp_path.iterdir()))
    assert len(tasks) % 2 == 0
    assert max(map(len, tasks)) < 1.15 * sum(map(len, tasks)) / len(tasks)
