"""The file that holds one checkpoint of a run. Its arrays are written and read a piece at a time.

It has a line with the format's version; a line of JSON with the sizes of a pickle and of the arrays that are
kept outside it; those parts, each from a multiple of 64 bytes; and an XXH3-128 of its name and all that.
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

_VERSION = b"shoal superstep checkpoint 1\n"
_ALIGNMENT = 64
_SEAL_BYTES = 16


def write_snapshot(folder: Place, name: str, state: object) -> None:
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


def read_snapshot(folder: Place, name: str, context: object) -> Any:
    """Its arrays are mapped from the file, or from a copy in scratch, and read-only.

    Raises UnusableError if the fault is the file's, and a ShoalError if it is the network's or scratch's.
    """
    try:
        stored = read_only((folder / name).mapped(private=True))
    except FileNotFoundError:
        raise UnusableError("is missing") from None
    except (OSError, UntrustedError) as error:
        raise UnusableError(why_unusable(error)) from error
    version = io.BytesIO(stored[:100].tobytes()).readline()
    if version != _VERSION and re.fullmatch(rb"shoal superstep checkpoint \d+\n", version):
        raise UnusableError("is from another version of Shoal")
    seal = _new_seal(folder, name)
    for piece in byte_pieces(stored[:-_SEAL_BYTES]):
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
