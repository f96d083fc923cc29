"""Machine code that packs and unpacks values."""

from shoal.jit.python.value_types import described as described
