"""Graph programs in ordinary Python give the right answers, compiled and interpreted."""

from importlib import import_module

import pytest
from literature import modules_in


@pytest.mark.parametrize("compile", [True, False], ids=["compiled", "interpreted"])
@pytest.mark.parametrize("module", modules_in("graphs"))
def test_a_graph_program(module, compile):
    import_module(module).check(compile)
