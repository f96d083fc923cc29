"""Python objects into blocks, and out of them again, with no Python code for each."""
