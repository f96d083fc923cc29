"""The Numba types of views. `python.kernel_rules` makes them and calls their methods."""

import inspect
import re
from contextvars import ContextVar
from types import FunctionType
from typing import Any, NamedTuple

import xxhash
from numba.core.datamodel import models
from numba.extending import (
    NativeValue,
    register_model,
    unbox,
)

from shoal.jit.lowering.extend import NestedType
from shoal.jit.views import SequenceView, View

#: Gains "Class.attribute" for each attribute of a view that the code being compiled reads.
attributes_read: ContextVar[set[str] | None] = ContextVar("attributes_read", default=None)


class Compiled:
    """A method of a view that is compiled as users' code is (see `python.compiler`)."""

    def __init__(self, function: FunctionType, is_static: bool) -> None:
        self.function, self.is_static = function, is_static

    def called_by_kernel(self, *operands: Any) -> Any:
        """The `Operation`, for the types of the view and of the arguments."""
        raise NotImplementedError


class ConstantMember(NamedTuple):
    """An attribute of a view that users' code takes as a constant."""

    value: Any


class ViewType(NestedType):
    def __init__(self, cls: Any, field_types: tuple[Any, ...]) -> None:
        self.cls = cls
        self.fields = dict(zip(cls._field_names, field_types, strict=True))
        outline = repr((cls.__qualname__, [field_type.name for field_type in field_types]))
        super().__init__(f"{cls.__name__}#{xxhash.xxh3_128_hexdigest(outline.encode())}")

    @property
    def key(self) -> Any:
        return self.cls, tuple(self.fields.values())

    @property
    def label(self) -> str:
        """What a program calls it."""
        last_word = re.findall("[A-Z]?[a-z]+", self.cls.__name__)[-1].lower()
        return {"row": "data", "edges": "edges"}.get(
            last_word, "list" if isinstance(self, SequenceType) else last_word
        )

    def note_read(self, name: str) -> None:
        if (read := attributes_read.get()) is not None:
            read.add(f"{self.cls.__name__}.{name}")

    def look_up(self, name: str) -> Any:
        return inspect.getattr_static(self.cls, name, None)


class SequenceType(ViewType):
    pass


def view_type(cls: type[View], field_types: tuple[Any, ...]) -> ViewType:
    return (SequenceType if issubclass(cls, SequenceView) else ViewType)(cls, field_types)


@register_model(ViewType)
@register_model(SequenceType)
class ViewModel(models.StructModel):
    def __init__(self, manager: Any, view: ViewType) -> None:
        super().__init__(manager, view, [(f"field{name}", it) for name, it in view.fields.items()])


@unbox(ViewType)
def _unbox(view: ViewType, boxed: Any, unboxer: Any) -> Any:
    value = unboxer.context.get_value_type(view)(None)
    for position, (name, field_type) in enumerate(view.fields.items()):
        field = unboxer.pyapi.object_getattr_string(boxed, name)
        value = unboxer.builder.insert_value(value, unboxer.unbox(field_type, field).value, position)
        unboxer.pyapi.decref(field)
    return NativeValue(value)
