"""Flags declared once, as the fields of a dataclass, for any command to take as one parameter."""

import dataclasses
import inspect
from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from typing import Annotated, Any

from shoal.cli.flags import Option
from shoal.cli.graph_input import GraphInput
from shoal.cli.terminal import logs_json
from shoal.runtime.engine import Engine
from shoal.runtime.monitor.log import logging_json
from shoal.runtime.monitor.watching import watched

_SECTION = "Engine"


@dataclasses.dataclass
class EngineFlags:
    workers: Annotated[
        int | None, Option(metavar="N", help="Threads. Default: all cores.", section=_SECTION)
    ] = None
    memory: Annotated[
        str | None,
        Option(
            metavar="SIZE",
            help="Such as 4GB; the rest goes to disk. Default: 60% of all.",
            section=_SECTION,
        ),
    ] = None
    scratch: Annotated[
        str | None, Option(metavar="FOLDER", help="Where temporary files go.", section=_SECTION)
    ] = None
    checkpoints: Annotated[
        str | None,
        Option(metavar="FOLDER", help="Keep progress, for a rerun to go on from.", section=_SECTION),
    ] = None
    cluster: Annotated[
        str | None,
        Option(
            metavar="ADDRESS",
            help="A running Ray cluster: HOST:PORT or auto.",
            section=_SECTION,
        ),
    ] = None
    report: Annotated[
        str | None,
        Option(metavar="FILE.html", help="Keep a page that shows what the job does.", section=_SECTION),
    ] = None
    log_json: Annotated[
        bool | None,
        Option("--log-json", help="Write events to standard error.", section=_SECTION),
    ] = None


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show a dataclass parameter as its fields, and run the command under the Engine's flags.

    A field that has the name of one of the command's own parameters gives way to it, and keeps its default.
    """
    own = inspect.signature(command).parameters
    groups = {name: p.annotation for name, p in own.items() if dataclasses.is_dataclass(p.annotation)}

    def fields(group: Any) -> list[inspect.Parameter]:
        return [field for name, field in inspect.signature(group).parameters.items() if name not in own]

    @wraps(command)
    def run(**flags: Any) -> None:
        def gather(group: Any) -> Any:
            return group(**{field.name: flags.pop(field.name) for field in fields(group)})

        gathered = {name: gather(group) for name, group in groups.items()}
        settings = vars(gather(EngineFlags))
        logs_json.set(bool(settings.pop("log_json")))
        with logging_json() if logs_json.get() else nullcontext(), Engine(**settings) as engine:
            if engine.cluster and GraphInput in groups.values():
                _start_workers()
            command(**gathered, **flags)

    flat = [field for name, p in own.items() for field in (fields(groups[name]) if name in groups else [p])]
    flat = [field.replace(kind=field.KEYWORD_ONLY) for field in (*flat, *fields(EngineFlags))]
    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    return run


def _start_workers() -> None:
    """They take a second to start, in which the command imports its libraries and finds its files."""
    from shoal.runtime.group.driver import current_group

    with watched():
        current_group().start()
