"""Rules for all of the source that neither ruff nor import-linter can state."""

from graphlib import CycleError, TopologicalSorter

import grimp
import pytest


def test_modules_import_each_other_in_no_cycle():
    """Imports inside functions and for type checkers count too."""
    graph = grimp.build_graph("shoal", cache_dir=None)
    imported = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    try:
        TopologicalSorter(imported).prepare()
    except CycleError as cycle:
        pytest.fail(" imports ".join(reversed(cycle.args[1])))
