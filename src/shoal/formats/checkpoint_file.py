"""The file that holds any checkpoint: of a superstep, of a table's stage, or of a cached call.

It has a line with the format's version; a line of JSON with the sizes of a pickle and of the arrays that are
kept outside it; those parts, each from a multiple of 64 bytes; and a seal, which is an XXH3-128 of its name,
its folder's name and all that. Arrays are written and read a piece at a time. Loading a pickle runs code, so
the file is private, and is refused if another user could have written it.
"""

import io
import json
import os
import pickle
import re
from itertools import accumulate, chain
from typing import Any

import numpy as np
import xxhash

from shoal.formats.arrow.arrays import read_only
from shoal.formats.fs.place import Place
from shoal.formats.fs.refusals import writing
from shoal.jit.kept_values import UnusableError, dumps, loads, why_unusable
from shoal.runtime.memory.pieces import byte_pieces
from shoal.runtime.private import UntrustedError
from shoal.runtime.sizes import size_text

_VERSION = b"shoal checkpoint 4\n"
#: Earlier versions had a format for each kind of checkpoint.
_ANY_VERSION = re.compile(rb"shoal (\w+ )?checkpoint \d+\n")
_ALIGNMENT = 64
_SEAL_BYTES = 16


class MissingError(UnusableError):
    pass


def write_checkpoint(folder: Place, name: str, state: object) -> None:
    buffers: list[pickle.PickleBuffer] = []
    parts = [memoryview(dumps(state, buffers)), *(buffer.raw() for buffer in buffers)]
    header = _VERSION + json.dumps([part.nbytes for part in parts]).encode() + b"\n"
    seal, size = _new_seal(folder, name), size_text(sum(part.nbytes for part in parts))
    with writing(f"a checkpoint of {size} to {folder / name}"), (folder / name).writing_private() as file:
        for part in (memoryview(header), *parts):
            for piece in chain(byte_pieces(part), [memoryview(bytes(-part.nbytes % _ALIGNMENT))]):
                seal.update(piece)
                file.write(piece)
        file.write(seal.digest())


def read_checkpoint(folder: Place, name: str, context: object, *, in_memory: bool = False) -> Any:
    """The state, with the classes that can be reached from `context`. Its arrays are read-only.

    They are mapped from the file or from a copy in scratch, unless the file is read `in_memory`.
    Raises UnusableError if the fault is the file's, and a ShoalError if it is the network's or scratch's.
    """
    file = folder / name
    try:
        stored = (
            np.frombuffer(file.read_private(), np.uint8)
            if in_memory
            else read_only(file.mapped(private=True))
        )
    except FileNotFoundError:
        raise MissingError("is missing") from None
    except (OSError, UntrustedError) as error:
        raise UnusableError(why_unusable(error)) from error
    version = io.BytesIO(stored[:100].tobytes()).readline()
    if version != _VERSION and _ANY_VERSION.fullmatch(version):
        raise UnusableError("is from another version of Shoal")
    seal, sealed = _new_seal(folder, name), stored[:-_SEAL_BYTES]
    for piece in [sealed.data] if in_memory else byte_pieces(sealed):
        seal.update(piece)
    if seal.digest() != stored[-_SEAL_BYTES:].tobytes():
        raise UnusableError("is damaged")
    try:
        data, *buffers = _parts(stored)
        return loads(data.tobytes(), context, buffers)
    except Exception as error:
        raise UnusableError(why_unusable(error)) from error


def _parts(stored: np.ndarray) -> list[np.ndarray]:
    header = re.match(rb".*\n(.*)\n", stored.data)
    assert header
    sizes = json.loads(header[1])
    starts = accumulate(size + -size % _ALIGNMENT for size in [header.end(), *sizes])
    return [stored[start : start + size] for start, size in zip(starts, sizes, strict=False)]


def _new_seal(folder: Place, name: str) -> "xxhash.xxh3_128":
    return xxhash.xxh3_128(os.fsencode(f"{folder.name}/{name}"))
