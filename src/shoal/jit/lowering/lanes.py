"""The native versions of the functions in `jit.lanes`. LLVM splits a vector to fit the processor."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core.datamodel import models
from numba.extending import register_model

from shoal.jit import lanes
from shoal.jit.lowering.extend import lowered

_WIDE, _NARROW, _FLAGS = (
    ir.VectorType(lane, lanes.LANES) for lane in (ir.DoubleType(), ir.FloatType(), ir.IntType(1))
)


class LanesType(types.Type):
    pass


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, front_type: Any) -> None:
        super().__init__(manager, front_type, _WIDE)


_LANES = LanesType("lanes")


def _all(value: float) -> Any:
    return _WIDE([value] * lanes.LANES)


def _line_at(context: Any, builder: Any, items: Any, arguments: Any) -> Any:
    """`arguments` start with the array and the position."""
    data = context.make_array(items)(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _NARROW.as_pointer())


@lowered(lanes.zero_lanes)
def _zero_lanes(typing: Any) -> Any:
    return _LANES(), lambda *_: _all(0.0)


@lowered(lanes.sign_lanes)
def _sign_lanes(typing: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags = builder.bitcast(builder.trunc(arguments[0], ir.IntType(lanes.LANES)), _FLAGS)
        return builder.select(flags, _all(1.0), _all(-1.0))

    return _LANES(types.uint64), generate


@lowered(lanes.load_lanes)
def _load_lanes(typing: Any, items: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fpext(builder.load(_line_at(context, builder, items, arguments), align=4), _WIDE)

    return (_LANES(items, types.intp), generate) if items.dtype == types.float32 else None


@lowered(lanes.store_lanes)
def _store_lanes(typing: Any, items: Any, position: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        line = _line_at(context, builder, items, arguments)
        builder.store(builder.fptrunc(arguments[2], _NARROW), line, align=4)

    return (types.void(items, types.intp, _LANES), generate) if items.dtype == types.float32 else None


@lowered(lanes.add_scaled)
def _add_scaled(typing: Any, total: Any, factor: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lane = ir.IntType(32)
        first = builder.insert_element(_all(0.0), arguments[1], lane(0))
        factors = builder.shuffle_vector(first, first, ir.VectorType(lane, lanes.LANES)(None))
        return builder.fadd(arguments[0], builder.fmul(factors, arguments[2]))

    return _LANES(_LANES, types.float64, _LANES), generate


@lowered(lanes.sum_of_squares)
def _sum_of_squares(typing: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, lane = builder.fmul(arguments[0], arguments[0]), ir.IntType(32)
        for distance in (8, 4, 2, 1):
            partners = ir.VectorType(lane, lanes.LANES)([place ^ distance for place in range(lanes.LANES)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, partners))
        return builder.extract_element(sums, lane(0))

    return types.float64(_LANES), generate
