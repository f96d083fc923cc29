"""Errors of a job, which may also come up in our lines: in a protocol, or in a call with other arguments."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from shoal.code_origin import is_shoal_file, is_standard_file
from shoal.errors import ProgramError
from shoal.runtime.blame import user_code


@contextmanager
def job_code(name: str, otherwise: str = "") -> Iterator[None]:
    """`user_code`, but if no line of the job was reached, `otherwise` stands for the traceback."""
    try:
        with user_code(name):
            yield
    except ProgramError as blamed:
        if (error := blamed.__cause__) and str(blamed).startswith(name):
            frames = traceback.extract_tb(error.__traceback__)
            if all(is_shoal_file(frame.filename) or is_standard_file(frame.filename) for frame in frames):
                blamed.args = (f"{name} failed{otherwise}: {type(error).__name__}: {error}",)
                blamed.__notes__.clear()
        raise
