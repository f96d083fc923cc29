"""Finding a pattern's matches."""

from typing import TYPE_CHECKING, Annotated

from shoal.api.built_in.declaration import Family, Flag, algorithm

if TYPE_CHECKING:
    from shoal.dataflow.table import Table


class Patterns(Family):
    @algorithm()
    def find(
        self,
        pattern: Annotated[str, "Terms such as `(a)-[e]->(b)`, joined by `;`."],
        *,
        where: Annotated[
            str | None,
            "An SQL condition on the pattern's names, such as `e.amount > 100`.",
            Flag(takes="sql"),
        ] = None,
        distinct: Annotated[bool, "Make the named vertices of a match differ."] = False,
    ) -> "Table":
        """Find every match of a pattern.

        The language is that of GraphFrames' motifs. `(a)-[e]->(b)` is an edge, `<-[]-` points the other way,
        and `-[]-` either way. `()` and `[]` are anonymous, `!(a)-[]->(b)` requires that there is no such
        edge, and `[*2]` and `[*1..3]` are paths of those lengths. Two names may stand for the same vertex or
        edge, and each parallel edge is a match.

        The table has a struct column for each name, with the columns of `vertices` or `edges` as its fields.
        Its rows are in no fixed order. Its `count()` builds no rows, and its `explain()` shows the plan.

        Raises
        ------
        InputError
            If the pattern is not valid, or if the condition reads a name or a column that does not exist.

        Examples
        --------
        >>> graph = shoal.Graph({"payer": ["a", "b", "b"], "payee": ["b", "c", "d"], "day": [2, 3, 1]})
        >>> chains = graph.find("(a)-[x]->(b)-[y]->(c)", where="x.day < y.day")
        >>> chains.select(first="a.id", last="c.id", day="y.day").to_arrow().to_pylist()
        [{'first': 'a', 'last': 'c', 'day': 3}]
        >>> graph.find("(a)-[]->(b); !(b)-[]->()").count()
        2
        """
        from shoal.algorithms.patterns.plan import find

        return find(self._handle, pattern, where, distinct)
