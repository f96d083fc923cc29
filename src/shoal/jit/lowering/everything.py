"""Teaches Numba all that Shoal's kernels use. It is imported before anything is compiled."""

from shoal.jit.lowering import c_api, frames, intrinsics, invariants, lanes, scalars, slots, vertex_id, views  # noqa: F401
from shoal.jit.lowering.packed import addresses  # noqa: F401
