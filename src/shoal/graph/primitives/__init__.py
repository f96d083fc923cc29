"""What algorithms and the engines are written in. Only these know where a vertex lives."""
