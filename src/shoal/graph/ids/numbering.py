"""Turns columns of ids, of any type, into indexes in the sorted order of the ids."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import pyarrow as pa

from shoal.errors import InputError
from shoal.formats.arrow.arrays import from_numbers, is_text, null_flags, to_numbers
from shoal.formats.arrow.casts import try_convert
from shoal.formats.arrow.long_columns import slices
from shoal.graph.ids.dictionary import IdDictionary, as_given, is_bytes
from shoal.graph.ids.integers import IntegerIds
from shoal.graph.ids.runs import IdRuns, recode
from shoal.graph.ids.strings import StringIndex, StringList, StringTable
from shoal.graph.ids.table import Piece
from shoal.jit.indexes import NO_INDEX, LocalIndex
from shoal.runtime.engine import current_engine
from shoal.runtime.memory.lookups import put, take_from_each
from shoal.runtime.memory.manager import Arena, window
from shoal.runtime.memory.pieces import arange, concatenate, evicting, tabulate


def missing_ids(ids: pa.Array, *, untyped: bool = False) -> np.ndarray | None:
    """Which ids are null, NaN, or have such a part; None if none is. In a text file, empty ids are too."""
    if untyped and ids.type == pa.string() and len(ids):
        offsets = np.frombuffer(ids.buffers()[1], np.int32, len(ids) + 1, 4 * ids.offset)
        if (is_empty := offsets[1:] == offsets[:-1]).any():
            return is_empty | null_flags(ids)
    if pa.types.is_struct(ids.type):
        parts = [flags for part in ids.flatten() if (flags := missing_ids(part)) is not None]
        return np.logical_or.reduce(parts) if parts else None
    if pa.types.is_dictionary(ids.type):
        return missing_ids(ids.dictionary_decode()) if ids.null_count or ids.dictionary.null_count else None
    if pa.types.is_floating(ids.type):
        flags = np.isnan(to_numbers(ids)) | null_flags(ids)
        return flags if flags.any() else None
    return null_flags(ids) if ids.null_count else None


class Coder(Protocol):
    def add(self, columns: Sequence[pa.Array], places: Sequence[str], *, untyped: bool) -> list[np.ndarray]:
        """An array for each column of ids, which will hold their indexes once all ids are known."""


class Sieve(Protocol):
    def thin(self, batches: list[list[np.ndarray]], coding: object, size: int) -> list[list[np.ndarray]]:
        """Of each batch of sources' and targets' codes, the edges that are worth keeping.

        `coding` is the same object for as long as an id keeps its code. All codes are below `size`.
        """

    def clear(self) -> None:
        """Forget the edges so far, and free their memory."""


#: Batches wait until they have so many bytes for each thread, and are then encoded together.
_WAITING_BYTES = 8 << 20
#: Until ids occur so often, a sieve would keep most edges, and take more memory than it saves.
_LEAST_SIEVED_REPEATS = 4


class Numbering:
    """`add` each batch of ids, then `finish`, which fills the arrays that `add` returned.

    A sieve replaces them with shorter ones, in the list that `add` returned.
    """

    def __init__(
        self, arena: Arena | None = None, sieve: Sieve | None = None, *, expects_repeats: bool = True
    ) -> None:
        self._string_table = StringTable if expects_repeats else StringList
        self._arena, self._sieve = arena or Arena(), sieve
        self._is_sieving = True
        self._coder: IdRuns = IntegerIds()
        self._added: list[np.ndarray] = []
        #: The columns that are not yet encoded, and the arrays for their codes.
        self._waiting: list[tuple[Sequence[pa.Array], list[np.ndarray]]] = []
        self._waiting_bytes = 0
        #: After a change to strings: the arrays that hold indexes of integers, and those integers' codes.
        self._integers: tuple[list[np.ndarray], list[np.ndarray]] | None = None
        self._parts: list[Numbering] = []
        self._composites: list[tuple[np.ndarray, ...]] = []
        self._types: list[pa.DataType] = []
        self._first: dict[str, tuple[str, pa.DataType]] = {}
        self._has_negative = self._has_huge = False

    def add(self, columns: Sequence[pa.Array], places: Sequence[str], *, untyped: bool) -> list[np.ndarray]:
        """No id is missing. `places` name the columns. Untyped integers were read from text."""
        typed = {
            position: (checked, place)
            for position, (ids, place) in enumerate(zip(columns, places, strict=True))
            if (checked := self._checked(ids, place, untyped)) is not None
        }
        if not typed:
            return [np.empty(0, LocalIndex) for _ in columns]
        if len(typed) < len(columns):  # so there are no rows
            return self.add(*zip(*typed.values(), strict=True), untyped=untyped)[:1] * len(columns)
        columns = [ids for ids, _ in typed.values()]
        if pa.types.is_struct(columns[0].type):
            self._parts = self._parts or [Numbering(self._arena) for _ in columns[0].type]
            parts = zip(self._parts, zip(*(ids.flatten() for ids in columns), strict=True), strict=True)
            added = [numbering.add(part, places, untyped=untyped) for numbering, part in parts]
            self._composites += zip(*added, strict=True)
            return added[0]
        if self._integers or not all(self._fits_integers(*pair) for pair in typed.values()):
            self._leave_integers()
            columns = list(map(as_bytes, columns))
        empty = np.empty if self._sieve and self._is_sieving else self._arena.empty
        codes = [empty(len(ids), LocalIndex) for ids in columns]
        self._waiting.append((columns, codes))
        self._waiting_bytes += sum(ids.nbytes for ids in columns)
        if self._waiting_bytes >= min(_WAITING_BYTES * current_engine().workers, window() // 4):
            self._encode_waiting()
        return codes

    def stop_sieving(self) -> None:
        self._encode_waiting()
        if self._sieve:
            self._sieve.clear()
        self._sieve = None

    def repeated_share(self) -> float:
        """The share of the ids so far that had come before, or 1 if they need no hash table or have parts."""
        self._encode_waiting()
        return self._coder.repeated_share

    def finish(self) -> IdDictionary:
        if self._parts:
            return IdDictionary(self._finish_composites())
        self.stop_sieving()
        pa.default_memory_pool().release_unused()  # the reader's buffers, before memory peaks
        ids = self._coder.finish()
        if not self._integers:
            return IdDictionary(as_given(ids, self._types[0] if len(self._types) == 1 else ids.type))
        recode(self._integers[0], concatenate(self._integers[1], LocalIndex))
        given = next((seen for seen in self._types if not pa.types.is_integer(seen)), pa.string())
        is_mixed = len(self._types) > 1 and pa.types.is_fixed_size_binary(given)
        return IdDictionary(as_given(ids, pa.binary() if is_mixed else given))

    def _checked(self, ids: pa.Array, place: str, untyped: bool) -> pa.Array | None:
        """None for a column that has no rows and says nothing of the ids' type."""
        if pa.types.is_dictionary(ids.type):
            ids = ids.dictionary_decode()
        if not len(ids) and (untyped or pa.types.is_null(ids.type) or pa.types.is_floating(ids.type)):
            return None
        if pa.types.is_floating(ids.type) or pa.types.is_decimal(ids.type):
            ids = whole_numbers(ids, place)
        self._note_type(ids.type, place, untyped)
        return ids

    def _encode_waiting(self) -> None:
        waiting, self._waiting, self._waiting_bytes = self._waiting, [], 0
        if not waiting:
            return
        coded = self._coder.encode(
            [piece for columns, codes in waiting for piece in map(Piece, columns, codes)]
        )
        batches = [codes for _, codes in waiting]
        if self._sieve and self._is_sieving:
            thinned = self._sieve.thin(batches, coded, self._coder.code_limit)
            for codes, kept in zip(batches, thinned, strict=True):
                codes[:] = map(self._arena.add, kept)
        self._is_sieving = self._coder.repeats >= _LEAST_SIEVED_REPEATS
        for codes in batches:
            coded += codes
            self._added += codes

    def _note_type(self, given: pa.DataType, place: str, untyped: bool) -> None:
        family = _family(given, place)
        is_text_value = untyped and family in ("integer", "string")
        self._first.setdefault("text" if is_text_value else family, (place, given))
        families = set(self._first)
        if len(families) > 1 and families not in ({"text", "integer"}, {"text", "string"}):
            (first, first_type), *_ = (first for first in self._first.values() if first != (place, given))
            raise InputError(
                f"{place} holds ids of type {given}, but {first} holds {first_type}: "
                "give them one type, with `types` or a cast in `select`"
            )
        if given not in self._types:
            self._types.append(given)

    def _fits_integers(self, ids: pa.Array, place: str) -> bool:
        """Whether all ids so far are int64, or all uint64."""
        if not pa.types.is_integer(ids.type):
            return False
        numbers = to_numbers(ids)
        has_negative = self._has_negative or (numbers.dtype.kind == "i" and numbers.min(initial=0) < 0)
        has_huge = self._has_huge or (numbers.dtype == np.uint64 and numbers.max(initial=0) >= 2**63)
        if not (has_negative and has_huge):
            self._has_negative, self._has_huge = bool(has_negative), bool(has_huge)
            self._coder.type = pa.uint64() if has_huge else pa.int64()
            return True
        if "text" not in self._first:
            raise InputError(f"{place}: some ids are negative and some above 2^63; cast them to strings")
        return False

    def _leave_integers(self) -> None:
        """Go on with strings, of which the integers so far are the first."""
        if not self._integers:
            self._encode_waiting()
            coded, self._added = self._added, []
            so_far = slices(self._coder.finish()) if coded else ()
            self._coder, self._integers = IdRuns(self._string_table, pa.large_binary()), (coded, [])
            for ids in so_far:
                self._integers[1].append(codes := self._arena.empty(len(ids), LocalIndex))
                self._coder.encode([Piece(as_bytes(ids), codes)]).append(codes)

    def _finish_composites(self) -> pa.Array:
        """Fold the parts' indexes, a pair at a time, into one integer that sorts as the tuple does."""
        dictionaries = [part.finish() for part in self._parts]
        members = [arange(len(dictionaries[0]), LocalIndex)]
        for position in range(1, len(self._parts)):
            pairs = Numbering()
            added = [
                pairs.add(
                    [from_numbers(codes[0].astype(np.uint64) << 32 | codes[position])], [""], untyped=False
                )
                for codes in evicting(self._composites)
            ]
            halves = to_numbers(pairs.finish().values).view(LocalIndex)
            for codes, (indexes,) in evicting(zip(self._composites, added, strict=True)):
                codes[0][:] = indexes
            members = [*take_from_each(members, halves[1::2]), halves[::2]]
        fields = [
            dictionary.subset(part).values for dictionary, part in zip(dictionaries, members, strict=True)
        ]
        return pa.StructArray.from_arrays(fields, [field.name for field in self._types[0]])


class Lookup:
    """Like Numbering, against known ids: any other id gets NO_INDEX.

    A few ids are searched for. More strings are found through a hash table of the known ones, if it fits in
    memory. Any others are numbered together with all that are known.
    """

    def __init__(self, known: IdDictionary, place: str, *, untyped: bool, arena: Arena | None = None) -> None:
        self._known, self._place, self._is_untyped = known, place, untyped
        self._arena = arena or Arena()
        self._numbering, self._searches_left = Numbering(self._arena), known.most_searches
        self._strings: StringIndex | None = None
        self._own: list[np.ndarray] = []
        self._added: list[np.ndarray] = []

    def add(self, columns: Sequence[pa.Array], places: Sequence[str], *, untyped: bool) -> list[np.ndarray]:
        self._searches_left -= sum(map(len, columns))
        if not self._own and self._searches_left >= 0:
            found = [indexes for ids in columns if (indexes := self._known.search(ids)) is not None]
            if len(found) == len(columns):
                return found
        if not self._own and (strings := self._find_strings(columns)):
            return strings
        self._strings = None
        self._own = self._own or [
            self._numbering.add([ids], [self._place], untyped=self._is_untyped)[0]
            for ids in (slices(self._known.values) if len(self._known) else [self._known.values])
        ]
        added = self._numbering.add(
            [comparable(ids, self._known.type) for ids in columns], places, untyped=untyped
        )
        self._added += added
        return added

    def _find_strings(self, columns: Sequence[pa.Array]) -> list[np.ndarray] | None:
        known = self._known.values
        columns = [ids.dictionary_decode() if pa.types.is_dictionary(ids.type) else ids for ids in columns]
        if not len(known) or not all(is_text(ids.type) for ids in (known, *columns)):
            return None
        if not (self._strings or StringIndex.fits(known)):
            return None
        self._strings = self._strings or StringIndex(known)
        found = [self._arena.empty(len(ids), LocalIndex) for ids in columns]
        self._strings.find(map(Piece, map(as_bytes, columns), found))
        return found

    def finish(self) -> IdDictionary:
        if self._strings:
            self._strings = None
            pa.default_memory_pool().release_unused()  # the reader's buffers
        if not self._own:
            return self._known
        indexes = tabulate(len(self._numbering.finish()), LocalIndex, lambda _: NO_INDEX, is_table=True)
        put(indexes, concatenate(self._own, LocalIndex), arange(len(self._known), LocalIndex))
        recode(self._added, indexes)
        return self._known


def comparable(ids: pa.Array, known: pa.DataType) -> pa.Array:
    types = (known, ids.type)
    if pa.uuid() in types and any(map(is_text, types)):  # such as a result read back from CSV
        return try_convert(ids, known) or ids
    return ids


def as_bytes(ids: pa.Array) -> pa.Array:
    ids = ids.cast(pa.large_string()) if pa.types.is_integer(ids.type) else getattr(ids, "storage", ids)
    return ids if ids.type in (pa.string(), pa.binary()) else ids.cast(pa.large_binary())


def _family(given: pa.DataType, place: str) -> str:
    if pa.types.is_struct(given) and given.num_fields:
        return f"{given.num_fields} columns"
    if given == pa.uuid():
        return "UUID"
    for family, test in (("integer", pa.types.is_integer), ("string", is_text), ("binary", is_bytes)):
        if test(given):
            return family
    raise InputError(f"{place} is of type {given}, but ids must be integers, strings, binary or UUIDs")


def whole_numbers(ids: pa.Array, place: str) -> pa.Array:
    """Floats are what pandas makes of integers with gaps. They are safe while no two ids can have merged."""
    integers = (
        try_convert(ids, pa.int64()) or try_convert(ids, pa.uint64()) if len(ids) else ids.cast(pa.int64())
    )
    exact = 2 ** (np.finfo(to_numbers(ids).dtype).nmant + 1) if pa.types.is_floating(ids.type) else None
    if integers is None or (exact and len(ids) and np.abs(to_numbers(ids)).max() >= exact):
        raise InputError(
            f"{place} is of type {ids.type} and holds values that are not exact 64-bit integers: "
            "read these ids as integers or strings"
        )
    return integers
