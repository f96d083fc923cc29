"""A binary heap of vertices, whose priorities may fall while they wait."""

from typing import Any, NamedTuple

from shoal.jit.indexes import LocalIndexes
from shoal.jit.kernel import inline


class Heap(NamedTuple):
    """The vertices that wait, lowest priority first, and the place of each among them."""

    vertices: LocalIndexes
    places: LocalIndexes


@inline
def rise(heap: Heap, priorities: Any, vertex: int, place: int) -> None:
    vertices, places = heap
    while place and priorities[vertices[(place - 1) // 2]] > priorities[vertex]:
        vertices[place] = vertices[(place - 1) // 2]
        places[vertices[place]], place = place, (place - 1) // 2
    vertices[place], places[vertex] = vertex, place


@inline
def pop(heap: Heap, priorities: Any, last: int) -> int:
    """Take the top off a heap of `last + 1`. The hole sinks to a leaf, where the last vertex goes in."""
    (vertices, places), top, place = heap, heap.vertices[0], 0
    while 2 * place + 1 < last:
        child = 2 * place + 1
        child += child + 1 < last and priorities[vertices[child + 1]] < priorities[vertices[child]]
        vertices[place] = vertices[child]
        places[vertices[place]], place = place, child
    rise(heap, priorities, vertices[last], place)
    return top
