"""Takes pairs from mappers to reducers, grouped and sorted by key, as bytes and within a budget."""
