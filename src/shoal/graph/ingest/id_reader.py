"""Reads the id columns of a table of edges or vertices, and has them numbered."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from shoal.errors import InputError
from shoal.formats.arrow.arrays import empty_batch, from_numbers, takeable
from shoal.formats.source import Source
from shoal.graph.ids.numbering import Coder, missing_ids
from shoal.graph.ingest.vertex_kinds import of_kind
from shoal.jit.indexes import NO_INDEX
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import put, take
from shoal.runtime.memory.pieces import concatenate, evicting, positions_where, tabulate

DROP_ADVICE = 'to drop such rows, pass invalid="drop" (--invalid drop)'


class IdReader:
    """One pass over a source's id columns. Rows with a missing id are an error, or are skipped."""

    def __init__(
        self,
        source: Source,
        keys: Sequence[tuple[str, ...]],
        numbering: Coder,
        drop: bool,
        kinds: Sequence[str | None] | None = None,
    ) -> None:
        """`kinds` has, for each key, the kind of vertex that its ids are of."""
        self._kinds = kinds or [None] * len(keys)
        #: As in a text file, integers become text if other ids are text.
        self.is_untyped = source.reading.untyped or len(set(self._kinds)) > 1
        self.source, self.keys, self._numbering, self._drop = source, keys, numbering, drop
        #: What messages call each key.
        self.places = [f"column {', '.join(map(repr, key))} of {source.label}" for key in keys]
        #: For each batch, the array of indexes for each key.
        self.indexes: list[list[np.ndarray]] = []
        self._skipped: list[np.ndarray] = []
        self._arena = memory.Arena()
        self.row_count = 0

    def batches(self, extra: Sequence[str] = ()) -> Iterator[pa.RecordBatch]:
        source = self.source
        id_names = list(dict.fromkeys(name for key in self.keys for name in key))
        for batch in evicting(source.loose_batches(list(dict.fromkeys([*id_names, *extra])), id_names)):
            self._add(batch)
            self.row_count += batch.num_rows
            yield batch
        if not self.row_count and not source.reading.untyped:  # the ids still have a type
            self._add(empty_batch(source.schema))

    def read(self) -> None:
        for _ in self.batches():
            pass

    @property
    def arrays(self) -> list[np.ndarray]:
        return [array for arrays in self.indexes for array in arrays]

    @property
    def skipped_count(self) -> int:
        return sum(map(len, self._skipped))

    def kept_rows(self) -> np.ndarray | None:
        """The source's row for each of `indexes`, or None if no row was skipped."""
        if not self._skipped:
            return None
        is_kept = tabulate(self.row_count, np.bool_, lambda _: True)
        put(is_kept, concatenate(self._skipped, np.int64), False)
        return positions_where(self.row_count, is_kept.__getitem__)

    def known(self) -> tuple[np.ndarray, np.ndarray]:
        """For a single key, once it is numbered: the indexes of known vertices, and their rows."""
        indexes, kept = concatenate([indexes for (indexes,) in self.indexes], np.uint32), self.kept_rows()
        places = positions_where(len(indexes), lambda span: indexes[span] != NO_INDEX)
        return take(indexes, places), places if kept is None else take(kept, places)

    def _add(self, batch: pa.RecordBatch) -> None:
        untyped = self.source.reading.untyped
        missing = {name: missing_ids(batch[name], untyped=untyped) for key in self.keys for name in key}
        if gaps := {name: flags for name, flags in missing.items() if flags is not None}:
            if not self._drop:
                row, name = min((int(flags.argmax()), name) for name, flags in gaps.items())
                place = self.source.locate(self.row_count + row)
                raise InputError(f"{place}: column {name!r} has no id; {DROP_ADVICE}")
            skip = np.logical_or.reduce(list(gaps.values()))
            self._skipped.append(self._arena.add(self.row_count + np.flatnonzero(skip)))
            batch = takeable(batch.select(list(missing))).filter(from_numbers(~skip))
        columns = [_ids(batch, key) for key in self.keys]
        columns = [
            of_kind(kind, ids) if kind else ids for kind, ids in zip(self._kinds, columns, strict=True)
        ]
        self.indexes.append(self._numbering.add(columns, self.places, untyped=self.is_untyped))


def _ids(batch: pa.RecordBatch, key: tuple[str, ...]) -> pa.Array:
    return batch[key[0]] if len(key) == 1 else pa.StructArray.from_arrays([batch[name] for name in key], key)
