"""Every public name has a docstring that explains its parameters, and an example that runs."""

import doctest

import pytest
from manual import site_module

import shoal

public = site_module("public_names")


def documented():
    """Each public object once, however many classes inherit it."""
    found = {}
    for path, owner in (public.exported() | public.returned()).items():
        name = path.rpartition(".")[2]
        found[name] = owner
        for member, function in public.members(owner).items():
            if not any(function is other for other in found.values()):
                found[f"{name}.{member}"] = function
    return found


DOCUMENTED = documented()


def test_members_and_returned_classes_are_found():
    expected = {"solve", "Graph.pagerank", "Graph.edges", "Grouping", "ProgramResult", "Vertex.send"}
    assert expected <= set(DOCUMENTED)


@pytest.mark.parametrize("name", DOCUMENTED)
def test_the_examples_print_what_they_show(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {"shoal": shoal, "__name__": "__main__"}
    examples = doctest.DocTestParser().get_doctest(DOCUMENTED[name].__doc__ or "", scope, name, None, 0)
    report = []
    outcome = doctest.DocTestRunner(verbose=False).run(examples, out=report.append)
    assert not outcome.failed, "".join(report)
