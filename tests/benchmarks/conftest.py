import sys
from importlib import import_module
from pathlib import Path

# The benchmarks are not installed. The root leaves the path again, since other tests' workers inherit it.
_ROOT = str(Path(__file__).parents[2])
sys.path.insert(0, _ROOT)
import_module("benchmarks")
sys.path.remove(_ROOT)
