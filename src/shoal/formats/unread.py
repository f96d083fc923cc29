"""Files that are refused by name, since most of them would pass for a list of edges."""

import re

from shoal.errors import InputError
from shoal.formats.fs.input_file import InputFile

_CONTAINERS = {
    "an xz archive; unpack it, or pipe it in with xzcat": rb"\xfd7zXZ\0",
    "a zip archive, and no .xlsx workbook; unpack it, or save the sheet as CSV": rb"PK\x03\x04",
    "an .xls or encrypted workbook; save it as .xlsx, with no password": rb"\xd0\xcf\x11\xe0",
    "a tar archive; unpack it": rb"(?s).{256}\0ustar",
}
_CONTAINER_BYTES = 262
_NETWORKX = "load it with NetworkX and pass that to shoal.Graph"
_KEY = rb'\s*"[^"]*"\s*:\s*'
#: For each format, how its files start and what to do with one.
_GRAPHS = {
    "DOT": (
        rb'(?s)(\s*+(?>/\*.*?\*/|(//|#)[^\r\n]*))*+\s*(strict\s+)?(di)?graph\s*("[^"]*"|\w*)\s*\{',
        _NETWORKX,
    ),
    "XML": (rb"\s*<\?xml\s", _NETWORKX),
    "Turtle": (rb"(\s*+#[^\r\n]*+)*+\s*@(prefix\s+[\w.-]*:|base)\s*<", _NETWORKX),
    "node-link JSON": (rb'(?s)\s*\{.*?"(nodes|links|edges)"\s*:\s*\[\s*\{', _NETWORKX),
    # A single object that starts with two collections, or with one longer than the sample.
    "a JSON object of whole columns": (
        rb"(?s)(?!.*\n\s*\{)\s*\{%b[\[{][^\[\]{}]*+(\Z|[\]}]\s*,%b[\[{])" % (_KEY, _KEY),
        "load it with pandas.read_json and pass that to shoal.Graph",
    ),
    "GDF": (rb"(?i)\s*(node|edge)def>", "export it from Gephi as GEXF"),
    "printed tuples": (
        rb"\s*\[?\w*\([^(),\r\n]*+,([^()\r\n]|\([^()\r\n]*+\))*+\)(,[^\r\n]*\]|,)?[ \t]*[\r\n]",
        "write the rows as CSV, with nothing around the values",
    ),
}
#: LGL has only its name to tell it from a list with comments.
_LGL_ADVICE = "convert it with igraph.Graph.Read_Lgl(path).write_ncol(new_path)"


def refuse_container(file: InputFile) -> None:
    head = file.head(_CONTAINER_BYTES)
    for what, sign in _CONTAINERS.items():
        if re.match(sign, head):
            raise InputError(f"{file.label} is {what}")


def refuse_other_graph(label: str, ending: str, head: bytes) -> None:
    found = [(name, advice) for name, (sign, advice) in _GRAPHS.items() if re.match(sign, head)]
    if ending == "lgl":
        found = [("LGL", _LGL_ADVICE)]
    if found:
        name, advice = found[0]
        raise InputError(
            f"{label} seems to be {name}, which Shoal does not read; {advice}, or if it is a list of edges, "
            "name its format with --format"
        )
