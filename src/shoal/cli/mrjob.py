"""The `shoal mrjob` command."""

import dataclasses
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Any

import click

from shoal.cli.destination import standard_output
from shoal.cli.flag_groups import EngineFlags
from shoal.cli.flags import Argument
from shoal.cli.terminal import tell
from shoal.errors import InputError
from shoal.runtime.monitor.watching import watched


def mrjob(
    job: Annotated[str, Argument(metavar="JOB.py", help="A file that runs a subclass of MRJob.")],
    arguments: Annotated[
        list[str] | None,
        Argument(
            metavar="[INPUT]... [-o FOLDER]",
            help="As for mrjob, with the job's own flags; JOB.py -h lists them. "
            "Default: from standard input to standard output.",
        ),
    ] = None,
) -> None:
    """Run a job that was written for mrjob, unchanged."""
    context = click.get_current_context()
    if job == "-h":
        print(context.get_help())
        return
    if job.startswith("-"):
        raise InputError(f"the job's file must come before {job}")

    from shoal.formats.fs.apart import check_apart
    from shoal.formats.fs.commit import check_folder
    from shoal.formats.fs.drafts import ONLY_NEW
    from shoal.mapreduce.commands import counters_text
    from shoal.mapreduce.compat.mrjob.driver import run
    from shoal.mapreduce.compat.mrjob.plan import JobPlan, launch
    from shoal.mapreduce.compat.mrjob.stand_ins.job import Helped

    def run_plan(plan: JobPlan) -> None:
        if plan.output:
            check_apart(plan.output, [job, *plan.inputs])
            check_folder(plan.output, ONLY_NEW)
        with watched(shows_line=not (plan.is_quiet or plan.prints_output)):
            counters = run(plan, _show)
        for number, text in enumerate(map(counters_text, counters), 1):
            if text and not plan.is_quiet:
                tell(f"step {number} of {len(counters)}: {text}")

    given = [flag.name for flag in dataclasses.fields(EngineFlags) if context.params[flag.name] is not None]
    with suppress(Helped):
        launch(job, arguments or [], run_plan, [f"--{name.replace('_', '-')}" for name in given])


def _show(blocks: Iterable[Any]) -> None:
    with standard_output():
        sys.stdout.flush()  # what the script has printed goes first
        sys.stdout.buffer.writelines(blocks)
