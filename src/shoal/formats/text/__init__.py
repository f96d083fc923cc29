"""Text files: decoding, cutting into rows and fields, and inferring types."""
