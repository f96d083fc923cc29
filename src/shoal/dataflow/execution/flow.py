"""A table on its way through a job: what each partition's task will do, fused as far as it goes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import pyarrow as pa

from shoal.dataflow.plan.nodes import LeafNode, Node, Project, Scan, postorder, selected
from shoal.dataflow.plan.operators import Resources
from shoal.dataflow.plan.relational import Hashed, Join
from shoal.dataflow.shuffle.bundles import conformed
from shoal.dataflow.sql.expressions import may_vary
from shoal.dataflow.sql.query import Query, fused
from shoal.formats.source import Source, even_runs


class Recipe(NamedTuple):
    """One partition. The arguments may hold other recipes, and Refs, which a task gets as values."""

    step: Callable[..., Iterator[pa.RecordBatch]]
    arguments: tuple[Any, ...]

    def batches(self) -> Iterator[pa.RecordBatch]:
        return self.step(*self.arguments)


class Parts(LeafNode):
    """The leaf of a stage's query: a recipe for each partition.

    origin: whatever decides the rows, for a checkpoint's key.
    owners: the stages whose files and Refs the recipes read.
    sizes: the bytes of each partition, where they were measured.
    """

    def __init__(
        self,
        schema: pa.Schema,
        types: dict[str, str] | None,
        recipes: Sequence[Recipe],
        size: int,
        origin: object,
        owners: Sequence[Any] = (),
        sizes: Sequence[int] = (),
    ) -> None:
        super().__init__("partitions")
        self.schema, self.recipes, self.size, self.origin, self.owners = schema, recipes, size, origin, owners
        self.sizes = sizes
        if types:
            self.types = types

    def only(self, columns: Sequence[str]) -> Node:
        if not all(recipe.step is scanned for recipe in self.recipes):
            return super().only(columns)
        recipes = [Recipe(scanned, (recipe.arguments[0], columns)) for recipe in self.recipes]
        origin = self.origin and [self.origin, tuple(columns)]
        return Parts(selected(self.schema, columns), None, recipes, self.size, origin, self.owners)

    def with_recipes(self, recipes: Sequence[Recipe]) -> Parts:
        return Parts(self.schema, self.types, recipes, self.size, self.origin, self.owners)

    def merged(self, count: int) -> Parts:
        """The same rows in order, in at most `count` partitions."""
        runs = even_runs(self.recipes, [1] * len(self.recipes), count)
        return self.with_recipes([Recipe(chained, tuple(run)) for run in runs])


@dataclass(frozen=True)
class Distribution:
    """What is known of the way that rows lie in partitions."""

    #: The user has shaped the partitions, so they are not cut anew for a user's operator.
    pinned: bool = False
    #: The user has numbered them, so they can be paired with another table's.
    numbered: bool = False
    broadcast: bool = False
    #: Rows that are equal in these columns are in one partition.
    keys: tuple[str, ...] = ()


@dataclass(frozen=True)
class Work:
    """What is in a stage's tasks besides SQL."""

    #: Users' code, which is run in parallel and only once.
    own: bool = False
    #: It holds the GIL.
    python: bool = False
    needs: Resources = Resources()  # noqa: RUF009 (it is frozen)
    #: A task that is run again may give other rows.
    may_vary: bool = False
    #: While it gives True, a slow task gets no backup copy.
    is_excused: Callable[[], bool] = bool

    def __or__(self, other: Work) -> Work:
        """Fused operators take turns on the CPUs, but hold their memory at the same time."""
        ours, theirs = self.needs, other.needs
        needs = Resources(max(ours.cpus, theirs.cpus), (ours.memory or 0) + (theirs.memory or 0) or None)
        return Work(
            self.own or other.own, self.python or other.python, needs, self.may_vary or other.may_vary
        )


@dataclass(frozen=True)
class Flow:
    """A relational plan that is run once a partition, over Parts, or on one machine over whole Scans."""

    node: Node
    count: int = 1
    layout: Distribution = Distribution()
    work: Work = Work()
    #: The operators since the last connector, for `explain`.
    steps: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, parts: Parts, layout: Distribution = Distribution(), work: Work = Work(), *steps: str
    ) -> Flow:
        return cls(parts, len(parts.recipes), layout, work, steps)

    def then(self, node: Node, **changes: Any) -> Flow:
        """This flow with an operator of one input applied to each partition."""
        steps = self.steps if isinstance(node, Project) else (*self.steps, node.title)
        work = self.work | Work(may_vary=may_vary(node.expressions()))
        return replace(self, node=node.over(self.node), steps=steps, work=work, **changes)

    def leaves(self) -> list[Node]:
        return [node for node in postorder(self.node) if not node.inputs]

    def owners(self) -> list[Any]:
        return [owner for leaf in self.leaves() if isinstance(leaf, Parts) for owner in leaf.owners]

    @property
    def is_stored(self) -> bool:
        """Reading it costs no more than a copy."""
        return not self.steps and isinstance(self._beneath_projections(), Parts)

    @property
    def schema(self) -> pa.Schema:
        rows = self._beneath_projections()
        return self.node.schema if rows.inputs else selected(rows.schema, self.node.columns)

    def recipes(self) -> Sequence[Recipe]:
        rows = self._beneath_projections()
        if rows.inputs:
            return self._queries()
        if rows is self.node:
            return _recipes(rows)
        return [Recipe(conforming, (self.schema, recipe)) for recipe in _recipes(rows)]

    def parts(self) -> Parts:
        """The flow as a leaf. Nothing runs."""
        node = self.node
        if isinstance(node, Parts):
            return node
        return Parts(self.schema, node.types, self.recipes(), node.size, node, self.owners())

    def _queries(self) -> list[Recipe]:
        """Each partition of a shuffled join hashes the side that is smaller there."""
        measured = {
            node: sizes
            for node in postorder(self.node)
            if isinstance(node, Join)
            and len(sizes := [side.sizes for side in node.inputs if isinstance(side, Parts) and side.sizes])
            == 2
        }

        @cache
        def query(*hashed: Hashed) -> tuple[Query, list[Sequence[Recipe]]]:
            query, leaves = fused(self.node, dict(zip(measured, hashed, strict=True)))
            return query, list(map(_recipes, leaves))

        recipes = []
        for at in range(self.count):
            step, feeds = query(
                *(join.hashed(left[at], right[at]) for join, (left, right) in measured.items())
            )
            recipes.append(Recipe(step, tuple(feed[at] for feed in feeds)))
        return recipes

    def _beneath_projections(self) -> Node:
        rows = self.node
        while isinstance(rows, Project):
            rows = rows.inputs[0]
        return rows


class Settled(LeafNode):
    """Stands in a plan for a branch that has run."""

    relational = False

    def __init__(self, flow: Flow, title: str, branch: Node | None = None) -> None:
        super().__init__(title)
        self.flow = flow
        self.schema, self.size = flow.schema, flow.node.size
        if branch:
            self.numerals, self.time_types = branch.numerals, branch.time_types
        else:
            # These rows come from no query, so they can be read and written without loading DuckDB.
            self.output_schema = self.schema

    def _types(self) -> dict[str, str]:
        return self.flow.node.types


def _recipes(leaf: Node) -> Sequence[Recipe]:
    if isinstance(leaf, Parts):
        return leaf.recipes
    assert isinstance(leaf, Scan)
    return [Recipe(scanned, (leaf.narrowed, leaf.columns))]


def scanned(source: Source, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    return source.batches(columns)


def conforming(schema: pa.Schema, recipe: Recipe) -> Iterator[pa.RecordBatch]:
    return (conformed(batch, schema) for batch in recipe.batches())


def chained(*recipes: Recipe) -> Iterator[pa.RecordBatch]:
    for recipe in recipes:
        yield from recipe.batches()


def sliced(recipe: Recipe, start: int, stop: int) -> Iterator[pa.RecordBatch]:
    done = 0
    for batch in recipe.batches():
        if (piece := batch[max(0, start - done) : max(0, stop - done)]).num_rows:
            yield piece
        done += batch.num_rows
