"""The files of precompiled code, one to a CPU level. They serve only the very sources that gave them."""

import marshal
import os
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeAlias

import xxhash

_PACKAGE = Path(__file__).parents[2]
FOLDER = _PACKAGE / "machine_code"
_CHECKSUM_BYTES = 16

_V2 = "cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3"
_V3 = *_V2, "avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"
#: LLVM's names for this architecture's levels, fastest first, with the features that each needs.
LEVELS: dict[str, tuple[str, ...]] = (
    {"x86-64-v3": _V3, "x86-64": ()} if os.uname().machine == "x86_64" else {"generic": ()}
)


class StoredEntry(NamedTuple):
    """A kernel for one set of types, behind a Python function that checks its arguments (see `wrapper`)."""

    symbol: str
    object_code: bytes
    #: The functions and variables that it needs of this process.
    imports: tuple[str, ...]
    #: A pickle of the classes and names that it compares its arguments with.
    constants: bytes
    #: What compiling noted about the program among its arguments.
    notes: tuple[str, ...]


#: By kernel name (see `naming`).
Entries: TypeAlias = dict[str, list[StoredEntry]]


def read_level(level: str) -> Entries:
    """Nothing, if the file is missing or damaged, or was made from other sources or for another system."""
    try:
        stored = (FOLDER / level).read_bytes()
    except OSError:
        return {}
    payload = memoryview(stored)[_CHECKSUM_BYTES:]
    if stored[:_CHECKSUM_BYTES] != _checksum(level, payload):
        return {}
    return {name: [StoredEntry(*it) for it in entries] for name, entries in marshal.loads(payload).items()}


def write_level(level: str, entries: Entries) -> None:
    # Later versions of marshal's format are unknown to Python 3.11.
    payload = marshal.dumps({name: [*map(tuple, its)] for name, its in entries.items()}, 4)
    FOLDER.mkdir(exist_ok=True)
    draft = FOLDER / f"{level}.{os.getpid()}"
    draft.write_bytes(_checksum(level, payload) + payload)
    draft.replace(FOLDER / level)


def _checksum(level: str, payload: bytes | memoryview) -> bytes:
    # The size of an object tells the builds of Python in which arrays are laid out otherwise.
    system = sys.platform, os.uname().machine, object.__basicsize__, level
    return xxhash.xxh3_128_digest(
        f"{system} {sources_digest()} {xxhash.xxh3_128_hexdigest(payload)}".encode()
    )


@cache
def sources_digest() -> str:
    """Of the whole package, since a kernel may hold a constant from any module."""
    digest = xxhash.xxh3_128()
    for folder, folders, files in os.walk(_PACKAGE):
        folders[:] = sorted(it for it in folders if it.isidentifier() and it != "__pycache__")
        for name in sorted(files):
            if name.endswith(".py") and name[:-3].isidentifier():
                with open(f"{folder}/{name}", "rb", buffering=0) as file:
                    digest.update(name.encode() + xxhash.xxh3_128_digest(file.readall()))
    return digest.hexdigest()
