"""Parquet, ORC and Arrow files, and tables that are folders of them."""
