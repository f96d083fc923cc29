"""Mappers, combiners and reducers as machine code, which hands to Python the records that it cannot treat."""
