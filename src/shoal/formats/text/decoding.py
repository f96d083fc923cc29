"""A text file as UTF-8 chunks of whole lines.

A place in the text is a byte offset, from the start of the file or of the piece of it that is read. Lines are
counted only when a message needs a number.
"""

import codecs
from collections.abc import Callable, Generator, Iterable, Iterator
from copy import copy
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from shoal.errors import InputError, warn
from shoal.formats.fs.input_file import InputFile
from shoal.runtime.engine import current_engine
from shoal.runtime.threads import parallel_stream

Outcome = TypeVar("Outcome")

CHUNK_BYTES = 8 << 20
SAMPLE_BYTES = 64 << 10
MAX_LINE_BYTES = 64 << 20
ENCODING_ADVICE = (
    "name its encoding with --encoding (encoding= in Python), such as cp1252 or utf-16, or save it as UTF-8"
)
NOT_UTF8 = f"the text is not UTF-8; {ENCODING_ADVICE}"


class Chunk(NamedTuple):
    offset: int
    data: bytes


class Quoting(NamedTuple):
    quote: str | None = '"'
    #: None if the user has not said how a quote is written inside a field. It is then doubled.
    escape: str | None = None


STANDARD_QUOTING = Quoting()


class TextError(Exception):
    """A fault at an offset, which `Text` turns into an InputError with the file and line."""

    def __init__(self, offset: int, message: str) -> None:
        self.offset = offset
        self.message = message


class Text:
    def __init__(
        self,
        file: InputFile,
        encoding: str | None = None,
        skipped_lines: int = 0,
        quoting: Quoting = STANDARD_QUOTING,
    ) -> None:
        self.file = file
        self.quoting = quoting
        self._skipped_lines = skipped_lines
        self.label = file.label
        self._encoding = None if codecs.lookup(encoding or "utf-8").name == "utf-8" else encoding
        self._warned: set[str] = set()
        #: The bytes of the file that are read. They start at a line.
        self.span = range(file.size)
        #: Where it is a list, warnings go there with their offsets instead of being given.
        self.held_warnings: list[tuple[int, str]] | None = None

    @property
    def can_be_cut(self) -> bool:
        return not self.file.compression and not self._encoding

    def piece(self, start: int, stop: int) -> "Text":
        piece = copy(self)
        piece.span = range(start, stop)
        return piece

    def identity(self) -> object | None:
        file = self.file.identity()
        settings = self._encoding or "", self._skipped_lines, repr(self.quoting)
        return file and (file, self.span.start, self.span.stop, *settings)

    def _blocks(self, size: int, report: bool) -> Iterator[bytes]:
        decoder = codecs.getincrementaldecoder(self._encoding)() if self._encoding else None
        with self.file.reporting_damage(), self.file.open_raw() as raw:
            raw.seek(self.span.start)
            stream = self.file.decompressing(raw)
            while True:
                block = stream.read(size if self.file.compression else min(size, self.span.stop - raw.tell()))
                if report:
                    self.file.report_progress(raw.tell())
                try:
                    yield decoder.decode(block, final=not block).encode() if decoder else block
                except UnicodeError as error:
                    raise InputError(
                        f"{self.label} is not {self._encoding} text ({error}); {ENCODING_ADVICE}"
                    ) from None
                if not block:
                    break
        self.file.check_unchanged()

    def _all_chunks(self, size: int, report: bool, for_marks: bytes = b"") -> Iterator[Chunk]:
        offset, rest = 0, bytearray()
        for block in self._blocks(size, report):
            # A last \r may be half of a \r\n.
            cut = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
            if len(rest) + len(block) > MAX_LINE_BYTES:
                self._check_length(offset, rest, block)
            if cut:
                data = _without_byte_order_marks(b"".join((rest, memoryview(block)[:cut])), for_marks)
                yield Chunk(offset, data)
                offset, rest = offset + len(data), bytearray(block[cut:])
            else:
                rest += block
        if data := _without_byte_order_marks(bytes(rest), for_marks):
            yield Chunk(offset, data if data.endswith(b"\r") else data + b"\n")

    def _check_length(self, offset: int, rest: bytearray, block: bytes) -> None:
        if max(map(len, b"".join((rest, block)).splitlines())) > MAX_LINE_BYTES:
            raise self.error(offset, f"the line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")

    def chunks(self, start: int = 0, *, sampling: bool = False) -> Generator[Chunk, None, None]:
        """The text from the line at offset `start`. Every chunk ends with a line end."""
        chunks = self._all_chunks(SAMPLE_BYTES if sampling else _chunk_bytes(), report=not sampling)
        for offset, data in self._after_skipped_lines(chunks):
            if b"\0" in data:
                raise InputError(
                    f"{self.label} has zero bytes, so it is damaged or not UTF-8 text; if it is text, "
                    + ENCODING_ADVICE
                )
            if offset + len(data) > start:
                yield Chunk(max(offset, start), data[max(0, start - offset) :])

    def _after_skipped_lines(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        left = 0 if self.span.start else self._skipped_lines
        for offset, data in chunks:
            lines = data.splitlines(keepends=True)[:left] if left else []
            left -= len(lines)
            if (skipped := sum(map(len, lines))) < len(data):
                yield Chunk(offset + skipped, data[skipped:])

    def top(self) -> int:
        """The offset of the first line that is not skipped."""
        if self.span.start or not self._skipped_lines:
            return 0
        return next((chunk.offset for chunk in self.chunks(sampling=True)), len(self.span))

    def stored_chunks(self) -> Iterator[Chunk]:
        """Chunks at their offsets in the file, with spaces for byte-order marks."""
        chunks = self._all_chunks(_chunk_bytes(), False, b" " * len(codecs.BOM_UTF8))
        for offset, data in self._after_skipped_lines(chunks):
            yield Chunk(self.span.start + offset, data)

    def marked_chunks(self, size: int) -> Iterator[Chunk]:
        """Chunks at their offsets in the file, with their byte-order marks."""
        for offset, data in self._all_chunks(size, False, codecs.BOM_UTF8):
            yield Chunk(self.span.start + offset, data)

    def stored_blocks(self, size: int) -> Iterator[bytes]:
        """The bytes as they are, cut anywhere."""
        return self._blocks(size, False)

    def scan(self, work: Callable[[Chunk], Outcome], start: int = 0) -> Iterator[Outcome]:
        """`work(chunk)` for each chunk, in order, on all cores."""
        try:
            yield from parallel_stream(work, self.chunks(start))
        except TextError as fault:
            raise self.error(fault.offset, fault.message) from None

    def lines_before(self) -> int:
        """The file's lines above the first that `chunks` gives."""
        if not self.span.start:
            return self._skipped_lines
        above = self.piece(0, self.span.start)
        return self._skipped_lines + sum(count_lines(chunk.data) for chunk in above.stored_chunks())

    def place(self, offset: int) -> str:
        return self.file.place("line", self.line_at(offset))

    def line_at(self, offset: int) -> int:
        line = 1 + (self.lines_before() if self.span.start else 0)
        chunks = self._all_chunks(min(offset + SAMPLE_BYTES, 1 << 20), report=False)
        # Stop short of the line at `offset`, which may be the one that cannot be read.
        while offset > 0 and (chunk := next(chunks, None)):
            before = chunk.data[:offset]
            line += count_lines(before)
            offset -= len(before)
        return line

    def place_of_row(self, offsets: Iterable[NDArray[np.int64]], row: int) -> str:
        """`offsets` has those of all rows, a chunk at a time."""
        for some in offsets:
            if row < len(some):
                return self.place(int(some[row]))
            row -= len(some)
        return self.label

    def error(self, offset: int, message: str) -> InputError:
        return InputError(f"{self.place(offset)}: {message}")

    def warn_once(self, offset: int, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            if self.held_warnings is None:
                warn(f"{self.place(offset)}: {message}")
            else:
                self.held_warnings.append((offset, message))


def _chunk_bytes() -> int:
    engine = current_engine()
    return min(CHUNK_BYTES, max(SAMPLE_BYTES, engine.memory // (32 * engine.workers)))


def count_lines(data: bytes) -> int:
    return data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")


def _without_byte_order_marks(lines: bytes, instead: bytes) -> bytes:
    """Files that were joined end to end have a mark at the start of each."""
    mark = codecs.BOM_UTF8
    if mark[:1] not in lines:
        return lines
    # Much text has that byte, and Python is slow to search for three.
    data = np.frombuffer(lines, np.uint8)
    firsts = np.flatnonzero(data[:-2] == mark[0])
    if not ((data[firsts + 1] == mark[1]) & (data[firsts + 2] == mark[2])).any():
        return lines
    if lines.startswith(mark):
        lines = instead + lines[len(mark) :]
    return lines.replace(b"\n" + mark, b"\n" + instead).replace(b"\r" + mark, b"\r" + instead)
