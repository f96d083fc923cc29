"""Makes the machine code that a wheel ships: `python -m shoal.precompile`."""
