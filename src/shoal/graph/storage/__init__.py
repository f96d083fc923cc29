"""A graph in memory or on disk: its edges and columns, the structures built from them, and its saved form."""
