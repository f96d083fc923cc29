"""Delimited text, and workbooks, which are read as such."""
