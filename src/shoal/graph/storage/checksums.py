"""The checksums of a saved graph's files: an XXH3-64 for each piece, so that all cores can check one file."""

import io
from typing import IO, Any

import numpy as np
import xxhash

from shoal.runtime.memory.pieces import byte_pieces
from shoal.runtime.threads import parallel_map, spans

_PIECE = 64 << 20


class SummingWriter(io.RawIOBase):
    """Arrow writes a column in one call, which would bring all of a mapped one into memory. This cuts it."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._digests: list[xxhash.xxh3_64] = []
        self.size = 0

    @property
    def sums(self) -> list[str]:
        return [digest.hexdigest() for digest in self._digests]

    def writable(self) -> bool:
        return True

    def write(self, buffer: Any) -> int:
        before = self.size
        for piece in byte_pieces(buffer):
            self._file.write(piece)
            while piece:
                if not (used := self.size % _PIECE):
                    self._digests.append(xxhash.xxh3_64())
                head, piece = piece[: _PIECE - used], piece[_PIECE - used :]
                self._digests[-1].update(head)
                self.size += len(head)
        return self.size - before


def checksums(files: dict[str, np.ndarray]) -> dict[str, list[str]]:
    pieces = [(name, data[span]) for name, data in files.items() for span in spans(len(data), _PIECE)]
    sums: dict[str, list[str]] = {name: [] for name in files}
    for (name, _), digest in zip(
        pieces, parallel_map(lambda piece: _checksum(piece[1]), pieces), strict=True
    ):
        sums[name].append(digest)
    return sums


def _checksum(data: np.ndarray) -> str:
    digest = xxhash.xxh3_64()
    for piece in byte_pieces(data):
        digest.update(piece)
    return digest.hexdigest()
