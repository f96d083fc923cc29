"""A group has one worker on each machine. All run the same function, and exchange data in collectives.

`driver` is the driver's side, `worker` a machine's, and `communicator` what the function sees of the others.
"""
