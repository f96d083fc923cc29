"""Graphs that are distributed over the workers of a group. See "On a cluster" in docs/architecture.md."""
