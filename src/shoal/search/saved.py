"""A stopped search as one NumPy `.npz` file. docs/search.md has the format."""

import json
import os
import pickle
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from inspect import ismemberdescriptor
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_128_hexdigest

from shoal.errors import InputError
from shoal.formats.fs.commit import check_file, local_draft
from shoal.formats.fs.paths import looks_remote
from shoal.runtime.blame import user_code
from shoal.search.declaration import ProblemDeclaration
from shoal.search.nodes import Nodes, State

_FORMAT, _VERSION = "shoal search", 1
_MOST_NESTING = 8


class Label(NamedTuple):
    """Tells a problem from others, in any release and under any Python. Its code is no part of that."""

    sense: str
    node: list[list[Any]]
    #: For each attribute, digests of its value before and after the search.
    attributes: dict[str, list[str]]


@dataclass(frozen=True)
class Stopped:
    label: Label
    state: State


def label_of(problem: object, declaration: ProblemDeclaration, earlier: Label | None = None) -> Label:
    kind = declaration.kind
    names = kind.fields or [""] * len(kind.leaves)
    node = [
        [name, "object" if leaf.is_object else str(leaf.dtype), leaf.dimensions]
        for name, leaf in zip(names, kind.leaves, strict=True)
    ]
    attributes = {
        name: sorted({_digest(value), *(earlier.attributes.get(name, ()) if earlier else ())})
        for name, value in _attributes(problem)
    }
    return Label("min" if declaration.sign > 0 else "max", node, attributes)


def _attributes(problem: object) -> Iterator[tuple[str, Any]]:
    for name in dir(problem):
        found = getattr(type(problem), name, None)
        if not name.startswith("__") and not (callable(found) or isinstance(found, property)):
            yield (
                name,
                vars(problem).get(name, found)
                if not ismemberdescriptor(found)
                else getattr(problem, name, None),
            )


def _digest(value: Any, depth: int = _MOST_NESTING) -> str:
    """Of plain data. Anything else, such as a solver's handle, counts for nothing."""
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        plain: Any = value.dtype.str, value.shape, xxh3_128_hexdigest(value.tobytes())
    elif isinstance(value, np.generic):
        return _digest(value.item(), 0)
    elif value is None or isinstance(value, int | float | str | bytes):
        plain = hex(value) if isinstance(value, int) else value
    elif depth and isinstance(value, list | tuple | np.ndarray):
        plain = [_digest(item, depth - 1) for item in value]
    elif depth and isinstance(value, Mapping | set | frozenset):
        plain = sorted(
            _digest(item, depth - 1) for item in (value.items() if isinstance(value, Mapping) else value)
        )
    elif depth and is_dataclass(value):
        plain = _digest({field.name: getattr(value, field.name, None) for field in fields(value)}, depth - 1)
    else:
        plain = None
    return xxh3_128_hexdigest(ascii(plain).encode())


def check_alike(then: Label, now: Label, what: str) -> None:
    changed = [
        name
        for name, digests in now.attributes.items()
        if not {*digests} & {*then.attributes.get(name, digests)}
    ]
    parts = ["sense"] * (then.sense != now.sense) + ["type of node"] * (then.node != now.node)
    if parts := parts + [f"attribute `{name}`" for name in changed]:
        raise InputError(f"cannot resume {what}: it is of another problem, whose {parts[0]} differs")


def check_destination(path: str) -> None:
    if looks_remote(path):
        raise InputError(f"cannot write {path}: a search is saved to a local file")
    check_file(path)


def save(stopped: Stopped, path: str) -> None:
    check_destination(path)
    state = stopped.state
    header = {"format": _FORMAT, "version": _VERSION, **stopped.label._asdict(), "visited": state.visited}
    arrays = {"header": np.array(json.dumps(header)), "cost": np.array(state.cost)}
    arrays |= _arrays("open", state.open) | (_arrays("best", state.best) if state.best else {})
    with local_draft(path) as draft, open(draft, "wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def _arrays(group: str, nodes: Nodes) -> dict[str, np.ndarray]:
    arrays = {f"{group}_bounds": nodes.bounds, f"{group}_depths": nodes.depths}
    for field, column in enumerate(nodes.unpacked().columns):
        if column.dtype.hasobject:
            with user_code("pickling the nodes"):
                column = np.frombuffer(pickle.dumps(column.tolist(), protocol=5), np.uint8)
        arrays[f"{group}_{field}"] = column
    return arrays


def load(path: str | os.PathLike[str], label: Label) -> State:
    name = os.fsdecode(path)
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            header = json.loads(arrays["header"].item())
            if header["format"] == _FORMAT and header["version"] != _VERSION:
                raise InputError(f"{name} has format version {header['version']}, which needs a later Shoal")
            check_alike(Label(*(header[field] for field in Label._fields)), label, name)
            best = _nodes("best", arrays, label) if "best_bounds" in arrays else None
            return State(_nodes("open", arrays, label), best, float(arrays["cost"]), header["visited"])
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from None
    except (zipfile.BadZipFile, KeyError, ValueError, TypeError, EOFError, NotImplementedError):
        raise InputError(f"{name} is damaged, or is not a saved search") from None


def _nodes(group: str, arrays: Any, label: Label) -> Nodes:
    columns = []
    for field, (_, dtype, _) in enumerate(label.node):
        column = arrays[f"{group}_{field}"]
        if dtype == "object":
            with user_code("unpickling the nodes"):
                column = np.fromiter(pickle.loads(column), object)
        columns.append(column)
    return Nodes(columns, arrays[f"{group}_bounds"], arrays[f"{group}_depths"])
