"""Machine code that was made when the package was built, and that runs without Numba."""
