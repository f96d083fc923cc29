"""The memory budget, and arrays that may be on disk."""
