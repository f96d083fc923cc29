"""Values of any length: strings, None, enums, dataclasses, and lists, tuples, sets and dicts of them.

Compiled code keeps such a value *packed* in a blob, which is immutable and can be moved as it is. A slot
holds only the blob's address, so kernels deliver and sort these values as they do numbers.
"""
