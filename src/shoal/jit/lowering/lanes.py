"""The native versions of the functions in `jit.lanes`. LLVM splits a vector to fit the processor."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core.datamodel import models
from numba.extending import register_model

from shoal.jit import lanes
from shoal.jit.lowering.extend import lowered


class LanesType(types.Type):
    def __init__(self, count: int) -> None:
        super().__init__(f"lanes({count})")
        self.count, self.vector = count, ir.VectorType(ir.DoubleType(), count)


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, front_type: Any) -> None:
        super().__init__(manager, front_type, front_type.vector)


_LANES = LanesType(lanes.LANES)
_LANES_OF = {types.float32: _LANES, types.float64: LanesType(lanes.DOUBLE_LANES)}


def _all(value: float) -> Any:
    return _LANES.vector([value] * lanes.LANES)


def _line_at(context: Any, builder: Any, items: Any, arguments: Any) -> Any:
    """`arguments` start with the array and the position."""
    data = context.make_array(items)(context, builder, arguments[0]).data
    stored = ir.VectorType(context.get_data_type(items.dtype), _LANES_OF[items.dtype].count)
    return builder.bitcast(builder.gep(data, [arguments[1]]), stored.as_pointer())


@lowered(lanes.zero_lanes)
def _zero_lanes(typing: Any) -> Any:
    return _LANES(), lambda *_: _all(0.0)


@lowered(lanes.sign_lanes)
def _sign_lanes(typing: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        low = builder.trunc(arguments[0], ir.IntType(lanes.LANES))
        flags = builder.bitcast(low, ir.VectorType(ir.IntType(1), lanes.LANES))
        return builder.select(flags, _all(1.0), _all(-1.0))

    return _LANES(types.uint64), generate


@lowered(lanes.load_lanes)
def _load_lanes(typing: Any, items: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fpext(
            builder.load(_line_at(context, builder, items, arguments), align=4), signature.return_type.vector
        )

    return _LANES_OF[items.dtype](items, types.intp), generate


@lowered(lanes.store_lanes)
def _store_lanes(typing: Any, items: Any, position: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        line = _line_at(context, builder, items, arguments)
        builder.store(builder.fptrunc(arguments[2], line.type.pointee), line, align=4)

    return types.void(items, types.intp, _LANES_OF[items.dtype]), generate


@lowered(lanes.add_scaled)
def _add_scaled(typing: Any, total: Any, factor: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lane = ir.IntType(32)
        first = builder.insert_element(total.vector(None), arguments[1], lane(0))
        factors = builder.shuffle_vector(first, first, ir.VectorType(lane, total.count)(None))
        return builder.fadd(arguments[0], builder.fmul(factors, arguments[2]))

    return total(total, types.float64, total), generate


@lowered(lanes.sum_of_squares)
def _sum_of_squares(typing: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, lane = builder.fmul(arguments[0], arguments[0]), ir.IntType(32)
        for distance in (8, 4, 2, 1):
            partners = ir.VectorType(lane, lanes.LANES)([place ^ distance for place in range(lanes.LANES)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, partners))
        return builder.extract_element(sums, lane(0))

    return types.float64(_LANES), generate
