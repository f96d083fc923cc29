"""Every public name has a docstring that explains its parameters, and an example that runs."""

import doctest
import inspect
import re

import pytest
from manual import site_module

import shoal
import shoal.typing

public = site_module("public_names")


def documented():
    """Each public object once, however many classes inherit it."""
    found = {}
    owners = (public.exported() | public.returned()).items()
    # Base classes go first, so that `join` is named after Table and not after Result.
    for path, owner in sorted(owners, key=lambda item: len(getattr(item[1], "__mro__", ()))):
        name = path.rpartition(".")[2]
        found[name] = owner
        for member, function in public.members(owner).items():
            if not any(function is other for other in found.values()):
                found[f"{name}.{member}"] = function
    return found


DOCUMENTED = documented()
#: Users get these from Shoal, so their constructors are not public.
MADE_BY_SHOAL = {
    *("Future", "Result", "SearchResult", "Table", "VertexId"),
    *shoal.typing.__all__,
    *(cls.__name__ for cls in public.returned().values()),
}


def test_members_and_returned_classes_are_found():
    expected = {
        "solve",
        "Graph.pagerank",
        "Graph.edges",
        "Grouping",
        "ProgramResult",
        "Table.join",
        "Edge.send",
    }
    assert expected <= set(DOCUMENTED)


@pytest.mark.parametrize("name", DOCUMENTED)
def test_the_examples_print_what_they_show(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {"shoal": shoal, "__name__": "__main__"}
    examples = doctest.DocTestParser().get_doctest(DOCUMENTED[name].__doc__ or "", scope, name, None, 0)
    report = []
    outcome = doctest.DocTestRunner(verbose=False).run(examples, out=report.append)
    assert not outcome.failed, "".join(report)


def section(docstring, title):
    found = re.search(rf"^{title}\n-+\n(.*?)(?=^\w[\w ]*\n-+\n|\Z)", docstring, re.DOTALL | re.MULTILINE)
    return found[1] if found else ""


def parameters(name):
    value = DOCUMENTED[name]
    if inspect.isclass(value):
        value = None if name in MADE_BY_SHOAL else value.__init__
    return set(inspect.signature(value).parameters) - {"self", "cls"} if inspect.isfunction(value) else set()


@pytest.mark.parametrize("name", DOCUMENTED)
def test_the_docstring_is_complete(name):
    docstring = inspect.cleandoc(DOCUMENTED[name].__doc__ or "")
    assert docstring, "it has no docstring"
    assert ">>> " in section(docstring, "Examples"), "it has no example"
    # An entry is `name`, `name : type` or `first, second`, above an indented explanation.
    entries = re.findall(r"^(\S[^:\n]*).*\n +\S", section(docstring, "Parameters"), re.MULTILINE)
    explained = set(re.findall(r"\w+", " ".join(entries)))
    assert parameters(name) <= explained
    # Only `**options` can take a keyword that is not in the signature.
    assert explained <= parameters(name) or "**" in str(inspect.signature(DOCUMENTED[name]))


def test_the_packages_own_example_runs():
    (example,) = doctest.DocTestFinder(recurse=False).find(shoal, globs={"shoal": shoal})
    assert doctest.DocTestRunner().run(example) == (0, 1)
