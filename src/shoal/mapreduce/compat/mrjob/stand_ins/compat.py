"""Properties, under either of the names that Hadoop has had for them."""

import os
from collections.abc import Mapping
from typing import Any

from shoal.mapreduce.property_names import NEW_NAMES

_OTHER_NAMES = NEW_NAMES | {new: old for old, new in NEW_NAMES.items()}


def jobconf_from_dict(jobconf: Mapping[str, Any], name: str, default: Any = None) -> Any:
    return jobconf.get(name, jobconf.get(_OTHER_NAMES.get(name, name), default))


def jobconf_from_env(variable: str, default: Any = None) -> Any:
    first, second = (name.replace(".", "_") for name in (variable, _OTHER_NAMES.get(variable, variable)))
    return os.environ.get(first, os.environ.get(second, default))
