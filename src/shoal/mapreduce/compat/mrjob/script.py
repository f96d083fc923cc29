"""A job's file and the modules beside it, which run in the driver and again in each task's process."""

import linecache
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.abc import SourceLoader
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import decode_source, spec_from_loader
from itertools import takewhile
from pathlib import Path
from types import ModuleType
from typing import Any

from shoal.errors import InputError
from shoal.mapreduce.compat.mrjob.faults import job_code
from shoal.mapreduce.compat.mrjob.stand_ins import compat, conf, job, protocol, py2, step, util

_STAND_INS = {
    module.__name__.rpartition(".")[2]: module for module in (compat, conf, job, protocol, py2, step, util)
}
_NEVER_BESIDE = {*sys.stdlib_module_names, "mrjob", "shoal", "__main__"}


class Stop(BaseException):
    """Ends a script from inside its `run()`, past the script's own handlers. Its cause is raised outside."""


@dataclass(frozen=True)
class Script(SourceLoader):
    """It holds the text of its modules and imports from that, so workers need no copy of the files."""

    #: Each module's file, by the module's name. The job's own is "__main__".
    files: Mapping[str, str]
    sources: Mapping[str, bytes]
    #: A shipped file stands for another beside the job, so a task must look for it in its own folder.
    is_shadowed: bool = False

    @classmethod
    def read(cls, path: str) -> "Script":
        main = Path(path).absolute()
        files, sources, waiting = {}, {}, [("__main__", main)]
        try:
            unclaimed = {name.removesuffix(".py") for name in os.listdir(main.parent)} - _NEVER_BESIDE
            while waiting:
                name, file = waiting.pop()
                files[name] = str(file)
                source = sources[str(file)] = file.read_bytes()
                # Any word may be an import, even one that is made only in a task.
                for word in sorted(unclaimed & {*re.findall(r"\w+", source.decode(errors="replace"))}):
                    unclaimed.remove(word)
                    waiting += _modules_named(word, main.parent)
        except OSError as error:
            raise InputError(f"cannot read the job {path}: {error.strerror}: {error.filename}") from None
        return cls(files, sources)

    @property
    def path(self) -> str:
        return self.files["__main__"]

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: Any = None
    ) -> ModuleSpec | None:
        """Its modules stand where the job's folder does in the import path, so a shipped one goes first."""
        if name not in self.files:
            return None
        folder = os.path.dirname(self.path)
        if path is None:
            earlier = PathFinder.find_spec(name, list(takewhile(folder.__ne__, sys.path)))
            is_ours = not (earlier and earlier.origin)
        else:
            is_ours = os.path.join(folder, *name.split(".")[:-1]) in path
        return spec_from_loader(name, self) if is_ours else None

    def get_filename(self, fullname: str) -> str:
        return self.files[fullname]

    def get_data(self, path: str) -> bytes:
        if path not in self.sources:
            return Path(path).read_bytes()
        lines = decode_source(source := self.sources[path]).splitlines(keepends=True)
        linecache.cache[path] = len(source), None, lines, path  # for tracebacks where there is no file
        return source

    def run(
        self, arguments: Sequence[str], start: Callable[[job.MRJob], None], shipped: Sequence[str] = ()
    ) -> None:
        """Runs the script, whose `run()` calls `start`. Modules in `shipped` folders go before its own."""
        started: list[job.MRJob] = []

        def start_once(instance: job.MRJob) -> None:
            try:
                if started:
                    raise InputError(f"{self.path} runs a second job, which is not supported")
                started.append(instance)
                start(instance)
            except (Exception, SystemExit) as error:
                raise Stop from error

        job.MRJob._start = start_once
        name, failure = os.path.basename(self.path), None
        with self._own_imports([*shipped, os.path.dirname(self.path)]):
            main = sys.modules["__main__"] = ModuleType("__main__")
            main.__file__ = os.path.abspath(name) if shipped and self.is_shadowed else self.path
            before, sys.argv = sys.argv, [self.path, *arguments]
            try:
                exec(compile(self.get_data(self.path), self.path, "exec", dont_inherit=True), vars(main))
                if not started:
                    start_once(self._only_job(main))
            except Stop as stop:
                failure = stop.__cause__
            except (Exception, SystemExit) as error:
                if not (started and isinstance(error, SystemExit) and not error.code):
                    with job_code(f"{name}, after its job," if started else f"loading {name}"):
                        raise
            finally:
                sys.argv = before
        if failure:
            raise failure

    def _only_job(self, main: ModuleType) -> job.MRJob:
        classes = {
            value
            for value in vars(main).values()
            if isinstance(value, type) and value.__module__ == "__main__"
        }
        jobs = [cls for cls in classes if issubclass(cls, job.MRJob)]
        if len(jobs) != 1:
            raise InputError(f"{self.path} must call run() on a subclass of mrjob.job.MRJob")
        return jobs[0]()

    @contextmanager
    def _own_imports(self, folders: list[str]) -> Iterator[None]:
        own = {"mrjob", *self.files}
        hidden = {name: sys.modules.pop(name) for name in [*sys.modules] if name.partition(".")[0] in own}
        known, import_path = set(sys.modules), sys.path[:]
        package = sys.modules["mrjob"] = ModuleType("mrjob")
        vars(package).update(_STAND_INS, __path__=[], __version__="0.7.4")
        sys.modules.update({f"mrjob.{name}": module for name, module in _STAND_INS.items()})
        sys.meta_path.insert(0, self)
        sys.path[:0] = folders
        try:
            yield
        finally:
            for name in sys.modules.keys() - known:
                top, file = name.partition(".")[0], getattr(sys.modules[name], "__file__", None) or ""
                places = tuple(os.path.join(folder, top) for folder in folders)
                if top in own or (top != "shoal" and file.endswith(".py") and file.startswith(places)):
                    del sys.modules[name]
            sys.modules.update(hidden)
            sys.meta_path.remove(self)
            sys.path[:] = import_path


def _modules_named(name: str, folder: Path) -> Iterator[tuple[str, Path]]:
    is_package = (folder / name / "__init__.py").is_file()
    for file in sorted((folder / name).rglob("*.py")) if is_package else folder.glob(f"{name}.py"):
        yield ".".join(file.relative_to(folder).with_suffix("").parts).removesuffix(".__init__"), file
