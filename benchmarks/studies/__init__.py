"""Measurements that are not rows of the table. Each is a command of its own."""
