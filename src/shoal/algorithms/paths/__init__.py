"""Paths, walks and trees."""
