"""A packed value as kernels pass it on: the address of its blob."""

import uuid
from functools import lru_cache
from typing import Any

from numba import types
from numba.core.datamodel import models
from numba.extending import register_model

from shoal.jit.descriptions import lowering
from shoal.jit.fingerprint import fingerprint
from shoal.jit.kinds import Leaf
from shoal.jit.lowering.extend import WORD
from shoal.jit.user_code import ReachedValues
from shoal.jit.walk import UnknownValueError


class PackedType(types.Type):
    def __init__(self, leaf: Leaf) -> None:
        self.leaf = leaf
        super().__init__(f"Packed({_digest(leaf)})")

    @property
    def key(self) -> Any:
        return self.leaf


@lru_cache(maxsize=1024)
def _digest(leaf: Leaf) -> str:
    """Code is cached under it, and that code may hold the methods of any class in the schema."""
    outlines = [schema and schema.outline for schema in (leaf.schema, leaf.unpacked_as)]
    (reach := ReachedValues()).add(outlines)
    try:
        return fingerprint(outlines, reach.outline(), leaf.role, leaf.is_read_only)
    except (UnknownValueError, ValueError):
        return uuid.uuid4().hex


register_model(PackedType)(lambda manager, packed: models.PrimitiveModel(manager, packed, WORD))


def packing() -> Any:
    """The module that generates the code for packed values. It needs the compiler, which loads slowly."""
    return lowering("packed.packing")
