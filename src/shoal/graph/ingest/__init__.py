"""From tables of edges and vertices to a Store."""
