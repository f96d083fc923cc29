"""The integer types that stand for vertices, their limits, and the values that are reserved.

A *local index* addresses the arrays of one worker, and has 32 bits. A *global index* is a vertex's position
among all the sorted ids, and has 64. On one machine the two are equal.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

LocalIndex: TypeAlias = np.uint32
GlobalIndex: TypeAlias = np.int64
LocalIndexes: TypeAlias = NDArray[LocalIndex]
GlobalIndexes: TypeAlias = NDArray[GlobalIndex]

#: Adding this keeps a position unsigned, which spares a kernel the test for counting from the end.
ONE = np.uint64(1)

#: The local index of no vertex. It sorts after all others.
NO_INDEX = 2**32 - 1
#: The global index of no vertex.
NO_GLOBAL_INDEX = 2**63 - 1
#: These stand in the place of a target in a send buffer that is bound for other workers. The first marks the
#: end of a sender's messages, and the second a message for all its neighbours.
END_OF_SENDER, EVERY_NEIGHBOR = NO_INDEX, NO_INDEX - 1
#: The most that one worker can hold. Their local indexes are then all below the reserved values.
MAX_VERTICES = EVERY_NEIGHBOR
