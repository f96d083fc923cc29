"""The types of what a program's methods are given, for annotations."""

from shoal.graph.engine.gas.views import GASVertex, Neighbor
from shoal.graph.engine.pregel.views import Edge, Vertex
from shoal.graph.program.control import Control
from shoal.graph.program.views import BareEdge, ReadOnlyEdge, WritableEdge

__all__ = ["BareEdge", "Control", "Edge", "GASVertex", "Neighbor", "ReadOnlyEdge", "Vertex", "WritableEdge"]
