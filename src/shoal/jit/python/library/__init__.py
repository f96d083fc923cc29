"""Python's standard library for compiled code, in plain Python that is compiled as users' code is.

The modules whose names end in `_rules` say which function stands for which. Importing them registers that.
"""
