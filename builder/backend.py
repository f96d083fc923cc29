"""Hatchling, with a step that precompiles the kernels into a wheel. An editable install skips it."""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from hatchling import build
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import platform_tags


def __getattr__(name: str) -> Any:
    return getattr(build, name)


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:
    """Precompiling runs Shoal. A hook could ask for its dependencies too, but for editable installs also."""
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    return [*build.get_requires_for_build_wheel(config_settings), *project["dependencies"]]


class Precompile(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            return
        # A copy keeps the source tree clean. The folder goes when this object does.
        self._folder = tempfile.TemporaryDirectory()
        package = shutil.copytree(Path(self.root, "src/shoal"), Path(self._folder.name, "shoal"))
        variables = {"SHOAL_CACHE_DIR": self._folder.name, **os.environ}
        done = subprocess.run([sys.executable, "-m", "shoal.precompile"], cwd=package.parent, env=variables)
        if done.returncode:
            self.app.display_warning("Precompiling failed, so kernels will be compiled when first used.")
            return
        platform = next(it for it in platform_tags() if not it.startswith(("manylinux", "musllinux")))
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
        build_data["force_include"][str(package / "machine_code")] = "shoal/machine_code"
