"""From users' ids to indexes and back."""
