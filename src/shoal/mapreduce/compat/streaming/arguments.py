"""Hadoop Streaming's command line, and the status of a job that cannot start."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from shoal.errors import InputError
from shoal.mapreduce.compat.streaming.globs import alternatives, split_at_commas

_SINGLE = (
    *("-output", "-mapper", "-combiner", "-reducer", "-numReduceTasks"),
    *("-partitioner", "-inputformat", "-outputformat", "-io"),
)
_REPEATED = ("-D", "-jobconf", "-cmdenv", "-files", "-archives")
_OF_MANY_WORDS = ("-input", "-file", "-cacheFile", "-cacheArchive")
_IGNORED = ("-verbose", "-debug")
_REFUSED = (
    *("-conf", "-additionalconfspec", "-fs", "-dfs", "-jt", "-libjars", "-tokenCacheFile"),
    *("-inputreader", "-lazyOutput", "-background", "-mapdebug", "-reducedebug"),
)


class LaunchError(InputError):
    """The input or the output is at fault. Wrong arguments and a failed job end with 1."""

    # Hadoop has 2 and 4 for a bad input and an existing output, but in fact reports both with this.
    status = 5


@dataclass(frozen=True)
class Arguments:
    #: Each is a list of globs, with commas between them.
    inputs: list[str]
    output: str
    #: The other options that take one value.
    options: dict[str, str]
    properties: list[tuple[str, str]]
    variables: dict[str, str]
    files: list[str]
    archives: list[str]


def parse(words: Sequence[str]) -> Arguments:
    given = _by_option(words)
    for option in ("-input", "-output"):
        if not any(given[option]):
            raise InputError(f"{option} is required")
    for option in _SINGLE:
        if len(set(given[option])) > 1:
            raise InputError(f"{option} is given twice, as {given[option][0]!r} and {given[option][-1]!r}")

    def paths(*options: str) -> list[str]:
        return [path for option in options for listed in given[option] for path in _paths_in(listed)]

    def assignments(*options: str) -> list[tuple[str, str]]:
        return [_assignment(option, text) for option in options for text in given[option]]

    return Arguments(
        given["-input"],
        without_scheme(given.pop("-output")[0]),
        {option: given[option][0] for option in _SINGLE if given[option]},
        assignments("-D", "-jobconf"),
        dict(assignments("-cmdenv")),
        paths("-files", "-file", "-cacheFile"),
        paths("-archives", "-cacheArchive"),
    )


def _by_option(words: Sequence[str]) -> defaultdict[str, list[str]]:
    given = defaultdict[str, list[str]](list)
    rest, last = iter(words), ""
    for word in rest:
        if not word.startswith("-"):
            if last not in _OF_MANY_WORDS:
                raise InputError(f"unexpected argument {word!r}; a command with arguments needs quotes")
            given[last].append(word)
            continue
        last = word.removeprefix("-") if word.startswith("--") else word
        if last in (*_SINGLE, *_REPEATED, *_OF_MANY_WORDS):
            if (value := next(rest, None)) is None:
                raise InputError(f"{word} needs a value")
            given[last].append(value)
        elif word.startswith("-D"):
            given["-D"].append(word[2:])
        elif last in _REFUSED:
            raise InputError(f"{word} is not supported")
        elif last not in _IGNORED:
            raise InputError(f"there is no option {word}; see shoal streaming --help")
    return given


def _assignment(option: str, text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name.strip() and equals):
        raise InputError(f"{option} takes NAME=VALUE, not {text!r}")
    return name.strip(), value


def _paths_in(listed: str) -> list[str]:
    """Commas part paths, and `{a,b}` stands for each of a and b."""
    if os.path.lexists(listed):
        return [listed]
    paths = (path for part in split_at_commas(listed) if part for path in dict.fromkeys(alternatives(part)))
    return list(map(without_scheme, paths))


def without_scheme(path: str) -> str:
    return re.sub(r"^file:(//)?(?=/)", "", path)


def words_of(command: str) -> list[str]:
    """As Hadoop cuts a command: a quote also ends a word, and a backslash means nothing."""
    found = re.findall(r"""'([^']*)'?|"([^"]*)"?|([^ '"]+)""", command)
    return [word for word in map("".join, found) if word]
