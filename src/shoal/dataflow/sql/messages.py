"""DuckDB's errors in the user's terms. They may name parts of the query that the user never wrote."""

import re
from difflib import SequenceMatcher

#: Shoal's own columns, such as "shoal:row", and the partial results of aggregates.
_OWN_COLUMN = r'"?(?:shoal:\w+|(?:partial|state):\d+)"?'
_NO_COLUMN = re.compile(
    r'Referenced column (".*") (?:not found in FROM clause|was not found because).*(?:\n(.*))?'
)
_NO_TABLE = re.compile(r'Referenced table (".*") not found!')
_UNGROUPED = re.compile(r'column (".*"|\S+) must appear in the GROUP BY clause')
_RELATION = re.compile(r'"?\b(?:unnamed_subquery\d*|input_\d+|branch_\d+)\b"?\.')


def for_the_user(message: str) -> str:
    # What follows "LINE" quotes the generated query, and a list of overloads can fill a screen.
    message = re.split(r"\n\nLINE |\n\tCandidate functions:", message)[0].strip()
    message = _RELATION.sub("", message)
    if found := _NO_COLUMN.search(message):
        names = re.findall(r'".*?"(?=, |$)', found[2] or "")
        similar = [name for name in names if _resembles(name, found[1]) and not re.search(_OWN_COLUMN, name)]
        if similar:
            return f"there is no column {found[1]}; did you mean {' or '.join(similar)}?"
        return f"there is no column {found[1]}; if you mean text, put it in single quotes"
    if found := _NO_TABLE.search(message):
        return f"there is no column {found[1]}; a column's name that holds a dot needs double quotes"
    if found := _UNGROUPED.search(message):
        problem = f"the column {found[1]} is neither a key of the group nor inside an aggregate"
        if re.search(_OWN_COLUMN, found[1]):
            problem = "an aggregate cannot stand beside the values of single rows"
        return f"{problem}; to give each row an aggregate of all rows, use a window, as in avg(x) OVER ()"
    return re.sub(rf" (?:when casting )?from source column {_OWN_COLUMN}|^Binder Error: ", "", message)


def without_own_columns(title: str) -> str:
    """An operator's title, for an error."""
    return re.sub(r"(?:, )?shoal:\w+=[^,]*|shoal:\w+(?:, )?", "", title).replace("group by () ", "")


def _resembles(name: str, wanted: str) -> bool:
    """DuckDB suggests the nearest columns, however far they are."""
    return SequenceMatcher(None, name.strip('"').lower(), wanted.strip('"').lower()).ratio() >= 0.6
