"""From a command line to a finished job. Whatever can be refused is, before a task starts."""

import os
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from shoal.dataflow.execution.stages import Stages
from shoal.errors import InputError, ProgramError
from shoal.formats.fs.commit import make_parent, output_exists
from shoal.formats.fs.paths import normalized
from shoal.mapreduce.commands import Shipped, digests, shipped
from shoal.mapreduce.compat.lines import TAB, KeySplitter
from shoal.mapreduce.compat.streaming.aggregate import AggregateCombiner, AggregateReducer
from shoal.mapreduce.compat.streaming.arguments import Arguments, LaunchError, parse, words_of
from shoal.mapreduce.compat.streaming.inputs import input_files
from shoal.mapreduce.compat.streaming.properties import OF_OPTIONS, Properties, hadoop_class, unknown_class
from shoal.mapreduce.compat.streaming.steps import (
    Paired,
    Rejoined,
    StreamingCombiner,
    StreamingMapper,
    StreamingProgram,
    StreamingReducer,
)
from shoal.mapreduce.compat.streaming.substitution import substituted
from shoal.mapreduce.job import LazyPartitions, MapReduceJob, check_partitions
from shoal.mapreduce.shuffle.options import Shuffle
from shoal.mapreduce.splits import split_files
from shoal.runtime.programs import files_named

_ROLES = {"-mapper": "IdentityMapper", "-combiner": "IdentityReducer", "-reducer": "IdentityReducer"}
_JAVA_CLASS = re.compile(r"([a-z_]\w*\.)+[A-Z][\w$]*[a-z][\w$]*")


def run(words: Sequence[str]) -> Counter[Hashable]:
    """Run the job, and return its counters."""
    arguments = parse(words)
    plan = _Plan(arguments)
    _check_absent(plan.output)
    inputs = input_files(plan.inputs, plan.properties.subfolders())
    size = plan.properties.split_size(sum(file.size for file in inputs))
    _make_parent(plan.output)
    with Stages() as stages, _advising_to_ship(arguments, plan.files):
        job = MapReduceJob(stages, on_threads=True)
        lines = plan.lines(job, split_files(stages, inputs, size))
        _check_absent(plan.output)
        job.write(lines, plan.output, plan.compression)
        return job.counters


class _Plan:
    def __init__(self, arguments: Arguments) -> None:
        self._arguments, options = arguments, arguments.options
        as_properties = [(option, options[option]) for option in OF_OPTIONS if option in options]
        self.properties = properties = Properties([*arguments.properties, *as_properties])
        # In Hadoop these are properties too, and -input adds to its property.
        inputs = [properties.values.get("mapreduce.input.fileinputformat.inputdir", ""), *arguments.inputs]
        self.inputs = [substituted(listed, properties.values) for listed in inputs]
        self.output = substituted(arguments.output, properties.values)
        self._variables = {
            name: substituted(value, properties.values) for name, value in arguments.variables.items()
        }
        self.compression = properties.compression()
        self.files = _shipped_files(arguments)
        reducer = options.get("-reducer", "")
        self._reduces = 0 if reducer == "NONE" else properties.number("mapreduce.job.reduces", 1)
        check_partitions(self._reduces)
        self._is_aggregate = reducer.lower() == "aggregate"

    def lines(self, job: MapReduceJob, splits: LazyPartitions[Any]) -> LazyPartitions[bytes]:
        """Runs the mappers, if there are reducers. Gives the tasks whose output is the job's."""
        properties = self.properties
        known = properties.values | {
            "mapreduce.job.maps": str(len(splits.each)),
            "mapreduce.job.reduces": str(self._reduces),
            "mapreduce.output.fileoutputformat.outputdir": normalized(self.output),
        }
        joiner = properties.joiner("mapreduce.output.textoutputformat.separator")
        mapper, map_cut = self._mapper(known)
        files = job.stages.tasks.put(self.files)
        mapped = splits.through("map", mapper, files)
        if not self._reduces:
            return mapped.through("join", Rejoined(map_cut, joiner))
        reducer = None if self._is_aggregate else self._program("-reducer", known)
        reduce_joiner, reduce_cut = (
            properties.joiner("stream.reduce.input.field.separator"),
            properties.cut("reduce"),
        )
        comparator, partitioner = properties.comparator(), properties.partitioner()
        combiner: AggregateCombiner | StreamingCombiner | None = None
        if self._is_aggregate:
            combiner = AggregateCombiner(comparator)
        elif program := self._program("-combiner", known):
            # It writes as a reducer does, but a key that it was given must stay whole.
            cut = map_cut if map_cut.separator == reduce_cut.separator else reduce_cut
            combiner = StreamingCombiner(program, reduce_joiner, Paired(cut, comparator))
        # Values are sorted too, as by `sort`, so that the output does not depend on the splits.
        how = Shuffle(
            self._reduces,
            partitioner if self._reduces > 1 else None,
            combiner,
            sort_values=not self._is_aggregate,
        )
        groups = job.shuffle(mapped.through("cut", Paired(map_cut, comparator)), how)
        if self._is_aggregate:
            return groups.through("aggregate", AggregateReducer(joiner))
        reduced = groups.through(
            "reduce", StreamingReducer(reducer, reduce_joiner if reducer else joiner), files
        )
        return reduced.through("join", Rejoined(reduce_cut, joiner)) if reducer else reduced

    def _mapper(self, known: dict[str, str]) -> tuple[StreamingMapper, KeySplitter]:
        """Also how its output is cut."""
        properties, program = self.properties, self._program("-mapper", known)
        has_keys = properties.names_class(OF_OPTIONS["-inputformat"], "KeyValueTextInputFormat")
        if properties.flag("stream.map.input.ignoreKey", not has_keys) == has_keys:
            raise properties.refusal("stream.map.input.ignoreKey", "is not supported with this input format")
        if not has_keys:
            return StreamingMapper(program, KeySplitter(), TAB), properties.cut("map")
        cut = KeySplitter(
            properties.separator("mapreduce.input.keyvaluelinerecordreader.key.value.separator")[:1]
        )
        mapper = StreamingMapper(program, cut, properties.joiner("stream.map.input.field.separator"))
        return mapper, properties.cut("map") if program else cut

    def _program(self, option: str, known: dict[str, str]) -> StreamingProgram | None:
        """None for the identity."""
        arguments, properties = self._arguments, self.properties
        command = arguments.options.get(option, _ROLES[option])
        if hadoop_class(command, [_ROLES[option]]):
            return None
        if not (words := words_of(command)):
            raise InputError(f"{option} is empty")
        if _JAVA_CLASS.fullmatch(command) and command not in [file.name for file in self.files]:
            raise InputError(unknown_class(option, command, ["a command", _ROLES[option]]))
        if "/" in words[0] and os.path.realpath(words[0]) in map(os.path.realpath, arguments.files):
            words[0] = os.path.basename(words[0])
        return StreamingProgram(
            tuple(words),
            known,
            self._variables,
            (0,) if properties.flag("stream.non.zero.exit.is.failure", True) else None,
            os.fsencode(properties.values.get("stream.stderr.reporter.prefix", "reporter:")),
            (files_named(words), digests(self.files)),
        )


def _shipped_files(arguments: Arguments) -> list[Shipped]:
    files = [*map(shipped, arguments.files), *(shipped(spec, is_archive=True) for spec in arguments.archives)]
    by_name: dict[str, Shipped] = {}
    for file in files:
        if by_name.setdefault(file.name, file) != file:
            raise InputError(f"two shipped files are named {file.name}; rename one, as in PATH#NAME")
    for command in filter(None, map(arguments.options.get, _ROLES)):
        for word in words_of(command)[:1]:
            if os.path.dirname(word) == "." and os.path.isfile(word):
                by_name.setdefault(os.path.basename(word), shipped(word))
    return list(by_name.values())


def _check_absent(output: str) -> None:
    if output_exists(output):
        raise LaunchError(f"the output {output} already exists")


def _make_parent(output: str) -> None:
    try:
        make_parent(output)
    except InputError as error:
        raise LaunchError(str(error)) from None


@contextmanager
def _advising_to_ship(arguments: Arguments, files: Sequence[Shipped]) -> Iterator[None]:
    try:
        yield
    except ProgramError as error:
        names = {file.name for file in files}
        for word in dict.fromkeys(
            word for role in _ROLES for word in words_of(arguments.options.get(role, ""))
        ):
            first = os.path.normpath(word).split("/")[0]
            if first and first not in names and os.path.isfile(word) and word in str(error):
                name = os.path.basename(word)
                error.add_note(f"Tasks run in their own folders: pass -files {word} and call it {name}.")
        raise
