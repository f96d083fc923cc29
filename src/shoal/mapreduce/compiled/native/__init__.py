"""What is compiled around a user's function. It imports Numba, so it is imported only to compile."""
