"""Graphs that are spread over the members of a group. See "On a cluster" in docs/architecture.md."""
