"""How an exception leaves a function: as a status, whose bits also say what class it is of.

Numba takes any positive status for an exception. One that its own code raised has the class number 0.
"""

import builtins
from functools import cache
from typing import Any

from numba.core import callconv, cgutils
from numba.core.cpu import CPUContext
from numba.core.imputils import builtin_registry

STATUS = callconv.int32_t
RAISED, PLACED, UNCATCHABLE, CLASS_SHIFT = 1, 2, 4, 3
#: A class's number is its position here. Users' classes are added as they are seen.
exception_classes: list[Any] = [
    None,
    *{it: None for it in vars(builtins).values() if isinstance(it, type) and issubclass(it, BaseException)},
]


def status_of(cls: type) -> Any:
    if cls not in exception_classes:
        exception_classes.append(cls)
    return STATUS(RAISED | exception_classes.index(cls) << CLASS_SHIFT)


def has_bit(builder: Any, status: Any, bit: int) -> Any:
    return builder.icmp_signed("!=", builder.and_(status, STATUS(bit)), STATUS(0))


class _Convention(callconv.CPUCallConv):
    """A builder's `leave_with_error`, if it has one, takes the place of returning the status."""

    def return_user_exc(self, builder: Any, exc: Any, exc_args: Any = None, *_: Any, **__: Any) -> None:
        self.set_static_user_exc(builder, exc, exc_args)
        self._return_errcode_raw(builder, status_of(exc))

    def return_uncatchable(self, builder: Any, error: type, message: str) -> None:
        self.set_static_user_exc(builder, error, (message,))
        self._return_errcode_raw(builder, STATUS(RAISED | UNCATCHABLE))

    def return_status_propagate(self, builder: Any, status: Any) -> None:
        builder.store(status.excinfoptr, self._get_excinfo_argument(builder.function))
        with builder.if_then(cgutils.true_bit):  # callers go on in the block that follows
            self._return_errcode_raw(builder, status.code)

    def _return_errcode_raw(self, builder: Any, code: Any) -> None:
        leave = getattr(builder, "leave_with_error", None)
        if leave is None or getattr(code, "constant", 1) <= 0:
            builder.ret(code)
        else:
            leave(code)


class _KernelConvention(_Convention):
    """Its errors have no class number, since a store that fails may be left half done."""

    return_user_exc = callconv.CPUCallConv.return_user_exc


def python_context(context: Any) -> Any:
    """Numba's context, set to check what Python checks."""
    return _derived(context, _Convention, "python")


def kernel_context(context: Any) -> Any:
    """Numba's context, set to check nothing."""
    return _derived(context, _KernelConvention, "numpy")


def _derived(context: Any, convention: type, error_model: str) -> Any:
    family = vars(context).setdefault("_by_convention", {})
    if convention not in family:
        own = context.subtarget(enable_nrt=True, enable_boundscheck=error_model == "python", fastmath=False)
        vars(own).pop("nrt", None)
        own.__class__ = _with_convention(convention)
        own.error_model = callconv.create_error_model(error_model, own)
        family[convention] = own
    return family[convention]


@cache
def _with_convention(convention: type) -> type:
    class Context(CPUContext):
        #: Numba makes it anew each time, so only a subclass can replace it.
        call_conv = property(convention)

        def get_function(self, function: Any, *others: Any, **named: Any) -> Any:
            # It is asked for at each use of an array, and Numba would load everything before it gave up.
            if isinstance(function, str) and function == "__array__":
                raise NotImplementedError
            return super().get_function(function, *others, **named)

        def cast(self, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
            if given != wanted:  # The module that has the cast may have been imported while compiling.
                self.install_registry(builtin_registry)
            return super().cast(builder, value, given, wanted)

    return Context
