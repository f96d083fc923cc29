"""The built-in algorithms. Each is declared once, as a method of a family that Graph inherits.

The command line imports this package to show its help, so it must not import NumPy, Numba, PyArrow or DuckDB.
A method therefore imports its implementation when it is called.
"""

from shoal.api.built_in.communities import Communities
from shoal.api.built_in.components import ComponentsAndCommunities
from shoal.api.built_in.cuts import Cuts
from shoal.api.built_in.cycles import Cycles
from shoal.api.built_in.declaration import algorithms_of
from shoal.api.built_in.embeddings import Embeddings
from shoal.api.built_in.paths import PathsAndTrees
from shoal.api.built_in.patterns import Patterns
from shoal.api.built_in.routes import Routes
from shoal.api.built_in.scores import Scores
from shoal.api.built_in.searches import Searches
from shoal.api.built_in.similarity import Similarity


class BuiltIn(
    Scores,
    Similarity,
    ComponentsAndCommunities,
    Communities,
    Cuts,
    PathsAndTrees,
    Routes,
    Searches,
    Patterns,
    Cycles,
    Embeddings,
):
    pass


FAMILIES = {family.__name__: algorithms_of(family) for family in BuiltIn.__bases__}
ALGORITHMS = [algorithm for family in FAMILIES.values() for algorithm in family]
