"""Times the contenders of a row, checks their answers, and records the results."""
