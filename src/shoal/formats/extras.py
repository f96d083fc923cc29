"""The libraries that only some formats and conversions need."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from shoal.errors import InputError, ShoalError


def library(name: str, label: str, *, is_in_extra: bool = True) -> Any:
    """The module that the file, or the call, named by `label` needs."""
    try:
        return import_module(name)
    except ImportError:
        package = name.partition(".")[0]
        extra = ", which is in the extra `formats`: in a checkout of Shoal, run pip install '.[formats]'"
        remedy = extra if is_in_extra else f": pip install {package}"
        raise ShoalError(f"{label} needs {package}{remedy}") from None


@contextmanager
def parsing(label: str, what: str) -> Iterator[None]:
    """Turn a library's complaint into an error that names the file. A damaged file can raise any class."""
    try:
        yield
    except BaseException as error:
        # A panic in Rust is no Exception.
        is_complaint = isinstance(error, Exception) or type(error).__name__ == "PanicException"
        if not is_complaint or isinstance(error, ShoalError | MemoryError):
            raise
        reason = f"unexpected {error}" if isinstance(error, KeyError) else str(error).strip()
        raise InputError(f"cannot read {label} as {what}: {reason[:300] or 'it is damaged'}") from None
