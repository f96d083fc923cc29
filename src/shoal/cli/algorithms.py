"""The command of a built-in algorithm, which is derived from the declaration of its method."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from shoal.api.built_in.declaration import Algorithm, Parameter
from shoal.cli.destination import Destination, standard_output, tell_dropped
from shoal.cli.flags import Option
from shoal.cli.graph_input import GraphInput
from shoal.errors import InputError
from shoal.runtime.monitor.watching import watched


def command_for(algorithm: Algorithm) -> Callable[..., None]:
    """A function whose name, docstring and signature describe the command to `Command`."""

    def write_rows(graph: GraphInput, destination: Destination, **flags: Any) -> None:
        destination.deliver(lambda: _run(algorithm, graph, flags), graph.files)

    def print_number(graph: GraphInput, **flags: Any) -> None:
        with watched():
            number = _run(algorithm, graph, flags)
        with standard_output():
            print(number)

    command: Any
    if algorithm.returns == "float":
        command, output = print_number, ", and print that number"
    else:
        command, output = write_rows, f": {', '.join(algorithm.columns)}"
    *groups, _ = inspect.signature(command).parameters.values()
    command.__signature__ = inspect.Signature([*groups, *map(_option, algorithm.parameters)])
    command.__name__, command.__doc__ = algorithm.name, f"{algorithm.summary.removesuffix('.')}{output}."
    return command


def _run(algorithm: Algorithm, graph_input: GraphInput, flags: dict[str, Any]) -> Any:
    from shoal.api.graph import counters_of

    arguments = {parameter.name: _argument(parameter, flags) for parameter in algorithm.parameters}
    if algorithm.read_with:
        graph = graph_input.open(**algorithm.read_with(arguments))
    else:
        graph = graph_input.open(weighted=arguments.get("weighted", algorithm.needs_weights))
    if algorithm.returns != "Result":  # A Result carries these counts to its Destination.
        tell_dropped(counters_of(graph))
    answer = getattr(graph, algorithm.name)(**arguments)
    return answer.edges if algorithm.returns == "Graph" else answer


def flag_name(parameter: Parameter) -> str:
    """Such as `--max-iterations`. A switch that is not off by default has a second name, after a slash."""
    word = parameter.name.replace("_", "-")
    has_opposite = parameter.type in (bool, bool | None) and parameter.default is not False
    return parameter.flag.name or (f"--{word}/--no-{word}" if has_opposite else f"--{word}")


def _option(parameter: Parameter) -> inspect.Parameter:
    flag = parameter.flag
    if flag.repeats:
        kind, metavar, parser, _ = REPEATED[flag.repeats]
    else:
        kind, parser = flag.type or parameter.type, None
        metavar = _METAVARS.get(kind)
    text = (flag.help or parameter.help).replace("`", "")
    option = Option(flag_name(parameter), metavar=metavar, parser=parser, help=text)
    annotation = Annotated[kind, option]  # type: ignore[valid-type]
    return inspect.Parameter(
        parameter.name, inspect.Parameter.KEYWORD_ONLY, default=parameter.default, annotation=annotation
    )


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
