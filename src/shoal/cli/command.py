"""Commands made from functions, and their help pages."""

import inspect
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, get_args

import click

from shoal.cli.flag_groups import with_groups
from shoal.cli.flags import click_parameter

_Function = TypeVar("_Function", bound=Callable[..., None])


class Command(click.Command):
    """A function as a command. Its signature gives the flags, and its docstring the help."""

    def __init__(self, function: Callable[..., None], name: str | None = None, **settings: Any) -> None:
        super().__init__(name or function.__name__.replace("_", "-"), help=function.__doc__, **settings)
        self._function = function
        self._sections: dict[str | None, str] = {}

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        # Only the command that is run or explained pays for its flags.
        if self.callback is None:
            self.callback = with_groups(self._function)
            declared = inspect.signature(self.callback).parameters
            self.params = [click_parameter(parameter) for parameter in declared.values()]
            self._sections = {name: get_args(each.annotation)[1].section for name, each in declared.items()}
        return super().get_params(ctx)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Click would keep only the last value, so that a file or a condition would be dropped in silence.
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for flag, count in Counter(given).items():
            takes_one = isinstance(flag, click.Option) and not (flag.multiple or flag.is_flag)
            if takes_one and count > 1 and not ctx.resilient_parsing:
                raise click.UsageError(f"{flag.opts[0]} takes one value, but was given {count} times.", ctx)
        return super().parse_args(ctx, args)

    def format_arguments(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """They are a section of `format_options`."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        entries = [
            (self._sections.get(parameter.name, "Options"), record)
            for parameter in self.get_params(ctx)
            if (record := parameter.get_help_record(ctx))
        ]
        _write_sections(formatter, entries, first=("Arguments", "Options"))


class Menu(click.Group):
    """A choice of commands, which its help lists under headings in the order that they were added."""

    def __init__(self, name: str, **settings: Any) -> None:
        super().__init__(name, **settings)
        self._sections: dict[str | None, str] = {}

    def add(self, command: click.Command, section: str) -> None:
        self.add_command(command)
        self._sections[command.name] = section

    def offers(self, section: str = "Commands", **settings: Any) -> Callable[[_Function], _Function]:
        """A decorator that adds a function as a command."""

        def add_function(function: _Function) -> _Function:
            self.add(Command(function, **settings), section)
            return function

        return add_function

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        entries = [
            (self._sections[name], (name, (command.help or "").partition("\n")[0]))
            for name, command in self.commands.items()
        ]
        _write_sections(formatter, entries)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # Click would print "Aborted!".
            ctx.exit(130)


def _write_sections(
    formatter: click.HelpFormatter, entries: list[tuple[str, tuple[str, str]]], first: Iterable[str] = ()
) -> None:
    for heading in dict.fromkeys([*first, *(section for section, _ in entries)]):
        if rows := [row for section, row in entries if section == heading]:
            with formatter.section(heading):
                formatter.write_dl(rows)
