"""A group has one worker on each machine. All run the same function, and exchange data in collectives.

`driver` and `calls` are the driver's side, and `worker` is a machine's. `communicator` is what the function
sees of the others, and `exchange` has the messages beneath it.
"""
