"""The methods of Graph that take plain functions in the place of a program's class."""

from collections.abc import Callable
from typing import Any, Literal

from shoal.api.built_in.declaration import Family
from shoal.dataflow.result import Result

Direction = Literal["out", "in", "all"]


class MessagePassing(Family):
    def aggregate_messages(
        self,
        send: Callable[..., Any],
        merge: Any,
        *,
        direction: Direction = "out",
        message_type: Any = None,
        default: Any = None,
        compile: bool | None = None,
    ) -> Result:
        """Send a message along each edge, and merge the messages that each vertex receives.

        Parameters
        ----------
        send : function
            `send(sender, edge, receiver)` returns a message, or None to send nothing.
        merge : function
            `sum`, `min`, `max` or an associative function of two messages.
        direction : {"out", "in", "all"}, default "out"
            Whether messages go along the edges, against them, or both ways.
        message_type : type, optional
            By default `float`. State `int` for integers above `2**53`.
        default : optional
            The value of a vertex that receives nothing. By default it is null.
        compile : bool, optional
            By default, code that cannot be compiled is interpreted, with a warning. True makes that an error.
            False always interprets, so that `print` and `pdb` work.

        Returns
        -------
        Result
            `id` and `value`.

        Raises
        ------
        ProgramError
            If one of the functions raises an exception.

        Examples
        --------
        The age of each person's oldest follower:

        >>> graph = shoal.Graph([(1, 3), (2, 3)], vertices={"id": [1, 2, 3], "age": [28, 65, 41]})
        >>> def age(sender, edge, receiver):
        ...     return sender.data.age
        >>> oldest = graph.aggregate_messages(age, max, compile=False)
        >>> oldest.to_arrow()["value"].to_pylist()
        [None, None, 65.0]
        """
        from shoal.graph.engine.gas.graphx import aggregate_messages
        from shoal.jit.kinds import AssumedFloat

        message_type = message_type or AssumedFloat
        return self._handle.result(aggregate_messages, send, merge, direction, message_type, default, compile)

    def pregel(
        self,
        initial: Any,
        update: Callable[..., Any],
        send: Callable[..., Any],
        merge: Any,
        *,
        direction: Direction = "out",
        value_type: Any = None,
        message_type: Any = None,
        max_supersteps: int | None = None,
        compile: bool | None = None,
    ) -> Result:
        """Repeat rounds of messages that update the vertices' values, as GraphX's Pregel operator does.

        All vertices send in the first round, and in later rounds only those that were just updated. The run
        ends when nothing is sent.

        Parameters
        ----------
        initial : constant, str or function
            Each vertex's first value: a constant, SQL over `vertices`, or a function of the vertex.
        update : function
            `update(vertex, message)` returns the new value of a vertex that received messages.
        send : function
            `send(sender, edge, receiver)` returns a message, or None to send nothing. It may be called twice
            for one message, so it must have no side effects.
        merge : function
            `sum`, `min`, `max` or an associative function of two messages.
        direction : {"out", "in", "all"}, default "out"
            Whether messages go along the edges, against them, or both ways.
        value_type, message_type : type, optional
            By default values are `float`, and messages have the values' type.
        max_supersteps : int, optional
            Stop after this many rounds.
        compile : bool, optional
            By default, code that cannot be compiled is interpreted, with a warning. True makes that an error.
            False always interprets, so that `print` and `pdb` work.

        Returns
        -------
        Result
            `id` and `value`.

        Raises
        ------
        ProgramError
            If one of the functions raises an exception.

        Examples
        --------
        The smallest id that can reach each vertex:

        >>> def send(sender, edge, receiver):
        ...     return sender.value if sender.value < receiver.value else None
        >>> graph = shoal.Graph([(1, 2), (2, 3), (7, 8)])
        >>> least = graph.pregel("id", lambda vertex, best: best, send, min, value_type=int, compile=False)
        >>> least.to_arrow()["value"].to_pylist()
        [1, 1, 1, 7, 7]
        """
        from shoal.graph.engine.gas.graphx import pregel
        from shoal.jit.kinds import AssumedFloat

        types = value_type or AssumedFloat, message_type or value_type or AssumedFloat
        return self._handle.result(
            pregel, initial, update, send, merge, direction, types, max_supersteps, compile
        )

    def gimv(
        self,
        combine2: Callable[..., Any],
        combine_all: Any,
        assign: Callable[..., Any],
        *,
        initial: Any = 1,
        value_type: Any = None,
        iterations: int | None = None,
        tolerance: float = 0.0,
        max_iterations: int = 10_000,
        compile: bool | None = None,
    ) -> Result:
        """Repeat a generalised product of the adjacency matrix and a vector, as PEGASUS's GIM-V does.

        In each iteration, a vertex calls `combine2` for each of its in-edges, merges the results with
        `combine_all`, and calls `assign` to get its new value.

        Parameters
        ----------
        combine2 : function
            `combine2(weight, value)` takes an edge's weight and the value of its source.
        combine_all : function
            `sum`, `min`, `max` or an associative function of two results of `combine2`.
        assign : function
            `assign(value, merged)` returns the vertex's new value.
        initial : constant, str or function, default 1
            Each vertex's first value: a constant, SQL over `vertices`, or a function of the vertex.
        value_type : type, optional
            By default `float`.
        iterations : int, optional
            Run this many iterations. By default, run until the values settle.
        tolerance : float, default 0.0
            The values have settled when none changes by more than this.
        max_iterations : int, default 10000
            Stop here, with a warning, if they have not settled.
        compile : bool, optional
            By default, code that cannot be compiled is interpreted, with a warning. True makes that an error.
            False always interprets, so that `print` and `pdb` work.

        Returns
        -------
        Result
            `id` and `value`.

        Raises
        ------
        ProgramError
            If one of the functions raises an exception.

        Examples
        --------
        The distances from the vertex 1:

        >>> from operator import add
        >>> graph = shoal.Graph([(1, 2, 4.0), (2, 3, 1.0), (1, 3, 9.0)])
        >>> start = "CASE WHEN id = 1 THEN 0 ELSE 'inf'::DOUBLE END"
        >>> graph.gimv(add, min, min, initial=start, compile=False).to_arrow()["value"].to_pylist()
        [0.0, 4.0, 5.0]
        """
        from shoal.graph.engine.gas.gimv import gimv
        from shoal.jit.kinds import AssumedFloat

        functions = combine2, combine_all, assign
        return self._handle.result(
            gimv,
            functions,
            initial,
            value_type or AssumedFloat,
            iterations,
            tolerance,
            max_iterations,
            compile,
        )
