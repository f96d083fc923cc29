"""Telling local paths from URLs."""

import os
import re

PathName = str | os.PathLike[str]

SCHEME = "s3://"


def is_remote(path: PathName) -> bool:
    return os.fsdecode(path).startswith(SCHEME)


def looks_remote(path: PathName) -> bool:
    """Any URL, and what `pathlib` leaves of one for S3."""
    return bool(re.match(r"\w+://|s3:/", os.fsdecode(path)))


def absolute(path: PathName) -> str:
    """A name that does not depend on the working folder."""
    name = os.fsdecode(path)
    return name if is_remote(name) or os.path.isabs(name) else os.path.join(os.getcwd(), name)


def normalized(path: str) -> str:
    """Absolute, and without steps such as `..`, which a URL cannot have."""
    return path if is_remote(path) else os.path.abspath(path)


def root_of(path: str) -> str:
    """What stands before the first folder's name."""
    return SCHEME if is_remote(path) else "/" if path.startswith("/") else ""


def as_url(path: str) -> str:
    return path if is_remote(path) else f"file://{path}"
