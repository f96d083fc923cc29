"""Plans that would run, but give a wrong answer."""

import pyarrow as pa

from shoal.dataflow.plan.nodes import Node, Scan, postorder
from shoal.dataflow.plan.relational import Join, Select
from shoal.dataflow.sql.expressions import aliases_in, has_class
from shoal.dataflow.sql.messages import without_own_columns
from shoal.errors import InputError


def refuse_collated_columns(plan: Node) -> None:
    """For rows that pass through Arrow, which would drop the collation and so change what is equal."""
    for node in postorder(plan):
        for item in node.select_list() if isinstance(node, Select) else ():
            if (
                has_class([item], "COLLATE")
                and "VARCHAR" in Select(node.inputs[0], [item], {}).described()[0][1]
            ):
                raise InputError(
                    f"{without_own_columns(node.title)}: a column with COLLATE cannot pass between stages or "
                    "into a cache; use lower() or strip_accents(), or put COLLATE in the comparison"
                )


def refuse_inferred_floats(plan: Node) -> None:
    """Keys that only look like numbers, such as 1.1 and 1.10, are one value by the time they are joined."""
    keys: dict[Node, set[str]] = {}
    for node in reversed(list(postorder(plan))):
        names = keys.get(node, set()) if node.keeps_values else set()
        if names and isinstance(node, Select):
            aliases = (
                aliases_in(node.select_list()) if node.known else dict.fromkeys(map(str.lower, node.named))
            )
            names = set(filter(None, (aliases.get(name, name) for name in names)))
        for side, child in enumerate(node.inputs):
            own = {pair[side].lower() for pair in node.on} if isinstance(node, Join) else set()
            keys.setdefault(child, set()).update(names, own)
        if isinstance(node, Scan) and node.source.reading.untyped:
            for key in node.columns:
                if key.lower() in names and (
                    pa.types.is_floating(node.schema.field(key).type) or key in node.source.kept_as_text
                ):
                    raise InputError(
                        f"{node.source.label}: the join key {key!r} was read from text as floats, so 1.1 "
                        f"would match 1.10; read it with types={{{key!r}: 'string'}}, or cast it with select"
                    )
