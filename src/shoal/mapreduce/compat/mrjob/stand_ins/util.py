"""The small helpers that jobs import."""

import logging
import os
import shlex
from collections.abc import Iterable
from typing import IO, Any

shlex_split = shlex.split


def cmd_line(args: Iterable[Any]) -> str:
    return shlex.join(map(str, args))


def expand_path(path: str) -> str:
    return path and os.path.expanduser(os.path.expandvars(path))


def file_ext(filename: str) -> str:
    """From the first dot that does not begin the name, as in ".tar.gz"."""
    return "".join(filename.lstrip(".").partition(".")[1:])


def log_to_null(name: str | None = None) -> None:
    logging.getLogger(name).addHandler(logging.NullHandler())


def log_to_stream(
    name: str | None = None,
    stream: IO[str] | None = None,
    format: str | None = None,
    level: int | None = None,
    debug: bool = False,
) -> None:
    handler, logger = logging.StreamHandler(stream), logging.getLogger(name)
    handler.setFormatter(logging.Formatter(format))
    logger.addHandler(handler)
    logger.setLevel((logging.DEBUG if debug else logging.INFO) if level is None else level)
