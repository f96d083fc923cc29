"""Hadoop's `${name}` in the value of a property."""

import getpass
import os
import re
from collections.abc import Mapping
from contextlib import suppress

from shoal.errors import InputError
from shoal.mapreduce.property_names import NEW_NAMES

_REFERENCE = re.compile(r"\$\{([^}$ ]+)\}")
_OF_ENVIRONMENT = re.compile(r"env\.(.+?)(?:(:?-)(.*))?")
_MOST_SUBSTITUTIONS = 20
_OF_JAVA = {"user.name": getpass.getuser, "user.home": lambda: os.path.expanduser("~"), "user.dir": os.getcwd}


def substituted(text: str, properties: Mapping[str, str]) -> str:
    """As in Hadoop, the first name that has no value ends it, and stays as it was written."""
    result = text
    for _ in range(_MOST_SUBSTITUTIONS):
        found = _REFERENCE.search(result)
        if not found or (value := _value(found[1], properties)) is None or found[0] in value:
            return result
        result = result[: found.start()] + value + result[found.end() :]
    raise InputError(f"{text!r} needs {_MOST_SUBSTITUTIONS} substitutions or more; is there a cycle?")


def _value(name: str, properties: Mapping[str, str]) -> str | None:
    if found := _OF_ENVIRONMENT.fullmatch(name):
        variable, mark, default = found.groups()
        value = os.environ.get(variable)
        return default if value is None or (mark == ":-" and not value) else value
    if name in _OF_JAVA:
        with suppress(KeyError, OSError):  # a container's user may have no name
            return _OF_JAVA[name]()
    return properties.get(NEW_NAMES.get(name, name))
