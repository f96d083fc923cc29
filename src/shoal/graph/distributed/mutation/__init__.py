"""Programs that change a sharded graph."""
