"""`Graph.draw`: which part of a graph is shown, how its vertices look, and the picture itself."""
