"""The superstep loop, and the runners that carry out each model of program."""
