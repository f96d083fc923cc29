"""Moving rows between partitions, and the operators that must."""
