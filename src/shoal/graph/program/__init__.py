"""Users' programs: their base classes, what they declare, and what they see."""
