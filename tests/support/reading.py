"""Helpers for the tests of the readers."""

import pickle
from contextlib import contextmanager
from unittest.mock import patch

import pyarrow as pa

from shoal.formats.open import open_source
from shoal.formats.options import ReadOptions
from shoal.formats.text import decoding


def saved(folder, name, content):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def opened(paths, role="edges", expected=(), **options):
    return open_source(paths, ReadOptions(**options), role=role, expected=expected)


def _tuples(batches):
    return [row for it in batches for row in zip(*(column.to_pylist() for column in it.columns), strict=True)]


def rows(source):
    """Every row, checking that each batch is sound and has the schema's types."""
    batches = list(source.batches())
    pa.Table.from_batches(batches, source.schema).validate(full=True)
    return _tuples(batches)


def loose_rows(source):
    """Every row, read as a graph reads its edges."""
    return _tuples(source.loose_batches(source.names, ids=source.names[:2]))


def shipped(source, count):
    """The splits, as another process gets them."""
    return [pickle.loads(pickle.dumps(split)) for split in source.splits(count)]


def vertex_ids(source):
    return sorted(row[0] for row in rows(source.vertices()))


@contextmanager
def chunks_of(size):
    with patch.object(decoding, "CHUNK_BYTES", size):
        yield
