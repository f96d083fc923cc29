"""The flags that every job takes, beside its own."""

from argparse import SUPPRESS, Action, ArgumentParser, ArgumentTypeError
from typing import Any, NoReturn

from shoal.errors import InputError
from shoal.mapreduce.compat.mrjob.stand_ins.step import ROLES

_WITHOUT_EFFECT = "--cleanup --cleanup-on-failure --label --owner --local-tmp-dir --num-cores"
_SWITCHES_WITHOUT_EFFECT = (
    "--bootstrap-mrjob --no-bootstrap-mrjob --check-input-paths --no-check-input-paths "
    "--read-logs --no-read-logs"
)
REFUSED = (
    *(
        "--hadoop-version",
        "--libjars",
        "--py-files",
        "--python-bin",
        "--task-python-bin",
        "--setup",
        "--sh-bin",
    ),
    *("--sort-bin", "--spark-args", "--spark-submit-bin", "--step-output-dir"),
)


class Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{self.prog}: {message}")


class _Refuse(Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        parser.error(f"mrjob's option {option_string} is not supported")


class _Assign(Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        name, equals, value = values.partition("=")
        if not equals:
            parser.error(f"{option_string} takes NAME=VALUE, not {values!r}")
        setattr(namespace, self.dest, {**(getattr(namespace, self.dest) or {}), name: value})


def _runner(name: str) -> str:
    if name not in ("local", "inline"):
        raise ArgumentTypeError(f"the runner {name} is not supported; --cluster runs a job on Ray")
    return name


def _paths(text: str) -> list[str]:
    return [path for path in text.split(",") if path]


def add_common_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("args", nargs="*", metavar="INPUT", help="files, globs or folders; by default standard input")
    add("-h", "--help", action="store_true", help="show this message")
    add("-o", "--output-dir", metavar="FOLDER", help="a new folder for part files")
    add("--cat-output", action="store_true", default=None, help="print the output even with -o")
    add("--no-cat-output", "--no-output", dest="cat_output", action="store_false", help="print no output")
    add("-q", "--quiet", action="store_true", help="print no counters")
    add("-D", "--jobconf", action=_Assign, metavar="NAME=VALUE", help="set a property")
    add("--cmdenv", action=_Assign, metavar="NAME=VALUE", help="set an environment variable in tasks")
    for kind in ("files", "dirs", "archives"):
        about = f"{kind} for each task's folder, with commas between them"
        add(f"--{kind}", dest=f"upload_{kind}", action="extend", type=_paths, metavar="PATHS", help=about)
    add(
        "-c",
        "--conf-path",
        dest="conf_paths",
        action="append",
        metavar="FILE",
        help="read this as mrjob.conf",
    )
    add("--no-conf", dest="conf_paths", action="store_const", const=[], help="read no mrjob.conf")
    add("-r", "--runner", type=_runner, help=SUPPRESS)
    add("-v", "--verbose", action="store_true", help=SUPPRESS)
    for flag in _WITHOUT_EFFECT.split():
        add(flag, type=int if flag == "--num-cores" else str, help=SUPPRESS)
    add(*_SWITCHES_WITHOUT_EFFECT.split(), action="store_true", help=SUPPRESS)
    add(*REFUSED, action=_Refuse, dest="_refused", help=SUPPRESS)
    # These tell a job that it is in a task.
    add("--step-num", type=int, default=0, help=SUPPRESS)
    for role in ROLES:
        add(f"--{role}", dest=f"run_{role}", action="store_true", help=SUPPRESS)
    add("--_shipped", action="append", default=[], help=SUPPRESS)
