"""The class that jobs derive from. It describes a job, and runs nothing."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Hashable
from typing import IO, Any, ClassVar, NoReturn

from shoal.errors import InputError
from shoal.mapreduce.compat.mrjob.options import Parser, add_common_flags
from shoal.mapreduce.compat.mrjob.stand_ins.protocol import JSONProtocol, RawValueProtocol
from shoal.mapreduce.compat.mrjob.stand_ins.step import HOOKS, ROLES, MRStep, SparkStep
from shoal.mapreduce.compat.mrjob.stand_ins.util import expand_path, log_to_null, log_to_stream

_OF_A_TASK = ("step_num", *(f"run_{role}" for role in ROLES))


class Helped(BaseException):
    """Stops a script that has printed its help. An exit would pass for a failure of the script."""


class MRJob:
    INPUT_PROTOCOL: Any = RawValueProtocol
    INTERNAL_PROTOCOL: Any = JSONProtocol
    OUTPUT_PROTOCOL: Any = JSONProtocol
    HADOOP_INPUT_FORMAT = HADOOP_OUTPUT_FORMAT = PARTITIONER = SORT_VALUES = None
    JOBCONF: dict[str, Any] = {}
    FILES: list[str] = []
    DIRS: list[str] = []
    ARCHIVES: list[str] = []
    LIBJARS: list[str] = []
    _is_task = False
    #: Runs the job, or in a task's process that task. `Script.run` sets it.
    _start: ClassVar[Callable[["MRJob"], None]]
    #: In a task's process, counts are added up here, since a line on standard error for each would be slow.
    _counters: ClassVar[Counter[Hashable] | None] = None

    def __init__(self, args: list[str] | None = None) -> None:
        self._passthru_arg_dests: set[str] = set()
        self._file_arg_dests: set[str] = set()
        self.arg_parser = Parser(os.path.basename(sys.argv[0]), add_help=False)
        self.configure_args()
        self.load_args(sys.argv[1:] if args is None else args)

    @classmethod
    def run(cls) -> None:
        cls().execute()

    def execute(self) -> None:
        MRJob._start(self)

    def run_job(self) -> None:
        MRJob._start(self)

    def make_runner(self) -> NoReturn:
        raise InputError("make_runner() is not supported: name the job's own file, which calls run()")

    def configure_args(self) -> None:
        add_common_flags(self.arg_parser)

    def add_passthru_arg(self, *names: str, **details: Any) -> None:
        self._passthru_arg_dests.add(self.arg_parser.add_argument(*names, **details).dest)

    def add_file_arg(self, *names: str, **details: Any) -> None:
        if details.get("type", str) is not str or details.get("action", "store") not in ("store", "append"):
            raise ValueError("a file argument must store or append a string")
        self._file_arg_dests.add(self.arg_parser.add_argument(*names, **details).dest)

    def pass_arg_through(self, opt_str: str) -> None:
        known = [
            action.dest
            for action in self.arg_parser._actions
            if opt_str in (action.dest, *action.option_strings)
        ]
        if not known:
            raise ValueError(f"there is no argument {opt_str} to pass through")
        self._passthru_arg_dests.add(known[0])

    def load_args(self, args: list[str]) -> None:
        if {"-h", "--help"} & {*args}:
            self.arg_parser.print_help()
            raise Helped
        self.options = self.arg_parser.parse_intermixed_args(args)
        self._is_task = any(getattr(self.options, f"run_{role}") for role in ROLES)
        if not self._is_task:
            return
        # A task sees only what is passed through, and files under the names that they have in its folder.
        names = dict(shipped.rsplit("/", 1) for shipped in self.options._shipped)
        for dest, given in vars(self.options).items():
            if dest in self._file_arg_dests:
                given = [*map(names.get, given, given)] if type(given) is list else names.get(given, given)
            elif dest not in (*self._passthru_arg_dests, *_OF_A_TASK):
                given = [] if dest == "args" else self.arg_parser.get_default(dest)
            setattr(self.options, dest, given)

    def is_task(self) -> bool:
        return self._is_task

    def steps(self) -> list[Any]:
        if hasattr(self, "spark"):
            return [SparkStep()]
        hooks = {name: getattr(self, name) for name in HOOKS}
        parts = {
            name: hook() if name.endswith(("_cmd", "_pre_filter")) else hook
            for name, hook in hooks.items()
            if getattr(hook, "__func__", None) is not _undefined
        }
        return [MRStep(**parts)] if parts else []

    def input_protocol(self) -> Any:
        return self.INPUT_PROTOCOL()

    def internal_protocol(self) -> Any:
        return self.INTERNAL_PROTOCOL()

    def output_protocol(self) -> Any:
        return self.OUTPUT_PROTOCOL()

    def pick_protocols(self, step_num: int, step_type: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
        """Of the mappers and reducers in Python, the first reads the input and the last writes the output."""
        in_python = [
            (number, role)
            for number, step in enumerate(self.steps())
            for role in step.roles(number)
            if role != "combiner" and not step[f"{role}_cmd"]
        ]
        place = (step_num, "mapper" if step_type == "combiner" else step_type)
        if place not in in_python:  # a combiner after a command
            writing = RawValueProtocol()
        else:
            writing = self.output_protocol() if place == in_python[-1] else self.internal_protocol()
        if step_type == "combiner":
            return writing.read, writing.write
        reading = self.input_protocol() if place == in_python[0] else self.internal_protocol()
        return reading.read, writing.write

    def increment_counter(self, group: Any, counter: Any, amount: int = 1) -> None:
        if not isinstance(amount, int):
            raise TypeError(f"a counter's amount must be an integer, not {amount!r}")
        name = str(group).replace(",", ";"), str(counter).replace(",", ";")
        if MRJob._counters is None:
            print(f"reporter:counter:{name[0]},{name[1]},{amount:d}", file=sys.stderr, flush=True)
        else:
            MRJob._counters[name] += amount

    def set_status(self, msg: str) -> None:
        pass

    @classmethod
    def set_up_logging(cls, quiet: bool = False, verbose: bool = False, stream: Any = None) -> None:
        for name in ("mrjob", "__main__"):
            log_to_null(name) if quiet else log_to_stream(name, stream, debug=verbose)

    @property
    def stdout(self) -> IO[bytes]:
        return sys.stdout.buffer

    @property
    def stderr(self) -> IO[bytes]:
        return sys.stderr.buffer

    @classmethod
    def mr_job_script(cls) -> str:
        return str(sys.modules[cls.__module__].__file__)

    def jobconf(self) -> dict[str, Any]:
        return dict(self.JOBCONF)

    def sort_values(self) -> bool | None:
        return self.SORT_VALUES

    def hadoop_input_format(self) -> str | None:
        return self.HADOOP_INPUT_FORMAT

    def hadoop_output_format(self) -> str | None:
        return self.HADOOP_OUTPUT_FORMAT

    def partitioner(self) -> str | None:
        return self.PARTITIONER

    def libjars(self) -> list[str]:
        return self._beside_script("LIBJARS")

    def files(self) -> list[str]:
        return self._beside_script("FILES")

    def dirs(self) -> list[str]:
        return self._beside_script("DIRS")

    def archives(self) -> list[str]:
        return self._beside_script("ARCHIVES")

    def _beside_script(self, attribute: str) -> list[str]:
        if isinstance(paths := getattr(self, attribute), str):
            raise InputError(f"{attribute} must be a list of paths, not one string")
        return [os.path.join(os.path.dirname(self.mr_job_script()), expand_path(path)) for path in paths]


def _undefined(self: MRJob, *arguments: Any) -> NoReturn:
    raise NotImplementedError("a step names a method that the job does not define")


for _hook in HOOKS:
    setattr(MRJob, _hook, _undefined)
