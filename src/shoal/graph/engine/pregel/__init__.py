"""Vertex programs, which send messages and may change the graph."""
