"""Densely connected groups of vertices."""
