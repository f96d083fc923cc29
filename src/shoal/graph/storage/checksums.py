"""The checksums of a saved graph's files: an XXH3-64 for each block.

So all cores can check one file, and a worker can check a range of one.
"""

import io
from typing import IO, Any

import numpy as np
import xxhash

from shoal.runtime.memory.pieces import byte_pieces

_LEAST_BLOCK_BYTES = 4 << 20
#: Blocks grow with the files, so that the manifest, which every worker reads, does not.
_BLOCKS_IN_ALL_PARTS, _LEAST_BLOCKS_IN_A_PART = 4096, 64


def block_bytes_for(largest_file: int, part_count: int) -> int:
    blocks = max(_BLOCKS_IN_ALL_PARTS // part_count, _LEAST_BLOCKS_IN_A_PART)
    return max(_LEAST_BLOCK_BYTES, largest_file // blocks)


class SummingWriter(io.RawIOBase):
    """Arrow writes a column in one call, which would bring all of a mapped one into memory. This cuts it."""

    def __init__(self, file: IO[bytes], block_bytes: int) -> None:
        self._file, self._block_bytes = file, block_bytes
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
                if not (used := self.size % self._block_bytes):
                    self._digests.append(xxhash.xxh3_64())
                head, piece = piece[: self._block_bytes - used], piece[self._block_bytes - used :]
                self._digests[-1].update(head)
                self.size += len(head)
        return self.size - before


def block_checksum(data: np.ndarray) -> str:
    digest = xxhash.xxh3_64()
    for piece in byte_pieces(data):
        digest.update(piece)
    return digest.hexdigest()
