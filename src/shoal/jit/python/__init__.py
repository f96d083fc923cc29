"""Compiles users' functions so that they mean what they mean in Python.

Numba drives LLVM and lends its arrays. It does not read the functions, or choose types or operators, because
it rounds, wraps and casts where Python would not. Each operation needs a rule (see `rules`), and what has
none does not compile.
"""
