"""Two columns of different types as one type, with no two values becoming one.

Left alone, DuckDB compares the text "007" with the integer 7 as numbers, and large integers with floats as
floats.
"""

from shoal.dataflow.sql.syntax import literal
from shoal.errors import InputError

_INTEGERS = {sign + size for sign in ("", "U") for size in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")}
_FAMILIES = {
    **dict.fromkeys([*_INTEGERS, "HUGEINT"], "integer"),
    **dict.fromkeys(["FLOAT", "DOUBLE"], "float"),
    **dict.fromkeys(["VARCHAR", "ENUM"], "text"),
    **dict.fromkeys(["DATE", "TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"], "time"),
    "UUID": "uuid",
    '"NULL"': "null",
}


def family(kind: str) -> str:
    """A DuckDB type's family, or the type itself where it has no relatives."""
    if kind.startswith("DECIMAL(") and kind.endswith(",0)"):
        return "integer"
    return _FAMILIES.get("ENUM" if kind.startswith("ENUM(") and kind.endswith(")") else kind, kind)


def is_number(kind: str) -> bool:
    return family(kind) in ("integer", "float") or (kind.startswith("DECIMAL(") and kind.endswith(")"))


def converted(value: str, kind: str, other: str, name: str) -> str:
    """SQL for `value`, of the type `kind`, that can safely meet a value of the type `other`."""
    families = family(kind), family(other)
    if kind == other or "null" in families:
        return value
    match families:
        case ("text", "text") | ("integer", "text"):
            return f"CAST({value} AS VARCHAR)"
        case ("text", "uuid"):
            return f"CAST({value} AS UUID)"
        case ("integer", "float"):
            refusal = literal(f"column {name!r} holds an integer that no float equals; cast one side: ")
            return (
                f"CASE WHEN CAST(CAST({value} AS DOUBLE) AS HUGEINT) <> {value} "
                f"THEN error({refusal} || {value}) ELSE CAST({value} AS DOUBLE) END"
            )
        case ("text", "integer") | ("uuid", "text") | ("float", "integer"):
            return value
    if families[0] == families[1]:
        return value
    raise InputError(f"column {name!r} is {kind} in one table and {other} in the other; cast one with select")
