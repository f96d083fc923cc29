"""The check that an output leaves its job's inputs alone."""

import os
from collections.abc import Iterable

from shoal.errors import InputError
from shoal.formats.fs.paths import PathName, is_remote
from shoal.formats.fs.trees import WILDCARD, tree_of


def check_apart(output: PathName, inputs: Iterable[str]) -> None:
    """Refuse an output that is an input, holds one, or would become part of one. Inputs may be globs."""
    output = os.fsdecode(output)
    tree = tree_of(output)
    patterns = [
        os.path.expanduser(path) for path in inputs if path != "-" and is_remote(path) == is_remote(output)
    ]
    target, holders = tree.identity(output), tree.ancestors(output)
    for pattern in patterns:
        is_glob = WILDCARD.search(pattern) and not tree.exists(pattern)
        for name in tree.matches(pattern) if is_glob else [pattern]:
            if (source := tree.identity(name)) is None:
                continue
            if (source == target or source in holders or target in tree.ancestors(name)) and tree.exists(
                name
            ):
                raise InputError(f"the output {output} would change the input {name}; choose another")
