"""The file formats of graph tools."""
