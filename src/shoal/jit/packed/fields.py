"""A program's attribute that is a container or a dataclass. It is unpacked once, and stays live."""

import copy
import typing
from contextlib import suppress
from typing import Any

from shoal.jit.kinds import Kind, Leaf
from shoal.jit.packed.annotations import declared_schema
from shoal.jit.packed.schemas import Form, MismatchError, Schema, as_learned, schema_of, taught
from shoal.jit.slots import SlotFamily
from shoal.jit.user_code import is_same

_UNSEEN = object()


class PackedField:
    def __init__(self, value: Any, schema: Schema) -> None:
        """Raises MismatchError if the value does not fit."""
        from shoal.jit.packed.blobs import Blobs

        self.schema, self._copy = schema, _UNSEEN
        self._slots = SlotFamily(Kind((Leaf.packed(schema, "field", is_read_only=True),)), native=True).new(1)
        self._slots.store(slice(None), {0: Blobs.of(schema, [value])})
        self.slots = self._slots.constant()

    @classmethod
    def of(cls, program: object, name: str) -> "PackedField":
        """Raises MismatchError for an attribute that cannot be packed."""
        try:
            schema = schema_of(value := getattr(program, name))
        except RecursionError:
            raise MismatchError(f"self.{name} holds itself") from None
        if schema.holds(Form.UNKNOWN) and (declared := declared_schema_of(program, name)):
            with suppress(MismatchError):  # An annotation need not be true.
                schema = taught(schema, as_learned(declared))
        return cls(value, schema)

    def following(self, value: Any) -> "PackedField":
        """For the attribute as it is now. It is packed again only if it has changed."""
        if self._copy is not _UNSEEN and is_same(value, self._copy):
            return self
        following = PackedField(value, taught(self.schema, schema_of(value)))
        if not following.schema.holds(Form.ARRAY, Form.RECORD):  # Their `==` is not that of their contents.
            following._copy = copy.deepcopy(value)
        return following


def declared_schema_of(program: object, name: str) -> Schema | None:
    with suppress(Exception):  # annotations may be anything
        return declared_schema(typing.get_type_hints(type(program))[name])
    return None
