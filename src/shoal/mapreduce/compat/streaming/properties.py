"""A job's properties. One that would change the output is either honoured or refused."""

import os
import re
from collections.abc import Callable, Collection, Iterable
from typing import Literal

from shoal.errors import InputError, warn
from shoal.jit.signatures import Int64s
from shoal.mapreduce.blocks import GroupBlock
from shoal.mapreduce.compat.lines import TAB, KeySplitter
from shoal.mapreduce.compat.streaming.key_fields import KeyFields, hash_partitions
from shoal.mapreduce.compat.streaming.substitution import substituted
from shoal.mapreduce.property_names import NEW_NAMES

Subfolders = Literal["read", "skip", "refuse"]

RECURSIVE = "mapreduce.input.fileinputformat.input.dir.recursive"
COMPARATOR = "mapreduce.job.output.key.comparator.class"
#: Options that are another way to set a property.
OF_OPTIONS = {
    "-numReduceTasks": "mapreduce.job.reduces",
    "-partitioner": "mapred.partitioner.class",
    "-inputformat": "mapred.input.format.class",
    "-outputformat": "mapred.output.format.class",
    "-io": "stream.map.input",
}
_NEW_NAMES = NEW_NAMES | {
    "mapred.input.dir.recursive": RECURSIVE,
    "mapreduce.job.inputformat.class": "mapred.input.format.class",
    "mapreduce.job.outputformat.class": "mapred.output.format.class",
    "mapreduce.job.partitioner.class": "mapred.partitioner.class",
}
_CODECS = {"GzipCodec": "gzip", "BZip2Codec": "bz2", "ZStandardCodec": "zstd"}
_CLASSES = {
    re.escape(COMPARATOR): ("KeyFieldBasedComparator",),
    r"mapred\.partitioner\.class": ("KeyFieldBasedPartitioner", "HashPartitioner"),
    r"mapred\.input\.format\.class": ("TextInputFormat", "KeyValueTextInputFormat"),
    r"mapred\.output\.format\.class": ("TextOutputFormat",),
    r"mapred.*output\.(key|value)\.class": ("Text",),
    r"(mapred|mapreduce|stream)\..*\.class": (),
}
#: Each with the one value, if any, that changes nothing.
_UNHONOURED = {
    r"stream\.(map|reduce)\.(input|output)": "text",
    r"textinputformat\.record\.delimiter": "\n",
    r"mapreduce\.output\.basename": "part",
    r"stream\.\w+\.streamprocessor|stream\.addenvironment|stream\.recordreader\..*": None,
    r"tmp(files|archives)|(mapred|mapreduce\.job)\.cache\.(files|archives)": None,
    r"mapred\.(map\.|reduce\.)?child\.env|mapreduce\.(map|reduce)\.env(\..*)?": None,
    r"mapred(uce\.input)?\.linerecordreader\.(line\.)?maxlength": None,
    r"fs\.defaultFS|fs\.default\.name": "file:///",
    r"mapreduce\.job\.working\.dir|fs\.s3a\.(bucket\..*\.)?endpoint": None,
    r"aggregate\.max\.num\.unique\.values": None,
}


def hadoop_class(name: str, known: Collection[str]) -> str | None:
    """The last part of the name, if it is one of these classes of Hadoop's own."""
    package, _, short = name.strip().rpartition(".")
    return short if short in known and (not package or package.startswith("org.apache.hadoop.")) else None


def unknown_class(setting: str, name: str, known: Iterable[str]) -> str:
    others = f"; it can be {' or '.join(known)}" if known else ""
    return f"{setting}: Shoal cannot run the Java class {name}{others}"


class Properties:
    """Under their new names. The last value that is given counts."""

    def __init__(self, assignments: Iterable[tuple[str, str]]) -> None:
        self.values: dict[str, str] = {}
        self._spellings: dict[str, str] = {}
        for spelling, value in assignments:
            name = OF_OPTIONS.get(spelling) or _NEW_NAMES.get(spelling, spelling)
            self.values[name], self._spellings[name] = value, spelling
        self.values = {name: substituted(value, self.values) for name, value in self.values.items()}
        for name, value in self.values.items():
            known = next((value for names, value in _CLASSES.items() if re.fullmatch(names, name)), None)
            if known is not None and not hadoop_class(value, known):
                raise InputError(unknown_class(self._spellings[name], value, known))
            if any(re.fullmatch(names, name) and value != usual for names, usual in _UNHONOURED.items()):
                raise self.refusal(name, "is not supported")

    def refusal(self, name: str, fault: str) -> InputError:
        return InputError(f"{self._spellings[name]} {self.values[name]!r} {fault}")

    def number(self, name: str, default: int, least: int = 0) -> int:
        text = self.values.get(name, str(default)).strip()
        if not re.fullmatch(r"[0-9]{1,19}", text) or int(text) < least:
            raise self.refusal(name, f"is not a whole number of at least {least}")
        return int(text)

    def flag(self, name: str, default: bool) -> bool:
        text = self.values.get(name, str(default)).strip().lower()
        if text not in ("true", "false"):
            raise self.refusal(name, "is neither true nor false")
        return text == "true"

    def names_class(self, name: str, short: str) -> bool:
        return bool(hadoop_class(self.values.get(name, ""), [short]))

    def joiner(self, name: str) -> bytes:
        if "\n" in (text := self.values.get(name, TAB.decode())):
            raise self.refusal(name, "has a line break")
        return os.fsencode(text)

    def separator(self, name: str) -> bytes:
        if not (separator := self.joiner(name)):
            raise self.refusal(name, "is empty")
        return separator

    def cut(self, phase: str) -> KeySplitter:
        """Of the lines that the program of the phase, "map" or "reduce", writes."""
        fields = self.number(f"stream.num.{phase}.output.key.fields", 1, least=1)
        return KeySplitter(self.separator(f"stream.{phase}.output.field.separator"), min(fields, 1 << 30))

    def subfolders(self) -> Subfolders:
        """What becomes of a folder inside an input folder. By default Hadoop fails and Shoal reads it."""
        skips = self.flag("mapreduce.input.fileinputformat.input.dir.nonrecursive.ignore.subdirs", False)
        return "read" if self.flag(RECURSIVE, not skips) else "skip" if skips else "refuse"

    def comparator(self) -> KeyFields | None:
        return self._key_fields("mapreduce.partition.keycomparator.options", COMPARATOR, "Comparator")

    def partitioner(self) -> Callable[[GroupBlock, int], Int64s] | None:
        chooser, name = OF_OPTIONS["-partitioner"], "num.key.fields.for.partition"
        if name in self.values:
            count = self.number(name, 0)
            fields = self._key_fields(name, chooser, "Partitioner", f"-k1,{count}" if count else "")
        else:
            fields = self._key_fields("mapreduce.partition.keypartitioner.options", chooser, "Partitioner")
        if self.names_class(chooser, "HashPartitioner"):
            return hash_partitions
        return fields.partitions if fields else None

    def _key_fields(self, name: str, chooser: str, role: str, options: str | None = None) -> KeyFields | None:
        if not self.names_class(chooser, f"KeyFieldBased{role}"):
            if name in self.values:
                warn(f"{self._spellings[name]} has no effect without KeyFieldBased{role}, as in Hadoop")
            return None
        separator = self.separator("mapreduce.map.output.key.field.separator")
        try:
            return KeyFields.parse(self.values.get(name, "") if options is None else options, separator)
        except ValueError as error:
            raise self.refusal(name, str(error)) from None

    def compression(self) -> str | None:
        name = "mapreduce.output.fileoutputformat.compress"
        if not self.flag(name, False):
            return None
        codec = self.values.get(f"{name}.codec", "org.apache.hadoop.io.compress.DefaultCodec")
        if not (short := hadoop_class(codec, _CODECS)):
            raise InputError(unknown_class(f"{name}.codec", codec, _CODECS))
        return _CODECS[short]

    def split_size(self, total: int) -> int | None:
        """None leaves it to the engine."""
        maps = self.number("mapreduce.job.maps", 0)
        least = self.number("mapreduce.input.fileinputformat.split.minsize", 0)
        most = self.number("mapreduce.input.fileinputformat.split.maxsize", 0)
        wanted = min(filter(None, [maps and -(-total // maps), most]), default=0)
        return max(least, wanted or 64 << 20) if wanted or least > 1 else None
