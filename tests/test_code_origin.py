"""Whose code a file or module is."""

import json
import os
import sys
from types import ModuleType

import numpy as np
import pytest

import shoal
from shoal.code_origin import is_library, is_standard_file, is_user_file, is_versioned

STANDARD = os.path.dirname(os.__file__)


@pytest.mark.parametrize("file", [shoal.__file__, json.__file__, np.__file__, "<frozen os>"])
def test_libraries_are_not_the_users(file):
    assert not is_user_file(file)


@pytest.mark.parametrize(
    "file", ["job.py", "<stdin>", "/home/ann/my-packages/job.py", f"{STANDARD}-jobs/a.py"]
)
def test_any_other_file_is_the_users(file):
    assert is_user_file(file)


def test_a_package_inside_the_standard_folder_is_not_standard():
    assert not is_standard_file(f"{STANDARD}/site-packages/job.py")


def test_a_users_module_may_hide_a_standard_one_even_under_pythons_prefix(monkeypatch):
    assert is_versioned("json.decoder") and is_versioned("math") and is_library("json")
    own = ModuleType("code")
    own.__file__ = os.path.join(sys.base_prefix, "src", "app", "code.py")
    monkeypatch.setitem(sys.modules, "code", own)
    assert not is_versioned("code")
