"""The `shoal streaming` command."""

from typing import Annotated

import click

from shoal.cli.flags import Argument
from shoal.cli.terminal import tell
from shoal.runtime.monitor.watching import watched


def streaming(
    words: Annotated[
        list[str] | None, Argument(metavar="HADOOP_OPTIONS", help="As above, in any order.")
    ] = None,
) -> None:
    """Run a Hadoop Streaming job, from Hadoop's own options.

    \b
    -input PATH         Files, folders or globs. May be repeated.
    -output FOLDER      It must not exist.
    -mapper COMMAND     Run with no shell, in a folder of its own.
    -combiner COMMAND   A reducer for one mapper's output.
    -reducer COMMAND    Or NONE, or aggregate.
    -numReduceTasks N   The number of part files. Default: 1.
    -files A,B#NAME     Put in each task's folder. Also -file.
    -archives A,B#NAME  Unpacked in each task's folder.
    -cmdenv NAME=VALUE  An environment variable for the commands.
    -D NAME=VALUE       A Hadoop property. Also -jobconf.
    -partitioner CLASS  KeyFieldBasedPartitioner.

    Example: shoal streaming -input books -output counts -mapper "fmt -1" -reducer "uniq -c"
    """
    context = click.get_current_context()
    if words in (["-h"], ["-help"], ["-info"]):
        print(context.get_help())
        return
    from shoal.mapreduce.commands import counters_text
    from shoal.mapreduce.compat.streaming.arguments import LaunchError
    from shoal.mapreduce.compat.streaming.run import run

    try:
        with watched():
            counters = run(words or [])
    except LaunchError as error:
        tell(f"error: {error}")
        context.exit(error.status)
    if text := counters_text(counters):
        tell(text)
