"""How much the tests repeat. `SHOAL_TEST_EFFORT=10` gives ten times the examples, seeds and lengths."""

import math
import os

from hypothesis import settings


def scaled(count):
    return math.ceil(count * float(os.environ.get("SHOAL_TEST_EFFORT", 1)))


def examples(count):
    """Decorates a property test."""
    return settings(max_examples=scaled(count))
