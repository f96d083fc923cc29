"""Write the manual's tables of algorithms and their commands from the declarations. `make docs` runs this."""

import inspect
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from shoal.api.built_in import ALGORITHMS, FAMILIES, BuiltIn
from shoal.api.built_in.declaration import Algorithm, Parameter
from shoal.cli.algorithms import REPEATED, TAKEN, file_flag_name, flag_name, flagged, switches_of

DOCS = Path(__file__).parent


def current_pages() -> dict[Path, str]:
    """Each page that has such tables, as it should be."""
    tables = {
        DOCS / "algorithms.md": {name: _family_tables(family) for name, family in FAMILIES.items()},
        DOCS / "commands.md": {"Commands": _command_table()},
    }
    return {page: _with_tables(page, named) for page, named in tables.items()}


def _with_tables(page: Path, tables: dict[str, str]) -> str:
    text = page.read_text(encoding="utf-8")
    for name, table in tables.items():
        begin, end = f"<!-- {name}: written by make docs -->", f"<!-- end of {name} -->"
        if begin not in text or end not in text:
            raise SystemExit(f"{page} needs the lines {begin} and {end}")
        text = f"{text.partition(begin)[0]}{begin}\n\n{table}\n\n{end}{text.partition(end)[2]}"
    return text


def _family_tables(family: list[Algorithm]) -> str:
    methods = [
        [f"`{_call(algorithm)}`", _answer(algorithm), f"{algorithm.summary} {algorithm.definition}"]
        for algorithm in family
    ]
    users = defaultdict(list)
    for algorithm in family:
        for parameter in algorithm.parameters:
            users[parameter.name, parameter.help].append(algorithm.name)
    parameters = [[f"`{name}`", _listed(names), text] for (name, text), names in users.items()]
    tables = [_table(["Method", "Columns", "Definition"], methods)]
    if parameters:
        tables.append(_table(["Parameter", "Of", "Meaning"], parameters))
    return "\n\n".join(tables)


def _call(algorithm: Algorithm) -> str:
    """The signature without its types, and with the defaults as one would type them."""
    _, *parameters = inspect.signature(getattr(BuiltIn, algorithm.name)).parameters.values()
    untyped = inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters])
    return algorithm.name + re.sub(r"(?<=\de-)0", "", str(untyped).replace("'", '"'))


def _answer(algorithm: Algorithm) -> str:
    return (
        _columns(algorithm)
        if algorithm.returns in ("Result", "Table")
        else f"It returns a {algorithm.returns}"
    )


def _columns(algorithm: Algorithm) -> str:
    return _listed(algorithm.columns) or "Those that the arguments name"


def _command_table() -> str:
    outputs = {"Graph": "{} and the edges' columns", "float": "It prints one number"}
    rows = [
        [
            f"`{algorithm.name.replace('_', '-')} GRAPH`",
            outputs.get(algorithm.returns, "{}").format(_columns(algorithm)),
            _listed(
                [flag for parameter in flagged(algorithm) for flag in _flags(parameter)]
                + [f"--{name}" for name in switches_of(algorithm)]
                + [f"--{name} FILE" for name in algorithm.side_tables]
            ),
        ]
        for algorithm in ALGORITHMS
    ]
    return _table(["[Algorithm](algorithms.md)", "Columns", "Own flags"], rows)


def _flags(parameter: Parameter) -> list[str]:
    if parameter.flag.repeats:
        repeated = f"{flag_name(parameter)} {REPEATED[parameter.flag.repeats].metavar} ..."
        return [repeated, f"{from_file} FILE"] if (from_file := file_flag_name(parameter)) else [repeated]
    if parameter.flag.takes:
        return [f"{flag_name(parameter)} {TAKEN[parameter.flag.takes]}"]
    return flag_name(parameter).split("/")


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return " ".join(" | ".join(["", *(cell.replace("|", r"\|") for cell in cells), ""]).split())

    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


if __name__ == "__main__":
    for page, text in current_pages().items():
        page.write_text(text, encoding="utf-8")
