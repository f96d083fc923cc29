"""What the sources share that read one text, or a piece of it, row by row."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Self

from shoal.formats.source import Source
from shoal.formats.text.decoding import Text

#: About how much larger text is once it is unpacked.
_PACKING = 4


class TextSource(Source):
    _text: Text

    @abstractmethod
    def _settings(self) -> tuple[object, ...]:
        """All that decides the rows, other than the text and the format."""

    def pieces(self, count: int) -> list[Self]:
        """`splits`, without the pass that settles their types."""
        from shoal.formats.text.cuts import pieces_of

        return [self._with(_text=piece) for piece in pieces_of(self._text, count)]

    def size(self, columns: Sequence[str]) -> int:
        unpacked = len(self._text.span) * (_PACKING if self._text.file.compression else 1)
        return unpacked * len(columns) // len(self.names)

    def splits(self, count: int) -> list[Source] | None:
        if not self._text.file.is_shared:
            return None
        self.schema  # noqa: B018 - the pieces inherit the types, which none of them could tell alone
        return [*self.pieces(count)]

    def identity(self) -> object | None:
        text = self._text.identity()
        return text and (self.reading.format, text, tuple(self.names), self._settings())
