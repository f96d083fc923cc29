"""The graph of operators behind a Table, and its rewrites."""
