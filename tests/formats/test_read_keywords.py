"""`read` and `read_graph` take their shared keywords as if each had listed them."""

import inspect

import pytest

import shoal
from shoal.formats.keywords import ReadKeywords
from shoal.formats.options import ReadOptions

READERS = pytest.mark.parametrize("function", [shoal.read, shoal.read_graph])


def test_type_checkers_see_every_option():
    fields = inspect.signature(ReadOptions).parameters
    assert ReadKeywords.__annotations__ == {name: field.annotation for name, field in fields.items()}


@READERS
def test_help_shows_the_keywords_with_their_defaults(function):
    shown = str(inspect.signature(function))
    assert "skip_rows: int = 0, quote: str | None = '\"', escape" in shown and "**" not in shown


@READERS
def test_a_misspelt_keyword_names_the_function(function):
    with pytest.raises(
        TypeError, match=rf"^{function.__name__}\(\) got an unexpected keyword argument 'sep'"
    ):
        function("edges.csv", sep=";")
