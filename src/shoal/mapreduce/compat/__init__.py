"""Jobs that were written for other tools."""
