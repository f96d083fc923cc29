"""Scores that rank the vertices."""
