"""How a parameter is given on the command line: it is `Annotated` with an Option or an Argument."""

import inspect
from collections.abc import Callable
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

import click


class Argument:
    """A positional argument. A list takes all the words that the other arguments leave."""

    def __init__(self, *, help: str, metavar: str | None = None) -> None:
        self.help, self.metavar, self.section = help, metavar, "Arguments"


class Option:
    """A flag, by default named after its parameter. A list is a flag that may be repeated.

    section: the heading that it has in the help.
    parser: reads a value, in the place of the parameter's type.
    """

    def __init__(
        self,
        *names: str,
        help: str,
        metavar: str | None = None,
        section: str = "Options",
        parser: Callable[[str], Any] | None = None,
    ) -> None:
        self.names, self.help, self.metavar, self.section, self.parser = names, help, metavar, section, parser


def click_parameter(parameter: inspect.Parameter) -> click.Parameter:
    kind, declared = get_args(parameter.annotation)
    if get_origin(kind) in (Union, UnionType):
        kind, _ = get_args(kind)  # The other is None.
    if is_list := get_origin(kind) is list:
        (kind,) = get_args(kind)
    settings: dict[str, Any] = {"help": declared.help, "metavar": declared.metavar}
    settings["type"] = click.Choice(get_args(kind)) if get_origin(kind) is Literal else kind
    if parameter.default is parameter.empty:
        settings["required"] = True
    else:
        settings |= {"required": False, "default": parameter.default}
    if kind is str:
        settings["shell_complete"] = _file_names
    if is_list:
        settings["callback"] = lambda context, flag, values: list(values) if values else None
    if isinstance(declared, Argument):
        return click.Argument([parameter.name], nargs=-1 if is_list else 1, **settings)
    if declared.parser:
        settings["type"] = declared.parser
    if kind is bool:
        settings["is_flag"] = True
    names = declared.names or [f"--{parameter.name.replace('_', '-')}"]
    return click.Option([*names, parameter.name], multiple=is_list, show_default=True, **settings)


def _file_names(context: click.Context, parameter: click.Parameter, begun: str) -> list[Any]:
    from click.shell_completion import CompletionItem

    return [CompletionItem(begun, type="file")]
