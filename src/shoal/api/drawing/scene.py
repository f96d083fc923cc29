"""A picture in DOT, with every position fixed.

Graphviz first lays out a box for each vertex, large enough for its circle and its label, so that no two
overlap. The scene then has the circle and the label inside each box, the legend to the right, and the caption
below. Lengths are in points, and y grows upwards.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shoal.api.drawing import graphviz
from shoal.api.drawing.graphviz import literal

#: More parallel edges than this become one thick line.
MOST_PARALLEL = 3
_INCH = 72
_LINE_HEIGHT = 12
_FONT = 'fontname="Helvetica,Arial,sans-serif" fontsize=10 fontcolor="#222222"'


class Mark(NamedTuple):
    """A vertex, or a row of the legend. A row with no colour has no circle."""

    color: str | None
    diameter: float
    lines: list[str]


class Legend(NamedTuple):
    title: str
    rows: list[Mark]


def scene(
    marks: list[Mark], edge_counts: np.ndarray, directed: bool, legends: list[Legend], caption: list[str]
) -> str:
    boxes = _lay_out(marks, edge_counts)
    # A wide picture is shown smaller, and its caption must stay readable.
    caption_size = max(10, np.ptp(boxes[:, 0]) / 60) if marks else 10
    # Edges fade where there are many for each vertex, or they would merge into one blot.
    lines_per_vertex = np.minimum(edge_counts, MOST_PARALLEL).sum() / max(len(marks), 1)
    opacity = round(np.clip(800 / max(lines_per_vertex, 1), 14, 160))
    statements = [
        'graph [bgcolor=white pad="0.4,0.2" outputorder=edgesfirst]',
        "graph [splines=line notranslate=true nodesep=0.2]",
        f"graph [{_FONT} fontsize={caption_size:.0f} label={_label(caption)}]",
        f'node [{_FONT} shape=plain color="#00000055" penwidth=0.6]',
        f'edge [color="#7d8792{opacity:02x}" arrowsize=0.6 dir={"forward" if directed else "none"}]',
    ]
    for vertex, (mark, (x, y, _, _)) in enumerate(zip(marks, boxes, strict=True)):
        height = _LINE_HEIGHT * len(mark.lines)
        statements.append(_circle(f"v{vertex}", mark, x, y + height / 2))
        if mark.lines:
            statements.append(_text(f"label{vertex}", _label(mark.lines), x, y - mark.diameter / 2 - 1))
    for source, target in np.argwhere(edge_counts):
        edge, count = f"v{source} -> v{target}", edge_counts[source, target]
        statements += [edge] * count if count <= MOST_PARALLEL else [f"{edge} [penwidth=2.5]"]
    if marks:
        right, top = (boxes[:, :2] + boxes[:, 2:] / 2).max(axis=0)
        statements += _legends(legends, right + 40, top)
    return _graph("digraph", statements)


def _lay_out(marks: list[Mark], edge_counts: np.ndarray) -> np.ndarray:
    """The x, y, width and height of each vertex's box."""
    statements = ['graph [overlap=vpsc sep="+3" pack=14 start=1]']
    statements.append(f"node [{_FONT} shape=box margin=0]")
    for vertex, mark in enumerate(marks):
        # Graphviz draws loops to the right of their vertex.
        loops = min(edge_counts[vertex, vertex], MOST_PARALLEL)
        width, height = mark.diameter + 30 * loops, mark.diameter + _LINE_HEIGHT * len(mark.lines)
        size = f"width={width / _INCH:.3f} height={height / _INCH:.3f}"
        statements.append(f"{vertex} [{size} label={_label(mark.lines)}]")
    is_joined = edge_counts + edge_counts.T > 0
    degrees = is_joined.sum(axis=0)
    for one, other in np.argwhere(np.triu(is_joined, 1)):
        # A vertex with many neighbours needs a wider ring for them.
        fewer, more = sorted(degrees[[one, other]])
        statements.append(f"{one} -- {other} [len={0.6 + 0.14 * np.sqrt(fewer + more) + 0.05 * fewer:.2f}]")
    rows = map(bytes.split, graphviz.run(_graph("graph", statements), "neato", "plain").splitlines())
    boxes = {int(row[1]): [*map(float, row[2:6])] for row in rows if row[:1] == [b"node"]}
    return _INCH * np.array([boxes[vertex] for vertex in range(len(marks))]).reshape(-1, 4)


def _legends(legends: list[Legend], left: float, y: float) -> Iterator[str]:
    for number, (title, rows) in enumerate(legends):
        yield _text_from(f"legend{number}", title, left, y, tag="b")
        widest = max(row.diameter for row in rows)
        y -= _LINE_HEIGHT
        for position, row in enumerate(rows):
            name, height = f"legend{number}_{position}", max(row.diameter, _LINE_HEIGHT) + 4
            if row.color:
                yield _circle(f"{name}_mark", row, left + widest / 2, y - height / 2)
            yield _text_from(name, row.lines[0], left + widest + 6, y - height / 2)
            y -= height
        y -= 2 * _LINE_HEIGHT


def _circle(name: str, mark: Mark, x: float, y: float) -> str:
    look = f'shape=circle style=filled fixedsize=true label="" fillcolor="{mark.color}"'
    return f'{name} [{look} width={mark.diameter / _INCH:.3f} pos="{x:.1f},{y:.1f}"]'


def _text(name: str, label: str, x: float, y: float) -> str:
    return f'{name} [label={label} pos="{x:.1f},{y:.1f}"]'


def _text_from(name: str, text: str, left: float, y: float, tag: str = "font") -> str:
    """Graphviz places a node by its centre, so text that starts at `left` needs a cell of a known width."""
    width = 10 + sum(7 if letter.isascii() and not letter.isupper() else 10 for letter in text)
    cell = f'<td align="left" width="{width}"><{tag}>{literal(text) or " "}</{tag}></td>'
    return _text(
        name,
        f'<<table border="0" cellpadding="0" cellspacing="0"><tr>{cell}</tr></table>>',
        left + width / 2,
        y,
    )


def _label(lines: list[str]) -> str:
    return f"<{'<br/>'.join(literal(line) or ' ' for line in lines)}>" if lines else '""'


def _graph(kind: str, statements: list[str]) -> str:
    return "\n".join([f'{kind} "Graph" {{', *statements, "}"])
