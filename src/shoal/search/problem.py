"""What a user writes to have a space searched."""

from collections.abc import Iterable
from typing import Generic, Literal, SupportsFloat, TypeVar

Node = TypeVar("Node")


class SearchProblem(Generic[Node]):
    """The base class of a branch-and-bound problem, declared as `SearchProblem[node type]`.

    A subclass describes a tree of nodes, some of which are solutions, and `solve` searches it. A node is
    typed as a vertex's value is.

    Each node that is visited goes to `bound`, then to `objective` unless the bound was infinitely bad,
    and then to `branch` unless it is cut off. All three get the same copy, so each may leave results in
    its arrays for the next.

    Attributes
    ----------
    sense
        Whether the best objective is the least ("min", the default) or the greatest ("max").

    Examples
    --------
    What is the most that coins of 5 and 7 can pay, up to 23?

    >>> class Pay(shoal.SearchProblem[int]):
    ...     sense = "max"
    ...     def root(self):
    ...         return 0
    ...     def branch(self, total):
    ...         yield from (total + coin for coin in (7, 5) if total + coin <= 23)
    ...     def bound(self, total):
    ...         return 23
    ...     def objective(self, total):
    ...         return total
    >>> shoal.solve(Pay(), compile=False).best
    22
    """

    sense: Literal["min", "max"] = "min"

    def root(self) -> Node:
        """Return the first node.

        It is called once and never compiled, so it may also prepare attributes for the other methods.

        Examples
        --------
        >>> class Pay(shoal.SearchProblem[int]):
        ...     def root(self):
        ...         return 0  # nothing is paid yet
        >>> Pay().root()
        0
        """
        raise NotImplementedError

    def branch(self, node: Node) -> Iterable[Node]:
        """Yield the node's children, the most promising first.

        Each is copied as it is yielded, so one array can serve for all.

        Parameters
        ----------
        node
            A node of the tree.

        Examples
        --------
        >>> class Pay(shoal.SearchProblem[int]):
        ...     def branch(self, total):
        ...         yield from (total + coin for coin in (7, 5) if total + coin <= 23)
        >>> list(Pay().branch(10)), list(Pay().branch(17))
        ([17, 15], [22])
        """
        raise NotImplementedError

    def bound(self, node: Node) -> SupportsFloat:
        """Return a number that no solution at or below the node can beat.

        The node is cut off unless its bound is better than the best solution so far. An infinite bound on
        the bad side drops the node, and NaN is an error.

        Parameters
        ----------
        node
            A node of the tree.

        Examples
        --------
        >>> class Pay(shoal.SearchProblem[int]):
        ...     sense = "max"
        ...     def bound(self, total):
        ...         return 23 if total + 5 <= 23 else total  # unless no coin fits
        >>> Pay().bound(10), Pay().bound(20)
        (23, 20)
        """
        raise NotImplementedError

    def objective(self, node: Node) -> SupportsFloat | None:
        """Return the node's value if it is a solution, and otherwise None.

        A solution is still branched.

        Parameters
        ----------
        node
            A node of the tree.

        Examples
        --------
        >>> class PayAtLeast20(shoal.SearchProblem[int]):
        ...     def objective(self, total):
        ...         return total if total >= 20 else None
        >>> PayAtLeast20().objective(17), PayAtLeast20().objective(22)
        (None, 22)
        """
        raise NotImplementedError
