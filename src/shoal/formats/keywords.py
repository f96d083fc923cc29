"""The fields of ReadOptions as the keywords of a public function, for type checkers and for `help()`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict, TypeVar

from shoal.formats.options import ReadOptions

_Function = TypeVar("_Function", bound=Callable[..., Any])


class ReadKeywords(TypedDict, total=False):
    format: str | None
    header: bool | None
    names: Sequence[str] | None
    types: Mapping[str, Any] | None
    delimiter: str | None
    decimal: str | None
    encoding: str | None
    skip_rows: int
    quote: str | None
    escape: str | None
    sheet: str | int | None
    origin: bool


def shows_read_keywords(function: _Function) -> _Function:
    """Make the function's signature list each keyword with its default, instead of `**keywords`."""
    signature, fields = inspect.signature(function), inspect.signature(ReadOptions).parameters
    *own, _ = signature.parameters.values()
    added = [
        fields[name].replace(kind=inspect.Parameter.KEYWORD_ONLY) for name in ReadKeywords.__annotations__
    ]
    function.__signature__ = signature.replace(parameters=[*own, *added])  # type: ignore[attr-defined]
    return function


def read_options(function_name: str, keywords: ReadKeywords) -> ReadOptions:
    """An unknown keyword is the same error as if the function had listed its keywords."""
    for name in keywords:
        if name not in ReadKeywords.__annotations__:
            raise TypeError(f"{function_name}() got an unexpected keyword argument {name!r}")
    return ReadOptions(**keywords)
