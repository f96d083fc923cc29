"""What a task that was written for Hadoop expects: a folder with its files, variables, and counters."""

import io
import os
import re
import subprocess
import tarfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Generator, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

from xxhash import xxh3_128_hexdigest

from shoal.errors import InputError, ProgramError
from shoal.formats.fs.files import file_if_there
from shoal.mapreduce.property_names import NEW_NAMES
from shoal.mapreduce.report import current_report
from shoal.mapreduce.splits import Split
from shoal.runtime.memory.scratch import scratch_folder
from shoal.runtime.programs import SPAWN_LOCK, through_program

# The same in every run, so that a run that goes on from a checkpoint agrees with the one before.
_JOB = "local_0001"
_SIDE_FILES = ".shoal-task-output"
_COUNT = re.compile(rb"\s*([^,]*),([^,]*),([-+]?\d+)\s*")
# Removes a folder when its input ends, as it does when we are killed. Ray kills only direct children.
_SWEEPER = '(read -r _; rm -rf -- "$0" || { chmod -R u+rwx "$0"; rm -rf -- "$0"; }); :'


class Shipped(NamedTuple):
    """A file for each task's folder. Hand a list of them to `stages.tasks.put`."""

    name: str
    contents: bytes
    #: It is a zip or tar file, and becomes a folder.
    is_archive: bool


def shipped(spec: str, *, is_archive: bool = False) -> Shipped:
    """`spec` is PATH or PATH#NAME, of a file or a folder."""
    path, _, name = spec.partition("#")
    name = name or os.path.basename(os.path.abspath(path))
    if "/" in name or name in ("", ".", ".."):
        raise InputError(f"cannot ship {spec}: {name!r} is not a plain file name")
    if os.path.isdir(path):
        return Shipped(name, _packed(path), True)
    if not (file := file_if_there(path)):
        raise InputError(f"cannot ship {path}: there is no such file")
    with file.reporting_damage(), file.open_raw() as raw:
        return Shipped(name, raw.read(), is_archive)


def _packed(folder: str) -> bytes:
    packed = io.BytesIO()
    try:
        with tarfile.open(fileobj=packed, mode="w", dereference=True) as archive:
            archive.add(folder, ".")
    except OSError as error:
        raise InputError(f"cannot ship {error.filename or folder}: {error.strerror}") from None
    return packed.getvalue()


def digests(files: Iterable[Shipped]) -> tuple[tuple[str, str, bool], ...]:
    """What a step holds so that a checkpoint's key follows the files."""
    return tuple((file.name, xxh3_128_hexdigest(file.contents), file.is_archive) for file in files)


@contextmanager
def task_folder(files: Iterable[Shipped]) -> Iterator[Path]:
    """A new folder with the files, all executable. It goes when the block ends or this process dies."""
    with scratch_folder() as scratch:
        folder = Path(mkdtemp(prefix="shoal-task-", dir=scratch)).absolute()
    sweeper = ["/bin/sh", "-c", _SWEEPER, str(folder)]
    quiet = subprocess.DEVNULL
    with SPAWN_LOCK:
        process = subprocess.Popen(
            sweeper, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
        )
    with process:
        for file in files:
            if file.is_archive:
                with SPAWN_LOCK:
                    _unpack(file, folder / file.name)
            else:
                with SPAWN_LOCK, scratch_folder():
                    (folder / file.name).write_bytes(file.contents)
                    (folder / file.name).chmod(0o755)
        (side_files := folder / _SIDE_FILES).mkdir()
        yield folder
        if written := next(side_files.glob("*"), None):
            raise ProgramError(
                f"a task wrote {written.name} in mapreduce_task_output_dir, which is not supported: "
                "only its standard output is kept"
            )


def _unpack(file: Shipped, folder: Path) -> None:
    folder.mkdir()
    try:
        if file.contents.startswith((b"PK\3\4", b"PK\5\6")):
            with zipfile.ZipFile(io.BytesIO(file.contents)) as zipped:
                for name in zipped.namelist():
                    if ".." in name.split("/"):
                        raise zipfile.BadZipFile(f"{name!r} would be outside its folder")
                    os.chmod(zipped.extract(name, folder), 0o755)
        else:
            with tarfile.open(fileobj=io.BytesIO(file.contents)) as archive:
                archive.extractall(folder, filter=_kept_inside)
    except (tarfile.ReadError, EOFError, zlib.error):
        raise InputError(f"cannot unpack {file.name}: it is not a whole zip, jar or tar file") from None
    except (tarfile.TarError, zipfile.BadZipFile, OSError, KeyError, RuntimeError) as error:
        raise InputError(f"cannot unpack {file.name}: {error}") from None


def _kept_inside(member: tarfile.TarInfo, folder: str) -> tarfile.TarInfo | None:
    """A link may point outside, as a packed virtual environment's do, but nothing is written through it."""
    return (tarfile.tar_filter if member.issym() else tarfile.data_filter)(member, folder)


def task_properties(
    properties: Mapping[str, str], number: int, folder: Path, *, is_map: bool, split: Split | None = None
) -> dict[str, str]:
    """The job's properties and the task's, under old and new names."""
    task = f"{_JOB}_{'m' if is_map else 'r'}_{number:06}"
    known = {NEW_NAMES.get(name, name): value for name, value in properties.items()} | {
        "mapreduce.job.id": f"job_{_JOB}",
        "mapreduce.task.id": f"task_{task}",
        "mapreduce.task.attempt.id": f"attempt_{task}_0",
        "mapreduce.task.ismap": str(is_map).lower(),
        "mapreduce.task.output.dir": str(folder / _SIDE_FILES),
        "mapreduce.task.partition": str(number),
    }
    if split:
        known["mapreduce.map.input.file"] = split.path
        known["mapreduce.map.input.start"] = str(split.span.start)
        known["mapreduce.map.input.length"] = str(len(split.span))
    return known | {old: known[new] for old, new in NEW_NAMES.items() if new in known}


def as_variables(properties: Mapping[str, str]) -> dict[str, str]:
    return {re.sub("[^0-9A-Za-z]", "_", name): value for name, value in properties.items()}


def through_command(
    command: Sequence[str],
    blocks: Iterable[bytes | memoryview],
    folder: Path,
    variables: Mapping[str, str],
    *,
    success: Sequence[int] | None = (0,),
    reporter: bytes = b"reporter:",
) -> Generator[bytes, None, None]:
    """`through_program` in a task, with its counters. A program in `folder` goes before one on the PATH."""
    if "/" not in command[0] and (folder / command[0]).is_file():
        command = [f"./{command[0]}", *command[1:]]
    if _is_bare_script(folder / command[0]):
        command = ["/bin/sh", *command]
    read_stderr = partial(count_reported, reporter=reporter)
    variables = {"PWD": str(folder), **variables}
    return through_program(
        command, blocks, success=success, folder=folder, variables=variables, read_stderr=read_stderr
    )


def _is_bare_script(program: Path) -> bool:
    """Java gives a text file with no `#!` line to the shell."""
    with suppress(OSError), program.open("rb") as file:
        start = file.read(80)
        return os.access(program, os.X_OK) and not start.startswith(b"#!") and b"\0" not in start
    return False


def count_reported(lines: Iterable[bytes], reporter: bytes = b"reporter:") -> None:
    """Add each `reporter:counter:group,name,amount` to this task's counter `(group, name)`."""
    prefix, counters = reporter + b"counter:", current_report().counters
    for line, times in Counter(line for line in lines if line.startswith(prefix)).items():
        if found := _COUNT.fullmatch(line, len(prefix)):
            group, name, amount = (part.decode(errors="replace") for part in found.groups())
            counters[group, name] += times * int(amount)


def counters_text(counters: Mapping[Hashable, int]) -> str:
    """Those named `(group, name)`, laid out as Hadoop does, but with spaces. Empty if there are none."""
    named = sorted((key, amount) for key, amount in counters.items() if isinstance(key, tuple))
    lines, last = [f"Counters: {len(named)}"], None
    for (group, name), amount in named:
        if group != last:
            lines.append(f"  {group}")
        lines.append(f"    {name}={amount}")
        last = group
    return "\n".join(lines) if named else ""
