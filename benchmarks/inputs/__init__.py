"""Makes the graphs, tables and text that the rows read."""
