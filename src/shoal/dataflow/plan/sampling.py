"""A uniform sample that depends on the rows alone, and not on their order or their partitions.

Each row draws a hash of the seed and its values, and the least draws win. Equal rows must draw apart, or they
would win or lose together. They are therefore counted first, and each copy's number goes into its draw.
"""

from shoal.dataflow.plan.nodes import Node
from shoal.dataflow.plan.relational import Limit, Select, Sort
from shoal.dataflow.sql.syntax import listed, quoted

_COPIES, _FIRST, _COPY, _DRAW = "shoal:copies", "shoal:first", "shoal:copy", "shoal:draw"
#: Copies are numbered a block at a time, so that no list grows as long as a common row's count.
_BLOCK = 512


def sampled(count: int, seed: int, rows: Node) -> Node:
    columns, copies, first = rows.columns, quoted(_COPIES), quoted(_FIRST)
    # A grouping would take -0.0 for 0.0.
    signs = {
        f"shoal:sign{position}": f"signbit({quoted(name)})"
        for position, name in enumerate(columns)
        if rows.types[name] in ("FLOAT", "DOUBLE")
    }
    keys = [*columns, *signs]
    counted = Select(Select(rows, columns, signs), keys, {_COPIES: "count(*)"}, groups=len(keys))
    blocks = Select(counted, [*keys, _COPIES], {_FIRST: f"unnest(range(0, {copies}, {_BLOCK}))"})
    each = Select(blocks, keys, {_COPY: f"unnest(range({first}, least({first} + {_BLOCK}, {copies})))"})
    drawn = Select(each, columns, {_DRAW: f"hash(hash({seed}::UBIGINT, {listed([*keys, _COPY])}))"})
    # Different rows can have one hash, as a null list and an empty one may.
    order = [_DRAW, *columns]
    return Select(Limit(Sort(drawn, order, [False] * len(order)), count), columns, {})
