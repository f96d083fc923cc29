"""Errors of a job, which may also come up in our lines: in a protocol, or in a call with other arguments."""

import os
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shoal.errors import ProgramError
from shoal.runtime.blame import user_code

_STANDARD = Path(sysconfig.get_path("stdlib"))
_NOT_THE_JOBS = (
    f"{Path(__file__).parents[3]}{os.sep}",
    *(str(_STANDARD / name) for name in ("json/", "contextlib.py", "ast.py")),
    "<frozen ",
)


@contextmanager
def job_code(name: str, otherwise: str = "") -> Iterator[None]:
    """`user_code`, but if no line of the job was reached, `otherwise` stands for the traceback."""
    try:
        with user_code(name):
            yield
    except ProgramError as blamed:
        if (error := blamed.__cause__) and str(blamed).startswith(name):
            frames = traceback.extract_tb(error.__traceback__)
            if all(frame.filename.startswith(_NOT_THE_JOBS) for frame in frames):
                blamed.args = (f"{name} failed{otherwise}: {type(error).__name__}: {error}",)
                blamed.__notes__.clear()
        raise
