"""Hadoop Streaming: programs as mappers and reducers, from Hadoop's own command line."""
