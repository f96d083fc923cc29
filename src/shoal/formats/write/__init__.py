"""Rows and graphs to files."""
