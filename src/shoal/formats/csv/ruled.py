"""The lines that SQL shells and Markdown draw around a table's rows."""

import re

_RULE = r"(?=[^\r\n]*(?:--|==))[-+=|:][-+=|:,; \t]*+"
#: As psql, sqlcmd and MySQL end a table.
_ROW_COUNT = r"\(\d+ rows?(?: affected)?\)|\d+ rows? in set\b[^\r\n]*"
_DRAWN = re.compile(f"{_RULE}|{_ROW_COUNT}")
_DRAWN_LINES = re.compile(rf"(?<![^\r\n])[ \t]*+({_DRAWN.pattern})[ \t]*(?=[\r\n])".encode())


def is_drawn(line: str) -> bool:
    return _DRAWN.fullmatch(line.strip()) is not None


def drawn_starts(data: bytes) -> list[int]:
    return [found.start(1) for found in _DRAWN_LINES.finditer(data)]
