"""What a program's `master` is given between supersteps."""

from typing import Any

from shoal.errors import ProgramError
from shoal.graph.program.aggregators import Aggregates
from shoal.runtime.blame import explain


class Control:
    """What a program's `master` is given between supersteps.

    Attributes
    ----------
    superstep
        The number of the superstep that comes next, from 0.

    Examples
    --------
    >>> class Announce(shoal.VertexProgram[int, int]):
    ...     def initial(self, vertex):
    ...         return 0
    ...     def compute(self, vertex, messages):
    ...         vertex.vote_to_halt()
    ...     def master(self, control):
    ...         print("before superstep", control.superstep)
    >>> result = shoal.Graph([("a", "b")]).run(Announce(), compile=False)
    before superstep 0
    before superstep 1
    """

    def __init__(self, superstep: int, aggregates: Aggregates) -> None:
        #: The superstep that comes next.
        self.superstep = superstep
        self._aggregates = aggregates
        self._halted = self._activates_all = False

    def aggregated(self, name: str) -> Any:
        """Return what the last superstep aggregated.

        Parameters
        ----------
        name
            The aggregator's key in the program's `aggregators`.

        Examples
        --------
        >>> class Count(shoal.VertexProgram[int, int]):
        ...     aggregators = {"count": shoal.Sum(int)}
        ...     def initial(self, vertex):
        ...         return 0
        ...     def compute(self, vertex, messages):
        ...         vertex.aggregate("count", 1)
        ...         vertex.vote_to_halt()
        ...     def master(self, control):
        ...         print(control.aggregated("count"))
        >>> result = shoal.Graph([("a", "b")]).run(Count(), compile=False)
        0
        2
        """
        return self._aggregates[name]

    def set(self, name: str, value: Any) -> None:
        """Change what vertices read from an aggregator in the next superstep.

        Parameters
        ----------
        name
            The aggregator's key in the program's `aggregators`.
        value
            A value of the aggregator's type.

        Examples
        --------
        >>> class Told(shoal.VertexProgram[int, int]):
        ...     aggregators = {"limit": shoal.Max(int)}
        ...     def initial(self, vertex):
        ...         return 0
        ...     def compute(self, vertex, messages):
        ...         vertex.value = vertex.aggregated("limit")
        ...         vertex.vote_to_halt()
        ...     def master(self, control):
        ...         control.set("limit", 7)
        >>> result = shoal.Graph([("a", "b")]).run(Told(), compile=False)
        >>> result.to_arrow()["value"].to_pylist()
        [7, 7]
        """
        self._aggregates[name] = value

    def halt(self) -> None:
        """End the run now, even if vertices are active or messages are under way.

        Examples
        --------
        >>> class TwoSteps(shoal.VertexProgram[int, int]):
        ...     def initial(self, vertex):
        ...         return 0
        ...     def compute(self, vertex, messages):
        ...         vertex.value += 1
        ...     def master(self, control):
        ...         if control.superstep == 2:
        ...             control.halt()
        >>> result = shoal.Graph([("a", "b")]).run(TwoSteps(), compile=False)
        >>> result.to_arrow()["value"].to_pylist()
        [2, 2]
        """
        self._halted = True

    def activate_all(self) -> None:
        """Run every vertex in the next superstep, including those that have halted.

        Examples
        --------
        >>> class Twice(shoal.VertexProgram[int, int]):
        ...     def initial(self, vertex):
        ...         return 0
        ...     def compute(self, vertex, messages):
        ...         vertex.value += 1
        ...         vertex.vote_to_halt()
        ...     def master(self, control):
        ...         if control.superstep == 1:
        ...             control.activate_all()
        >>> result = shoal.Graph([("a", "b")]).run(Twice(), compile=False)
        >>> result.to_arrow()["value"].to_pylist()
        [2, 2]
        """
        self._activates_all = True


def call_master(program: Any, name: str, control: Control) -> None:
    try:
        program.master(control)
    except Exception as error:
        raise ProgramError(
            f"{name}.master() failed before superstep {control.superstep}: {explain(error)}"
        ) from error
