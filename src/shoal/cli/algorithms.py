"""The command of a built-in algorithm, which is derived from the declaration of its method."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import click

from shoal.api.built_in.declaration import Algorithm, Parameter
from shoal.cli.destination import (
    AnswerFlags,
    Destination,
    TopFlags,
    VertexFlags,
    VisitFlags,
    standard_output,
    tell_dropped,
    write_table,
)
from shoal.cli.flags import Option
from shoal.cli.graph_input import GraphInput, check_one_pipe
from shoal.errors import InputError
from shoal.runtime.monitor.watching import watched
from shoal.runtime.monitor.words import printable

if TYPE_CHECKING:
    from shoal.api.graph import Graph
    from shoal.formats.write.writers import Output

#: A parameter of this name has no flag of its own, and takes the value of the graph's flag.
_SHARED = "invalid"


def command_for(algorithm: Algorithm) -> Callable[..., None]:
    """A function whose name, docstring and signature describe the command to `Command`."""

    def write_rows(graph: GraphInput, destination: Destination, answer: AnswerFlags, **flags: Any) -> None:
        files = [*graph.files, *_id_files(algorithm, flags).values(), *_table_files(algorithm, flags)]
        check_one_pipe(files)
        side_files = _side_files(algorithm, flags, destination, files)
        for path in _table_files(algorithm, flags, only_replaceable=True):
            files.remove(path)

        def job() -> Any:
            opened, run = _prepare(algorithm, graph, flags)

            def run_and_write() -> Any:
                # These go first: once the answer has replaced an input, they could not be made again.
                rows = run()
                for name, file in side_files.items():
                    table = getattr(rows, name)
                    write_table(table.flatten() if answer.flatten else table, file)
                return rows

            return answer.apply(opened, run_and_write)

        if asked := [name for name in _INSTEAD_OF_ROWS if flags.get(name)]:
            if len(asked) > 1 or destination != Destination():
                other = f"--{asked[1]}" if len(asked) > 1 else "the flags that write rows"
                raise click.UsageError(f"--{asked[0]} prints no rows, so it cannot go with {other}.")
            _print(lambda: getattr(job(), asked[0])())
        else:
            destination.deliver(job, files)

    def print_number(graph: GraphInput, **flags: Any) -> None:
        _print(lambda: _prepare(algorithm, graph, flags)[1]())

    command: Any
    if algorithm.returns == "float":
        command, output = print_number, ", and print that number"
    else:
        command, output = write_rows, f": {', '.join(algorithm.columns)}" if algorithm.columns else ""
        if "id" in algorithm.columns:
            has_largest = algorithm.per_vertex and "embedding" not in algorithm.columns
            command.__annotations__["answer"] = VertexFlags if has_largest else VisitFlags
        elif algorithm.returns == "Result" and not algorithm.columns:  # a row for each label
            command.__annotations__["answer"] = TopFlags
    *groups, _ = inspect.signature(command).parameters.values()
    options = [option for parameter in flagged(algorithm) for option in _options(parameter)]
    options += [
        _keyword(name, default=False, annotation=Annotated[bool, Option(help=text, section="Output")])
        for name, text in switches_of(algorithm).items()
    ]
    for name, side in algorithm.side_tables.items():
        option = Option(metavar="FILE", help=side.help, section="Output")
        options.append(_keyword(name, default=None, annotation=Annotated[str | None, option]))
    command.__signature__ = inspect.Signature([*groups, *options])
    command.__name__, command.__doc__ = algorithm.name, f"{algorithm.summary.removesuffix('.')}{output}."
    return command


def flagged(algorithm: Algorithm) -> list[Parameter]:
    """The parameters that have flags of their own."""
    return [parameter for parameter in algorithm.parameters if parameter.name != _SHARED]


def switches_of(algorithm: Algorithm) -> dict[str, str]:
    """The flags that choose what the command gives, with their help."""
    return {**algorithm.other_tables, **(_INSTEAD_OF_ROWS if algorithm.returns == "Table" else {})}


def _print(job: Callable[[], Any]) -> None:
    with watched():
        answer = job()
    with standard_output():
        print("\n".join(map(printable, str(answer).split("\n"))))


def _prepare(
    algorithm: Algorithm, graph_input: GraphInput, flags: dict[str, Any]
) -> tuple["Graph", Callable[[], Any]]:
    """Read the inputs. Returns the graph, and a function that runs the algorithm."""
    from shoal.api.graph import counters_of

    arguments = {parameter.name: _argument(parameter, flags, graph_input) for parameter in flagged(algorithm)}
    if any(parameter.name == _SHARED for parameter in algorithm.parameters):
        arguments[_SHARED] = graph_input.invalid
    if algorithm.read_with:
        graph = graph_input.open(**algorithm.read_with(arguments))
    else:
        graph = graph_input.open(weighted=arguments.get("weighted", algorithm.needs_weights))
    for parameter, path in _id_files(algorithm, flags).items():
        from shoal.cli.id_files import read_ids, read_shares

        if parameter.flag.repeats == "share":
            arguments[parameter.name] = read_shares(path, graph_input, graph)
        else:
            allows_unknown = arguments.get(_SHARED) == "drop"
            arguments[parameter.name] = read_ids(path, graph_input, graph, allows_unknown=allows_unknown)

    def job() -> Any:
        answer = getattr(graph, algorithm.name)(**arguments)
        tell_dropped({**counters_of(graph), **getattr(answer, "counters", {})})
        for name in algorithm.other_tables:
            if flags[name]:
                return getattr(answer, name)
        return answer.edges if algorithm.returns == "Graph" else answer

    return graph, job


def _id_files(algorithm: Algorithm, flags: dict[str, Any]) -> dict[Parameter, str]:
    """The parameters whose ids come from a file, with its path."""
    files = {}
    for parameter in filter(file_flag_name, algorithm.parameters):
        ids, path = flags[_key(parameter)], flags[f"{parameter.name}_file"]
        either = f"'{flag_name(parameter)}' or '{file_flag_name(parameter)}'"
        if ids and path is not None:
            raise click.UsageError(f"Give {either}, not both.")
        if path is not None:
            files[parameter] = path
        elif not ids and parameter.default is inspect.Parameter.empty:
            raise click.UsageError(f"Missing option {either}.")
    return files


def _table_files(algorithm: Algorithm, flags: dict[str, Any], *, only_replaceable: bool = False) -> list[str]:
    paths = [
        flags[_key(parameter)]
        for parameter in algorithm.parameters
        if parameter.flag.takes == "table" and (parameter.flag.is_replaceable or not only_replaceable)
    ]
    return [path for path in paths if path is not None]


def _side_files(
    algorithm: Algorithm, flags: dict[str, Any], destination: Destination, inputs: list[str]
) -> dict[str, "Output"]:
    """The files that were named for side tables, checked before any work is done."""
    files = {}
    for name, side in algorithm.side_tables.items():
        if flags[name] is not None:
            if flags[side.needs] is None:
                raise click.UsageError(f"--{name} needs --{side.needs}.")
            files[name] = destination.side_file(flags[name], f"--{name}", inputs)
    return files


def _key(parameter: Parameter) -> str:
    """The name under which the command gets its flag's value.

    A parameter whose flag has another name, as `target` has `--to`, must not displace the graph's flag.
    """
    is_taken = parameter.flag.name and parameter.name in (field.name for field in fields(GraphInput))
    return f"own_{parameter.name}" if is_taken else parameter.name


def file_flag_name(parameter: Parameter) -> str | None:
    """A flag that takes ids has a second one, which reads them from a file."""
    return f"{flag_name(parameter)}-file" if parameter.flag.repeats in ("id", "share") else None


def flag_name(parameter: Parameter) -> str:
    """Such as `--max-iterations`. A switch that is not off by default has a second name, after a slash."""
    word = parameter.name.replace("_", "-")
    if parameter.flag.repeats:  # Each `--start` gives one of the `starts`.
        word = word.removesuffix("s")
    has_opposite = parameter.type in (bool, bool | None) and parameter.default is not False
    return parameter.flag.name or (f"--{word}/--no-{word}" if has_opposite else f"--{word}")


def _options(parameter: Parameter) -> list[inspect.Parameter]:
    flag = parameter.flag
    if flag.repeats:
        kind, metavar, parser, _ = REPEATED[flag.repeats]
    elif flag.takes:
        kind, metavar, parser = str, TAKEN[flag.takes], None
    else:
        kind, parser = flag.type or parameter.type, None
        metavar = _METAVARS.get(kind)
    text = (flag.help or parameter.help).replace("`", "")
    option = Option(flag_name(parameter), metavar=metavar, parser=parser, help=text)
    annotation = Annotated[kind, option]  # type: ignore[valid-type]
    if not (file_flag := file_flag_name(parameter)):
        return [_keyword(_key(parameter), default=parameter.default, annotation=annotation)]
    shares = ", and perhaps a column share" * (flag.repeats == "share")
    from_file = Option(file_flag, metavar="FILE", help=f"Or a file with a column of such ids{shares}.")
    return [
        _keyword(_key(parameter), default=None, annotation=annotation),
        _keyword(f"{parameter.name}_file", default=None, annotation=Annotated[str | None, from_file]),
    ]


def _argument(parameter: Parameter, flags: dict[str, Any], graph_input: GraphInput) -> Any:
    given = flags[_key(parameter)]
    if given is not None and parameter.flag.takes == "id":
        return _ids([given])[0]
    if given is not None and parameter.flag.takes == "table":
        from shoal.cli.id_files import read_table

        return read_table(given, graph_input, is_answer=parameter.flag.is_answer)
    if not parameter.flag.repeats:
        return given
    return REPEATED[parameter.flag.repeats].to_argument(given) if given else parameter.default


def _number(text: str) -> float:
    """An integer stays one, since a float may not hold it."""
    return int(text) if text.strip().lstrip("+-").isdecimal() else float(text)


def _ids(texts: list[str]) -> list[Any]:
    from shoal.graph.ids.dictionary import IdText

    return [IdText(text) for text in texts]


def _shares(texts: list[str]) -> dict[Any, float]:
    shares: dict[str, float] = {}
    for text in texts:
        vertex, equals, share = text.rpartition("=")
        if not equals:
            vertex, share = text, "1"
        try:
            shares[vertex] = shares.get(vertex, 0.0) + float(share)
        except ValueError:
            raise InputError(
                f"--personalize takes ID or ID=SHARE; for the id {text!r}, write {text + '=1'!r}"
            ) from None
    return dict(zip(_ids(list(shares)), shares.values(), strict=True))


class _Repeated(NamedTuple):
    """A kind of flag that may be repeated. `parser` reads each value, and `to_argument` joins them."""

    type: Any
    metavar: str | None
    parser: Callable[[str], Any] | None
    to_argument: Callable[[list[Any]], Any]


REPEATED = {
    "id": _Repeated(list[str], "ID", None, _ids),
    "share": _Repeated(list[str], "ID[=SHARE]", None, _shares),
    "number": _Repeated(list[float], "X", _number, list),
}
TAKEN = {"id": "ID", "column": "COLUMN", "sql": "SQL", "table": "FILE"}
#: Methods of a lazy Table that a command can call in the place of writing its rows.
_INSTEAD_OF_ROWS = {
    "count": "Print only how many rows there are.",
    "explain": "Print the plan instead of running it.",
}
_keyword = partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
_METAVARS = {int: "N", int | None: "N", float: "X", float | None: "X"}
