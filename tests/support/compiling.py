"""Watching which templates are compiled."""

import math

import pytest

from shoal.jit.kernel import Template


@pytest.fixture
def tiers(request, monkeypatch, tmp_path):
    """For a template's name, whether each version that the test has compiled is optimised."""
    from shoal.jit.libraries import UnoptimisedLibrary
    from shoal.jit.python import templates

    if request.config.getoption("--unoptimised") or request.config.getoption("--workers"):
        pytest.skip("the tier is forced")
    found, compile_template = [], templates.compile_template

    def recording(function, given, context, library, flags):
        result = compile_template(function, given, context, library, flags)
        found.append((function.__name__, not isinstance(library, UnoptimisedLibrary)))
        return result

    monkeypatch.setattr(templates, "compile_template", recording)
    monkeypatch.setattr(Template, "hot_seconds", math.inf)
    monkeypatch.setenv("SHOAL_CACHE_DIR", str(tmp_path / "cache"))
    return lambda name="compute": [is_optimised for own, is_optimised in found if own == name]
