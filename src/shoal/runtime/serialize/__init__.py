"""Functions and values as bytes."""
