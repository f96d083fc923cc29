"""GraphML and GEXF. NetworkX decodes the attributes.

Its graphs are not used, since they merge edges that share an id, leave out nested graphs and defaults, and
refuse a file whose edges all differ from the default direction, which Gephi writes.
"""

from typing import Any
from xml.etree.ElementTree import Element, fromstring

from shoal.formats.extras import library
from shoal.formats.fs.input_file import InputFile
from shoal.formats.graphs.documents import Data, Document, DocumentEdge
from shoal.formats.text.decoding import Text

_DIRECTIONS = {"true": True, "1": True, "directed": True, "false": False, "0": False, "undirected": False}


def read_graphml(text: Text) -> Document:
    reader = library("networkx.readwrite.graphml", text.label).GraphMLReader()
    space = f"{{{reader.NS_GRAPHML}}}"
    root = _root(text.file, "graphml", space)
    if root.find(f".//{space}hyperedge") is not None:
        raise ValueError("it has hyperedges")
    for key in root.findall(f"{space}key"):
        key.attrib = {"attr.name": _required(key, "id"), "attr.type": "string"} | key.attrib
        key[:] = [child for child in key if child.text]
    keys, defaults = reader.find_graphml_keys(root)

    def data(element: Element, kind: str) -> Data:
        # An empty element is a missing value, which would make text of a column of numbers.
        element[:] = [
            child
            for child in element
            if child.tag != f"{space}data" or child.text or len(child) or is_text(child)
        ]
        given = {
            keys[key]["name"]: default
            for key, default in defaults.items()
            if keys[key]["for"] in (kind, "all", None)
        }
        return given | reader.decode_data_elements(keys, element)

    def is_text(element: Element) -> bool:
        return keys[element.get("key")]["type"] is str

    directed = _DIRECTIONS[_only_graph(root, space).get("edgedefault", "undirected")]
    vertices = _vertices([(element, data(element, "node")) for element in list(root.iter(f"{space}node"))])
    edges = []
    for graph in root.iter(f"{space}graph"):
        default = graph.get("edgedefault", str(directed).lower())
        for edge in graph.findall(f"{space}edge"):
            ends = _required(edge, "source"), _required(edge, "target")
            edges.append(
                DocumentEdge(
                    *ends, _DIRECTIONS[edge.get("directed", default)], _own(edge, "id") | data(edge, "edge")
                )
            )
    return Document(vertices, edges, directed)


def read_gexf(text: Text) -> Document:
    reader = library("networkx.readwrite.gexf", text.label).GEXFReader()
    space = f"{{{reader.NS_GEXF}}}"
    graph = _only_graph(_root(text.file, "gexf", space), space)
    declared: dict[str, Any] = {
        "node": {},
        "edge": {"weight": {"type": "double", "title": "weight", "mode": None}},
    }
    defaults: dict[str, Data] = {"node": {}, "edge": {}}
    for group in graph.findall(f"{space}attributes"):
        if group.get("mode") == "dynamic" and any(
            declaration.get("title", "").lower() == "weight" for declaration in group
        ):
            raise ValueError("its weights change over time; export one moment from Gephi")
        for attribute in group:
            attribute.set("title", attribute.get("title") or _required(attribute, "id"))
            if attribute.get("type") not in reader.python_type:
                attribute.set(
                    "type", {"short": "long", "byte": "long"}.get(attribute.get("type", ""), "string")
                )
        found, given = reader.find_gexf_attributes(group)
        declared[_required(group, "class")] |= found
        defaults[_required(group, "class")] |= given
    # Times are kept as text, in whichever format they are, and one that is left out is open.
    reader.timeformat, reader.python_type["time"] = "time", lambda time: time

    def data(element: Element, kind: str) -> Data:
        own = _own(element, "label", "start", "end", "timestamp", *(("id", "kind") if kind == "edge" else ()))
        weight = {name: float(value) for name, value in _own(element, "weight").items()}
        found = defaults[kind] | own | weight | reader.decode_attr_elements(declared[kind], element)
        return reader.add_viz(reader.add_spells(found, element), element)

    default = graph.get("defaultedgetype", "undirected")
    vertices = _vertices([(node, data(node, "node")) for node in graph.iter(f"{space}node")])
    edges = []
    for edge in graph.iter(f"{space}edge"):
        source, target, kind = _required(edge, "source"), _required(edge, "target"), edge.get("type", default)
        edges.append(DocumentEdge(source, target, kind == "mutual" or _DIRECTIONS[kind], data(edge, "edge")))
        if kind == "mutual" and source != target:
            edges.append(edges[-1]._replace(source=target, target=source))
    return Document(vertices, edges, default != "undirected")


def _root(file: InputFile, name: str, space: str) -> Element:
    """The document, with its own elements in `space`. Writers give any version's namespace, or none."""
    root = fromstring(file.read())
    own, _, found = root.tag.rpartition("}")
    if found != name:
        raise ValueError(f"it starts with <{found}>, not <{name}>")
    for element in root.iter():
        its, _, tag = element.tag.rpartition("}")
        if its == own:
            element.tag = space + tag
        elif its.endswith("/viz"):
            element.tag = f"{space[:-1]}/viz}}{tag}"
    return root


def _only_graph(root: Element, space: str) -> Element:
    if len(graphs := root.findall(f"{space}graph")) != 1:
        raise ValueError(f"it has {len(graphs)} graphs, not one")
    return graphs[0]


def _vertices(nodes: list[tuple[Element, Data]]) -> dict[str, Data]:
    vertices: dict[str, Data] = {}
    for node, data in nodes:
        if vertices.setdefault(name := _required(node, "id"), data) is not data:
            raise ValueError(f"two nodes have the id {name!r}")
    return vertices


def _required(element: Element, name: str) -> str:
    if not (value := element.get(name)):
        raise ValueError(f"<{element.tag.rpartition('}')[2]}> with {element.attrib} has no {name}")
    return value


def _own(element: Element, *names: str) -> Data:
    return {name: element.attrib[name] for name in names if name in element.attrib}
