"""A user's program, from its file and the parameters on the command line."""

import ast
import dataclasses
import glob
import inspect
import sys
import traceback
import typing
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import accumulate, chain
from pathlib import Path
from types import ModuleType, NoneType, UnionType
from typing import TYPE_CHECKING, Any

import numpy as np

from shoal.cli.graph_input import GraphInput
from shoal.errors import InputError, ProgramError
from shoal.formats.fs.paths import is_remote
from shoal.graph.ids.dictionary import IdText
from shoal.graph.program.base import Program
from shoal.jit.vertex_id import VertexId
from shoal.runtime.engine import current_engine

if TYPE_CHECKING:
    from shoal.api.graph import Graph

#: Compiling slows the reader, since both need the GIL. With less to read, it costs as much as it saves.
_LARGE_BYTES = 256 << 20
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def load_program(path: Path, class_name: str | None, parameters: Mapping[str, str]) -> Any:
    module = _load_module(path)
    program = _find_class(module, path, class_name)
    with _reporting_errors(path):
        kinds = typing.get_type_hints(program) if parameters else {}
    fields = (
        [field for field in dataclasses.fields(program) if field.init]
        if dataclasses.is_dataclass(program)
        else []
    )
    names = [field.name for field in fields]
    for name in parameters:
        if name not in names:
            known = f"it takes {', '.join(names)}" if names else "parameters are the fields of a @dataclass"
            raise InputError(f"{program.__name__} has no parameter {name!r}; {known}")
    for field in fields:
        if field.name not in parameters and field.default is field.default_factory is dataclasses.MISSING:
            raise InputError(f"{program.__name__} needs --param {field.name}=VALUE")
    arguments = {name: _converted(name, text, kinds[name]) for name, text in parameters.items()}
    with _reporting_errors(path):
        return program(**arguments)


def open_while_compiling(
    graph: GraphInput, program: Any, compile: bool | None, schedule: str, consistency: str | None
) -> "Graph":
    """Only for a large input on this machine. A cluster's workers compile for themselves."""
    if compile is False or current_engine().cluster or not _are_large(graph.files):
        return graph.open(weighted=True)
    from shoal.graph.engine.ahead import compiling_ahead
    from shoal.graph.engine.run import Schedule

    with compiling_ahead(program, Schedule(schedule, consistency)):
        return graph.open(weighted=True)


def _are_large(paths: list[str]) -> bool:
    """Objects in a store are taken to be, since listing them takes time."""
    if any(map(is_remote, paths)):
        return True
    matches = (Path(match) for path in paths for match in glob.glob(path, recursive=True) or [path])
    files = (file for match in matches for file in chain([match], match.rglob("*")) if file.is_file())
    with suppress(OSError):  # Reading will report it.
        return any(total >= _LARGE_BYTES for total in accumulate(file.stat().st_size for file in files))
    return False


def _load_module(path: Path) -> ModuleType:
    try:
        code = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the program {path}: {error.strerror}") from error
    module = ModuleType(f"{path.stem}_program" if path.stem in sys.modules else path.stem)
    module.__file__ = str(path.absolute())
    sys.modules[module.__name__] = module
    sys.path.insert(0, str(path.resolve().parent))
    # Cached bytecode would miss an edit to a helper that keeps its size and is made within a second.
    sys.dont_write_bytecode = True
    with _reporting_errors(path):
        exec(compile(code, module.__file__, "exec"), vars(module))
    return module


def _find_class(module: ModuleType, path: Path, class_name: str | None) -> type:
    programs = {
        name: value
        for name, value in vars(module).items()
        if inspect.isclass(value) and issubclass(value, Program) and value.__module__ != Program.__module__
    }
    if class_name:
        if class_name not in programs:
            raise InputError(f"{path} has no VertexProgram or GASProgram called {class_name}")
        return programs[class_name]
    own = list(dict.fromkeys(value for value in programs.values() if value.__module__ == module.__name__))
    if not own:
        raise InputError(f"{path} defines no subclass of shoal.VertexProgram or shoal.GASProgram")
    if len(own) > 1:
        choices = " or ".join(f"{path}:{program.__name__}" for program in own)
        raise InputError(f"{path} defines several programs; choose {choices}")
    return own[0]


def _converted(name: str, text: str, kind: Any) -> Any:
    if typing.get_origin(kind) in (typing.Union, UnionType):
        choices = typing.get_args(kind)
        if NoneType in choices and text == "None":
            return None
        kind = next(choice for choice in choices if choice is not NoneType)
    try:
        if kind is VertexId:
            return IdText(text)
        if kind is bool:
            return _BOOLEANS[text.lower()]
        if kind in (int, float, str):
            return kind(text)
        value = ast.literal_eval(text)
        return np.array(value) if np.ndarray in (kind, typing.get_origin(kind)) else value
    except (KeyError, ValueError, SyntaxError, TypeError) as error:
        wanted = {bool: "true or false", int: "a whole number", float: "a number"}.get(
            kind, "a Python literal"
        )
        raise InputError(f"--param {name} must be {wanted}, not {text!r}") from error


@contextmanager
def _reporting_errors(path: Path) -> Iterator[None]:
    """Report an error of the user's code with its line."""
    try:
        yield
    except SyntaxError as error:
        raise ProgramError(f"{error.filename or path}, line {error.lineno}: {error.msg}") from error
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path.absolute())]
        raise ProgramError(f"{path}{''.join(lines[-1:])}: {type(error).__name__}: {error}") from error
