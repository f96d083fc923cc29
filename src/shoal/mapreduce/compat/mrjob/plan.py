"""What a job and its command line ask for. All that cannot be done is refused here, before any work."""

import os
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from shoal.errors import InputError, warn
from shoal.mapreduce.commands import Shipped, digests, shipped
from shoal.mapreduce.compat.mrjob.conf_files import add_configured
from shoal.mapreduce.compat.mrjob.faults import job_code
from shoal.mapreduce.compat.mrjob.script import Script
from shoal.mapreduce.compat.mrjob.stand_ins.conf import combine_dicts
from shoal.mapreduce.compat.mrjob.stand_ins.job import MRJob
from shoal.mapreduce.compat.mrjob.stand_ins.step import MRStep
from shoal.mapreduce.compat.mrjob.stand_ins.util import cmd_line, expand_path
from shoal.mapreduce.compat.mrjob.task import Substep
from shoal.mapreduce.property_names import NEW_NAMES

_NEVER_CALLED = ("run_mapper", "run_combiner", "run_reducer", "map_pairs", "combine_pairs", "reduce_pairs")
_GONE_FROM_MRJOB = ("configure_options", "load_options")
# Hadoop would sort, partition or write differently.
_ONLY_ON_HADOOP = (
    "stream.map.",
    "stream.reduce.",
    "stream.num.",
    "mapreduce.partition.",
    "mapreduce.job.output.",
    "mapreduce.output.",
)


class PlannedStep(NamedTuple):
    parts: Mapping[str, Substep]
    reducers: int | None
    reads_whole_files: bool


@dataclass(frozen=True)
class JobPlan:
    steps: Sequence[PlannedStep]
    files: list[Shipped]
    inputs: list[str]
    output: str | None
    prints_output: bool
    is_quiet: bool


def launch(
    path: str, arguments: Sequence[str], run: Callable[[JobPlan], None], taken: Collection[str] = ()
) -> None:
    """Run the job's script, in which `run` stands for mrjob's runner.

    taken: the flags that the command kept for itself.
    """
    script, import_path = Script.read(path), sys.path[:]

    def start(job: MRJob) -> None:
        with job_code(f"setting up {os.path.basename(path)}"):
            _check(job, taken)
            plan = _plan_of(job, script, arguments)
        if not plan.steps:
            raise InputError(f"{path} has no steps: it needs a mapper, a reducer or steps()")
        # Workers inherit the import path, and a module beside the job must not hide one of Shoal's libraries.
        jobs_path, sys.path = sys.path, import_path[:]
        try:
            run(plan)
        finally:
            sys.path = jobs_path

    script.run(arguments, start)


def _plan_of(job: MRJob, script: Script, arguments: Sequence[str]) -> JobPlan:
    add_configured(options := job.options)
    files, paths, names = _files(job, script)
    beside = {name: os.path.join(os.path.dirname(script.path), name) for name in paths}
    if any(
        os.path.exists(neighbor) and os.path.realpath(neighbor) != os.path.realpath(paths[name])
        for name, neighbor in beside.items()
    ):
        script = replace(script, is_shadowed=True)
    passed = [*(f"--_shipped={given}/{name}" for given, name in names.items()), *arguments]
    part = partial(Substep, script, passed, options.cmdenv, bool(job.sort_values()), digests(files), paths)
    steps = []
    for number, step in enumerate(job.steps()):
        if not isinstance(step, MRStep):
            raise InputError(f"step {number + 1} must be an MRStep, not {type(step).__name__}")
        if number and step["mapper_raw"]:
            raise InputError(f"step {number + 1} has mapper_raw, which only the first step can have")
        properties = _properties(
            combine_dicts(options.conf_jobconf, job.jobconf(), options.jobconf, step["jobconf"])
        )
        parts = {role: part(number, role, properties, *_calls(step, role)) for role in step.roles(number)}
        steps.append(PlannedStep(parts, _reducers(properties), bool(step["mapper_raw"])))
    prints = not options.output_dir if options.cat_output is None else options.cat_output
    inputs = [name.removeprefix("file://") for name in options.args] or ["-"]
    return JobPlan(steps, files, inputs, options.output_dir, prints, options.quiet)


def _check(job: MRJob, taken: Collection[str]) -> None:
    for name in ("hadoop_input_format", "hadoop_output_format", "partitioner"):
        if java_class := getattr(job, name)():
            raise InputError(f"{name.upper()} is not supported: {java_class} is a Java class")
    for name in (*_NEVER_CALLED, *_GONE_FROM_MRJOB):
        if hasattr(job, name):
            raise InputError(f"a job that defines {name}() is not supported: it would never be called")
    for name in ("run_job", "make_runner"):
        if getattr(type(job), name) is not getattr(MRJob, name):
            raise InputError(f"a job that defines {name}() is not supported: Shoal is the runner")
    for flag in taken:
        if flag in job.arg_parser._option_string_actions:
            raise InputError(f"both Shoal and the job take {flag}; put the job's arguments after --")
    if job.is_task():
        raise InputError("--mapper, --combiner and --reducer are not supported: Shoal runs whole jobs")


def _files(job: MRJob, script: Script) -> tuple[list[Shipped], dict[str, str], dict[str, str]]:
    """Also gives the path behind each name in a task's folder, and each file argument's name there."""
    files: dict[str, Shipped] = {}
    paths: dict[str, str] = {}

    def ship(spec: str, is_archive: bool = False) -> str:
        file = first = shipped(expand_path(spec), is_archive=is_archive)
        stem, dot, ending = first.name.partition(".")
        count = 0
        while files.setdefault(file.name, file) != file:
            if "#" in spec:
                raise InputError(f"two files for the tasks are named {file.name}")
            count += 1
            file = first._replace(name=f"{stem}-{count}{dot}{ending}")
        paths.setdefault(file.name, expand_path(spec).partition("#")[0])
        return file.name

    options = job.options
    for spec in (*(options.upload_files or ()), *job.files(), *(options.upload_dirs or ()), *job.dirs()):
        ship(spec)
    for spec in (*(options.upload_archives or ()), *job.archives()):
        ship(spec, is_archive=True)
    names = {}
    for dest in sorted(job._file_arg_dests):
        given = getattr(options, dest)
        for spec in given if isinstance(given, list) else [given]:
            # A default may name a file that only FILES provides, or none.
            if spec and (given != job.arg_parser.get_default(dest) or os.path.isfile(spec)):
                names[spec] = ship(spec)
    own = Shipped(os.path.basename(script.path), script.sources[script.path], False)
    files.setdefault(own.name, own)
    paths.setdefault(own.name, script.path)
    return list(files.values()), paths, names


def _calls(step: MRStep, role: str) -> tuple[str | None, str | None, bool]:
    """The substep's command, its filter, and whether it is `mapper_raw`."""
    if not isinstance(command := step[f"{role}_cmd"], str | None):
        command = cmd_line(command)
    return command, step[f"{role}_pre_filter"], role == "mapper" and bool(step["mapper_raw"])


def _properties(given: Mapping[str, Any]) -> dict[str, str]:
    properties = {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in given.items()
        if value is not None
    }
    for name in properties:
        if NEW_NAMES.get(name, name).startswith(_ONLY_ON_HADOOP):
            warn(f"the property {name} has no effect, as in mrjob's local runner")
    return properties


def _reducers(properties: Mapping[str, str]) -> int | None:
    name = "mapreduce.job.reduces"
    count = {NEW_NAMES.get(name, name): value for name, value in properties.items()}.get(name, "0")
    if not count.removeprefix("-").isdecimal():
        raise InputError(f"{name} must be a whole number, not {count!r}")
    return max(0, int(count)) or None
