"""Hadoop's lists of paths and its globs, which differ from the shell's and from Python's.

`[^a]` and `[!a]` both negate, a backslash escapes, `{a,b}` matches whichever exist, `**` is no more than `*`,
and a wildcard matches a leading dot.
"""

import os
import re
from collections.abc import Iterator

from shoal.errors import InputError
from shoal.formats.fs.paths import root_of
from shoal.formats.fs.trees import Tree

#: An escaped character, a set of characters, or any one character.
_TOKEN = re.compile(r"\\.|\[[!^]?+\]?+(?:\\.|[^]\\])*\]|.", re.DOTALL)
_WILDCARDS = {"*": ".*", "?": "."}


def split_at_commas(text: str) -> list[str]:
    """Those inside braces belong to a glob."""
    parts, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token == "{") - (token == "}" and depth > 0)
        if token == "," and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return parts


def alternatives(pattern: str, holding: str = "") -> list[str]:
    """The patterns that its groups stand for, of those groups that hold this text."""
    start = depth = 0
    for token in _TOKEN.finditer(pattern):
        if token[0] == "{":
            start, depth = start if depth else token.start(), depth + 1
        elif token[0] == "}" and depth:
            depth -= 1
            if not depth and holding in (group := pattern[start + 1 : token.start()]):
                choices = (
                    pattern[:start] + choice + pattern[token.end() :] for choice in split_at_commas(group)
                )
                return [expanded for choice in choices for expanded in alternatives(choice, holding)]
    return [pattern]


def has_wildcard(pattern: str) -> bool:
    return any(token[0] in "*?[{" for token in _TOKEN.findall(pattern))


def matches(pattern: str, tree: Tree) -> Iterator[str]:
    """As in Hadoop, a path that two choices match comes twice only if their group holds a slash."""
    for flat in alternatives(pattern, holding="/"):
        root = root_of(flat)
        yield from _below(root, [step for step in flat.removeprefix(root).split("/") if step], tree)


def _below(path: str, steps: list[str], tree: Tree) -> Iterator[str]:
    if not steps:
        if tree.is_folder(path) or tree.exists(path):  # the first recovers a folder that was being replaced
            yield path
        return
    choices = alternatives(steps[0])
    if not any(map(has_wildcard, choices)):
        names = {re.sub(r"\\(.)", r"\1", choice) for choice in choices if choice}
    elif tree.is_folder(path or "."):
        patterns = list(map(_compiled, choices))
        names = {
            name
            for name in tree.names_in(path or ".")
            if any(pattern.fullmatch(name) for pattern in patterns)
        }
    else:
        return
    for name in sorted(names):
        yield from _below(os.path.join(path, name), steps[1:], tree)


def _compiled(glob: str) -> re.Pattern[str]:
    tokens = _TOKEN.findall(glob)
    try:
        if unclosed := {"[", "{", "\\"}.intersection(tokens):
            raise re.error(f"nothing closes its {min(unclosed)}")
        return re.compile("".join(map(_translated, tokens)), re.DOTALL)
    except re.error as error:
        raise InputError(f"{glob} is not a valid glob: {error.msg}") from None


def _translated(token: str) -> str:
    if token.startswith("["):
        return re.sub(r"^\[!", "[^", token)
    return _WILDCARDS.get(token) or re.escape(token[-1])
