"""Arrow arrays and columns: building, converting and storing them."""
