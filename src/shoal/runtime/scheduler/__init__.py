"""Stateless tasks: their graph, and which of them runs when."""
