"""What `Graph.draw` returns."""

import os
import re
from base64 import b64encode

from shoal.api.drawing import graphviz
from shoal.errors import InputError
from shoal.formats.fs.apart import check_apart
from shoal.formats.fs.commit import writing_file
from shoal.formats.fs.paths import PathName


class Picture:
    """A drawing of a graph, which `Graph.draw` returns.

    A notebook shows it when it is the last value of a cell. Elsewhere, `save` writes it to a file. It keeps
    no reference to the graph, so it stays usable after the Engine closes.

    Examples
    --------
    >>> shoal.Graph([("a", "b"), ("b", "c")]).draw()
    <Picture: 3 vertices and 2 edges>
    """

    def __init__(self, dot: str, summary: str, read_from: frozenset[str]) -> None:
        self._dot, self._summary, self._read_from = dot, summary, read_from

    def save(self, path: PathName) -> None:
        """Write the picture as SVG, PNG or PDF.

        The file is replaced atomically. SVG keeps the labels as text, for the viewer's fonts to show. PNG
        and PDF use the fonts of this machine.

        Parameters
        ----------
        path : str or path
            A local path or an `s3://` URL that ends with `.svg`, `.png` or `.pdf`.

        Raises
        ------
        InputError
            If the name has another ending, or if the file is an input of the picture.

        Examples
        --------
        >>> shoal.Graph([("a", "b")]).draw().save("pair.svg")
        >>> from pathlib import Path
        >>> "<svg" in Path("pair.svg").read_text()
        True
        """
        format = picture_format(path)
        check_apart(path, self._read_from)
        content = self._render(format)
        with writing_file(path) as file:
            file.write(content)

    def __repr__(self) -> str:
        return f"<Picture: {self._summary}>"

    def _repr_html_(self) -> str:
        # JupyterLab shrinks an image in HTML to the cell's width, but cuts off a bare SVG.
        source = f"data:image/svg+xml;base64,{b64encode(self._render('svg')).decode()}"
        return f'<img src="{source}" alt="A graph: {self._summary}" style="max-width: 100%">'

    def _repr_svg_(self) -> str:
        return self._render("svg").decode()

    def _render(self, format: str) -> bytes:
        # Twice the usual resolution keeps small labels sharp. The layout "nop" keeps the given positions.
        dot = self._dot.removesuffix("}") + "dpi=192 }" if format == "png" else self._dot
        content = graphviz.run(dot, "nop", format)
        # A browser would show these names of Graphviz's nodes as tooltips.
        return re.sub(rb"<title>.*</title>\n|<!--[^>]*-->\n", b"", content) if format == "svg" else content


def picture_format(path: PathName) -> str:
    name = os.fsdecode(path)
    ending = os.path.splitext(name)[1].lower()
    if ending not in (".svg", ".png", ".pdf"):
        raise InputError(f"cannot write {name}: a picture's name must end with .svg, .png or .pdf")
    return ending[1:]
