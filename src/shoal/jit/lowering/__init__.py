"""Numba's half of `jit`: the types and the machine code behind the module of the same name there.

The other half is plain Python, so precompiled kernels and interpreted programs run without Numba.
"""
