"""What the sources share whose column types are inferred from text."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import reduce
from operator import or_

import pyarrow as pa

from shoal.formats.arrow.casts import all_match
from shoal.formats.arrow.column_names import find_column
from shoal.formats.csv.punctuation import SAMPLE_ROWS
from shoal.formats.options import ReadOptions
from shoal.formats.passes import near_files
from shoal.formats.source import TextColumns
from shoal.formats.text.codes import any_coincide
from shoal.formats.text.decoding import Text
from shoal.formats.text.inference import CellKind, Contents
from shoal.formats.text.source import TextSource
from shoal.runtime.engine import current_engine
from shoal.runtime.lazy import cached_property

#: On a cluster, the driver reads no more text than this for its types, and a task about as much.
INFERENCE_BYTES = 64 << 20

_PLAIN_INTEGER = r"^[+-]?\d+$"
_INT64 = r"^(0|-?[1-9]\d{0,17})$"
_FORMATTED_INTEGER = r"^-?([1-9]\d{0,2}([,. \x{a0}\x{202f}]\d{3})+|\d+\.0+|\d(\.\d+)?[eE]\+\d+)$"
FORMATTED_IDS = (
    "ids such as 7.0, 1,500 and 1e+05 are read as text, and so differ from 7, 1500 and 100000; pass --types "
    "with the type int to read them as integers, or with the type string to keep them so"
)


class UntypedSource(TextSource):
    def __init__(self, text: Text, names: list[str], options: ReadOptions) -> None:
        self._text = text
        self.label = text.label
        self.names = names
        self.declared = {
            find_column(name, names, self.label): type for name, type in (options.types or {}).items()
        }
        self._kinds: dict[str, Contents] | None = {} if len(self.declared) == len(names) else None

    @property
    def kinds(self) -> Mapping[str, Contents]:
        """What each column without a declared type holds. This costs a pass."""
        infer_on_cluster([self])
        if self._kinds is None:
            self._kinds = self._find_kinds()
        return self._kinds

    @abstractmethod
    def _find_kinds(self) -> dict[str, Contents]: ...

    def _settings(self) -> tuple[object, ...]:
        return tuple((name, str(type)) for name, type in self.declared.items())

    @abstractmethod
    def read(
        self, types: Sequence[tuple[str, pa.DataType | None]], ids: Collection[str]
    ) -> Iterator[pa.RecordBatch]:
        """The columns with the given types; for None, with the type that suits each batch."""

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema(
            (name, self.declared[name] if name in self.declared else inferred_type([(self, name)]))
            for name in self.names
        )

    @property
    def numerals(self) -> Collection[str]:
        return [name for name, contents in self.kinds.items() if contents.are_numerals]

    def inferred_from(self, name: str) -> list[tuple["UntypedSource", str]]:
        return [] if name in self.declared else [(self, name)]

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        wanted = self.names if columns is None else columns
        return self._pointed(self.read([(name, self.schema.field(name).type) for name in wanted], ()))

    def loose_batches(self, columns: Sequence[str], ids: Collection[str] = ()) -> Iterator[pa.RecordBatch]:
        return self.read([(name, self.declared.get(name)) for name in columns], ids)


def contents_of(columns: Sequence[tuple[TextColumns, str]]) -> Contents:
    return reduce(or_, (source.kinds[name] for source, name in columns), Contents())


def inferred_type(columns: Sequence[tuple[TextColumns, str]]) -> pa.DataType:
    """The type of one column, which each of its files may call by another name."""

    def texts() -> Iterator[pa.Array]:
        return (batch[0] for source, name in columns for batch in source.read([(name, pa.string())], ()))

    contents = contents_of(columns)
    is_codes = contents.are_numerals and CellKind.CODE in contents.kind
    if contents.are_numerals and contents.may_coincide and not is_codes:
        size = sum(source.size([name]) for source, name in columns)
        is_codes = any_coincide(texts, size, has_commas=CellKind.COMMA in contents.kind)
    return pa.string() if is_codes else contents.kind.arrow_type


def infer_on_cluster(sources: Sequence[UntypedSource]) -> None:
    """Have a cluster's tasks find the sources' kinds, if there is a cluster and the text is large."""
    waiting = [source for source in sources if source._kinds is None and source._text.file.is_shared]
    sizes = [source.size(source.names) for source in waiting]
    if sum(sizes) <= INFERENCE_BYTES or current_engine().cluster is None:
        return
    pieces = [
        (source, piece)
        for source, size in zip(waiting, sizes, strict=True)
        for piece in source.pieces(-(-size // INFERENCE_BYTES))
    ]
    outcomes = near_files(_kinds_and_warnings, [piece for _, piece in pieces])
    for (source, _), (kinds, _) in zip(pieces, outcomes, strict=True):
        known = source._kinds or {}
        source._kinds = {name: kind | known.get(name, kind) for name, kind in kinds.items()}
    for (_, piece), (_, warnings) in zip(pieces, outcomes, strict=True):
        for warning in warnings:
            piece._text.warn_once(*warning)


def _kinds_and_warnings(piece: UntypedSource) -> tuple[dict[str, Contents], list[tuple[int, str]]]:
    """The driver gives each warning once. Every piece would else count the lines above it to give its own."""
    piece._text.held_warnings = []
    return piece._find_kinds(), piece._text.held_warnings


def are_formatted_integers(ids: pa.Array) -> bool:
    """Whether a spreadsheet or data frame seems to have written integer ids as it shows numbers."""
    # If the first ids are integers, what made the column text lies further on.
    if not all_match(ids[:SAMPLE_ROWS], _INT64):
        ids = ids[:SAMPLE_ROWS]
    return all_match(ids, f"{_PLAIN_INTEGER}|{_FORMATTED_INTEGER}") and not all_match(ids, _PLAIN_INTEGER)
