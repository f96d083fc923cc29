"""The `shoal streaming` command."""

from typing import Annotated

from typer import Argument, Context, Exit, echo

from shoal.cli.terminal import tell
from shoal.runtime.monitor.watching import watched


def streaming(
    context: Context,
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
    if words in (["-h"], ["-help"], ["-info"]):
        echo(context.get_help())
        return
    from shoal.mapreduce.commands import counters_text
    from shoal.mapreduce.compat.streaming.arguments import LaunchError
    from shoal.mapreduce.compat.streaming.run import run

    try:
        with watched():
            counters = run(words or [])
    except LaunchError as error:
        tell(f"error: {error}")
        raise Exit(error.status) from None
    if text := counters_text(counters):
        tell(text)
