"""Expressions and queries in DuckDB."""
