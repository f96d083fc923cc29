"""Features for models: similarity, ranks around a start, and embeddings."""
