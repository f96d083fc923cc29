"""Rules for all of the source that neither ruff nor import-linter can state."""

import ast
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import grimp
import pytest

SOURCE = Path(__file__).parents[1] / "src" / "shoal"


def test_modules_import_each_other_in_no_cycle():
    """Imports inside functions and for type checkers count too."""
    graph = grimp.build_graph("shoal", cache_dir=None)
    imported = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    try:
        TopologicalSorter(imported).prepare()
    except CycleError as cycle:
        pytest.fail(" imports ".join(reversed(cycle.args[1])))


def test_no_two_modules_define_a_class_of_one_name():
    """Private classes may repeat a name, and the stand-ins for mrjob have the names that mrjob gave them."""
    files = defaultdict(set)
    for path in SOURCE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())) if path.parent.name != "stand_ins" else ():
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                files[node.name].add(str(path.relative_to(SOURCE)))
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}
