"""The options in mrjob.conf. Each is honoured, changes no output, or is refused by name."""

import json
import os
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from shoal.errors import InputError
from shoal.mapreduce.compat.mrjob.options import REFUSED
from shoal.mapreduce.compat.mrjob.stand_ins.conf import combine_lists
from shoal.mapreduce.compat.mrjob.stand_ins.util import expand_path

_LISTS = ("upload_files", "upload_dirs", "upload_archives")
_ADVICE = "pass --no-conf to run without it"


def add_configured(options: Namespace) -> None:
    """Put the files' options under those of the command line.

    The job's own properties go between the two, so those of the files become `options.conf_jobconf`.
    """
    usual = (os.environ.get("MRJOB_CONF", ""), "~/.mrjob.conf", "/etc/mrjob.conf")
    paths = options.conf_paths
    if paths is None:
        paths = [path for path in map(expand_path, usual) if os.path.exists(path)][:1]
    sections = _sections([*map(expand_path, paths)], options.runner, set())
    for name in _LISTS:
        setattr(
            options, name, combine_lists(*(section.get(name) for section in sections), getattr(options, name))
        )
    variables: dict[str, str] = {}
    for given in (*(section.get("cmdenv") for section in sections), options.cmdenv):
        variables = combined_variables(variables, given or {})
    options.cmdenv = variables
    options.conf_jobconf = {
        name: value for section in sections for name, value in (section.get("jobconf") or {}).items()
    }


def combined_variables(earlier: Any, later: Any) -> dict[str, str]:
    """A later search path goes before an earlier one. Any other variable is replaced."""
    combined = dict(earlier)
    for name, value in later.items():
        is_joined = name.endswith("PATH") and earlier.get(name)
        combined[name] = f"{value}{os.pathsep}{earlier[name]}" if is_joined else str(value)
    return combined


def _sections(paths: Sequence[str], runner: str | None, seen: set[str]) -> list[dict[str, Any]]:
    """The runner's options in each file, after those that it includes. A file counts where it comes last."""
    sections: list[dict[str, Any]] = []
    for path in reversed(paths):
        if (real := os.path.realpath(path)) in seen:
            continue
        seen.add(real)
        conf = _mapping(_read(path), path)
        runners = _mapping(conf.get("runners"), path)
        own = _mapping(runners.get(runner or ("local" if "local" in runners else "inline")), path)
        for name, value in own.items():
            if value and f"--{name}".replace("_", "-") in REFUSED:
                raise InputError(f"{path}: mrjob's option {name} is not supported; {_ADVICE}")
            if name in ("cmdenv", "jobconf"):
                _mapping(value, path)
        includes = [
            os.path.join(os.path.dirname(real), expand_path(included))
            for included in combine_lists(conf.get("include"))
        ]
        sections = [*_sections(includes, runner, seen), own, *sections]
    return sections


def _mapping(value: Any, path: str) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise InputError(f"{path}: expected names with values, not {value!r:.80}; {_ADVICE}")
    return value or {}


def _read(path: str) -> Any:
    try:
        text = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    try:
        return json.loads(text)
    except ValueError:
        pass
    try:
        yaml = import_module("yaml")
    except ImportError:
        raise InputError(f"{path} is not JSON, and YAML needs pip install PyYAML; or {_ADVICE}") from None
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise InputError(f"cannot read {path}: {' '.join(str(error).split())}; {_ADVICE}") from None
