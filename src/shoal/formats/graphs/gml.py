"""GML, through NetworkX."""

import re

from shoal.formats.extras import library
from shoal.formats.graphs.documents import Document, DocumentEdge, whole_text
from shoal.formats.text.decoding import Text

_SKIPPED = r'"[^"]*"|#[^\n]*'
_GRAPH = re.compile(rf"{_SKIPPED}|\b(graph\s*\[)")
_EXPONENT = re.compile(rf"{_SKIPPED}|(?<=\s)([+-]?\d+)(?=[eE][+-]?\d)")


def read_gml(text: Text) -> Document:
    networkx = library("networkx", text.label)
    content = whole_text(text).encode("ascii", "xmlcharrefreplace").decode()
    # NetworkX refuses parallel edges unless the file announces them, and reads igraph's 1e-05 as 1.
    content = _GRAPH.sub(lambda found: f"{found[0]} multigraph 1 " if found[1] else found[0], content)
    content = _EXPONENT.sub(lambda found: f"{found[0]}.0" if found[1] else found[0], content)
    graph = networkx.parse_gml(content, label="id")
    directed = graph.is_directed()
    edges = [DocumentEdge(source, target, directed, data) for source, target, data in graph.edges(data=True)]
    return Document(dict(graph.nodes(data=True)), edges, directed, prefers_labels=True)
