"""The command of a built-in algorithm, which is derived from the declaration of its method."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import click

from shoal.api.built_in.declaration import Algorithm, Parameter
from shoal.cli.destination import (
    AnswerFlags,
    Destination,
    VertexFlags,
    VisitFlags,
    standard_output,
    tell_dropped,
)
from shoal.cli.flags import Option
from shoal.cli.graph_input import GraphInput, check_one_pipe
from shoal.errors import InputError
from shoal.runtime.monitor.watching import watched

if TYPE_CHECKING:
    from shoal.api.graph import Graph


def command_for(algorithm: Algorithm) -> Callable[..., None]:
    """A function whose name, docstring and signature describe the command to `Command`."""

    def write_rows(graph: GraphInput, destination: Destination, answer: AnswerFlags, **flags: Any) -> None:
        files = [*graph.files, *_id_files(algorithm, flags).values()]
        check_one_pipe(files)
        destination.deliver(lambda: answer.apply(*_prepare(algorithm, graph, flags)), files)

    def print_number(graph: GraphInput, **flags: Any) -> None:
        with watched():
            _, job = _prepare(algorithm, graph, flags)
            number = job()
        with standard_output():
            print(number)

    command: Any
    if algorithm.returns == "float":
        command, output = print_number, ", and print that number"
    else:
        command, output = write_rows, f": {', '.join(algorithm.columns)}"
        if "id" in algorithm.columns:
            command.__annotations__["answer"] = VertexFlags if algorithm.columns[0] == "id" else VisitFlags
    *groups, _ = inspect.signature(command).parameters.values()
    options = [option for parameter in algorithm.parameters for option in _options(parameter)]
    command.__signature__ = inspect.Signature([*groups, *options])
    command.__name__, command.__doc__ = algorithm.name, f"{algorithm.summary.removesuffix('.')}{output}."
    return command


def _prepare(
    algorithm: Algorithm, graph_input: GraphInput, flags: dict[str, Any]
) -> tuple["Graph", Callable[[], Any]]:
    """Read the inputs. Returns the graph, and a function that runs the algorithm."""
    from shoal.api.graph import counters_of

    arguments = {parameter.name: _argument(parameter, flags) for parameter in algorithm.parameters}
    if algorithm.read_with:
        graph = graph_input.open(**algorithm.read_with(arguments))
    else:
        graph = graph_input.open(weighted=arguments.get("weighted", algorithm.needs_weights))
    for parameter, path in _id_files(algorithm, flags).items():
        from shoal.cli.id_files import read_ids, read_shares

        read = read_shares if parameter.flag.repeats == "share" else read_ids
        arguments[parameter.name] = read(path, graph_input, graph)
    if algorithm.returns != "Result":  # A Result carries these counts to its Destination.
        tell_dropped(counters_of(graph))

    def job() -> Any:
        answer = getattr(graph, algorithm.name)(**arguments)
        return answer.edges if algorithm.returns == "Graph" else answer

    return graph, job


def _id_files(algorithm: Algorithm, flags: dict[str, Any]) -> dict[Parameter, str]:
    """The parameters whose ids come from a file, with its path."""
    files = {}
    for parameter in filter(file_flag_name, algorithm.parameters):
        ids, path = flags[parameter.name], flags[f"{parameter.name}_file"]
        either = f"'{flag_name(parameter)}' or '{file_flag_name(parameter)}'"
        if ids and path is not None:
            raise click.UsageError(f"Give {either}, not both.")
        if path is not None:
            files[parameter] = path
        elif not ids and parameter.default is inspect.Parameter.empty:
            raise click.UsageError(f"Missing option {either}.")
    return files


def file_flag_name(parameter: Parameter) -> str | None:
    """A flag that takes ids has a second one, which reads them from a file."""
    return f"{flag_name(parameter)}-file" if parameter.flag.repeats in ("id", "share") else None


def flag_name(parameter: Parameter) -> str:
    """Such as `--max-iterations`. A switch that is not off by default has a second name, after a slash."""
    word = parameter.name.replace("_", "-")
    has_opposite = parameter.type in (bool, bool | None) and parameter.default is not False
    return parameter.flag.name or (f"--{word}/--no-{word}" if has_opposite else f"--{word}")


def _options(parameter: Parameter) -> list[inspect.Parameter]:
    flag = parameter.flag
    if flag.repeats:
        kind, metavar, parser, _ = REPEATED[flag.repeats]
    else:
        kind, parser = flag.type or parameter.type, None
        metavar = _METAVARS.get(kind)
    text = (flag.help or parameter.help).replace("`", "")
    option = Option(flag_name(parameter), metavar=metavar, parser=parser, help=text)
    annotation = Annotated[kind, option]  # type: ignore[valid-type]
    keyword = partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
    if not (file_flag := file_flag_name(parameter)):
        return [keyword(parameter.name, default=parameter.default, annotation=annotation)]
    shares = ", and perhaps a column share" * (flag.repeats == "share")
    from_file = Option(file_flag, metavar="FILE", help=f"Or a file with a column of such ids{shares}.")
    return [
        keyword(parameter.name, default=None, annotation=annotation),
        keyword(f"{parameter.name}_file", default=None, annotation=Annotated[str | None, from_file]),
    ]


def _argument(parameter: Parameter, flags: dict[str, Any]) -> Any:
    given = flags[parameter.name]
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
_METAVARS = {int: "N", int | None: "N", float: "X", float | None: "X"}
