"""Programs from the literature, written from the documented interface with no thought of the compiler.

Each module has `check(compile)`, which compares its program's answer with an independent one. When one fails
to compile, it is the compiler that should change.
"""

from pathlib import Path


def modules_in(folder):
    paths = sorted((Path(__file__).parent / folder).glob("*.py"))
    assert paths
    return [f"{__name__}.{folder}.{path.stem}" for path in paths]
