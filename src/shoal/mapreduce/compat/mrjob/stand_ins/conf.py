"""What jobs use to extend the `jobconf()` or `files()` of a base class."""

from collections.abc import Iterable, Mapping
from typing import Any


def combine_dicts(*dicts: Mapping[Any, Any] | None) -> dict[Any, Any]:
    return {name: value for each in dicts for name, value in (each or {}).items()}


def combine_lists(*seqs: Any) -> list[Any]:
    joined: list[Any] = []
    for each in seqs:
        if each is not None:
            joined += each if isinstance(each, Iterable) and not isinstance(each, str | bytes) else [each]
    return joined
