"""Numba's half of `jit.packed`."""
