"""The methods of Graph that turn it into a file, a picture or another library's object."""

from typing import TYPE_CHECKING, Any

from shoal.api.built_in.declaration import Family
from shoal.formats.fs.paths import PathName

if TYPE_CHECKING:
    from shoal.api.drawing.picture import Picture


class Outputs(Family):
    def save(self, path: PathName, *, overwrite: bool = False) -> None:
        """Save the graph as a folder that `read_graph` opens without building it again.

        Parameters
        ----------
        path : str or path
            A local folder or an `s3://` URL. A saved graph that is already there is replaced.
        overwrite : bool, default False
            Also replace a folder that holds other files.

        Raises
        ------
        InputError
            If the folder holds other files and `overwrite` is False, or if it holds an input of the graph.

        Examples
        --------
        >>> shoal.Graph([("a", "b"), ("b", "c")]).save("chain.shoal")
        >>> shoal.read_graph("chain.shoal")
        Graph(vertex_count=3, edge_count=2, directed=True)
        """
        self._handle.save(path, overwrite)

    def write(self, path: PathName) -> None:
        """Write the graph and its columns as GraphML or GEXF, which Gephi and Cytoscape open.

        The weights are called `weight`, and an id of several parts is written as JSON.

        Parameters
        ----------
        path : str or path
            A name that ends with `.graphml` or `.gexf`. The file is replaced atomically.

        Raises
        ------
        InputError
            If the name has another ending, the file is an input of the graph, or a text holds a control
            character that XML cannot.

        Examples
        --------
        >>> shoal.Graph([("a", "b"), ("b", "c")]).write("chain.gexf")
        >>> shoal.read_graph("chain.gexf")
        Graph(vertex_count=3, edge_count=2, directed=True)
        """
        from shoal.api import export

        export.write(self._handle, path)

    def draw(self, *, color: Any = None, size: Any = None, label: Any = None) -> "Picture":
        """Draw the graph, as a picture that shows in a notebook and can be saved.

        A picture has room for 200 vertices, and for edges between 1,000 pairs of them. A larger graph is cut
        to its most connected part, and a caption says so. That part grows from the vertex of highest degree.
        Drawing needs the extra `draw`.

        Parameters
        ----------
        color : str or Table, optional
            The name of a vertex column, or a table of `id` and one value column. Of a Result with several
            value columns, the first is used. Numbers and times get a scale, other values get distinct
            colours, and nulls are grey. Integers get distinct colours too if the column's name ends with a
            word such as `component`, `community`, `cluster`, `label` or `id`. By default, a graph with kinds
            of vertex is coloured by kind.
        size : str or Table, optional
            Numbers, given in the same way. A vertex's area grows with its value.
        label : str, Table or False, optional
            The text below each vertex, given in the same way, or False for none. By default it is the id.

        Returns
        -------
        Picture
            Its method `save` writes SVG, PNG or PDF.

        Raises
        ------
        InputError
            If a column is missing, a table has two rows for a vertex, or `size` is not given numbers.
        ShoalError
            If the extra `draw` is not installed.

        Examples
        --------
        >>> graph = shoal.Graph([("a", "b"), ("b", "c"), ("x", "y")])
        >>> picture = graph.draw(color=graph.components(), size=graph.pagerank())
        >>> picture
        <Picture: 5 vertices and 3 edges>
        >>> picture.save("graph.svg")
        """
        from shoal.api.drawing.draw import draw

        return draw(self._handle, color, size, label)

    def to_networkx(self) -> Any:
        """Copy the whole graph into NetworkX, with its columns as attributes.

        Returns
        -------
        networkx.Graph
            A DiGraph if the graph is directed, and a multigraph if it has parallel edges.

        Raises
        ------
        ShoalError
            If NetworkX is not installed.

        Examples
        --------
        >>> list(shoal.Graph([("a", "b", 2.5)]).to_networkx().edges(data=True))
        [('a', 'b', {'weight': 2.5})]
        """
        from shoal.api.interchange import to_networkx

        return to_networkx(self._handle.collect())

    def to_scipy(self) -> Any:
        """Copy the whole graph into a weighted adjacency matrix.

        Returns
        -------
        scipy.sparse.csr_array
            Its rows and columns are in order of id. The weights of parallel edges are summed.

        Raises
        ------
        ShoalError
            If SciPy is not installed.

        Examples
        --------
        >>> shoal.Graph([("a", "b", 2.0), ("a", "b", 0.5)]).to_scipy().toarray().tolist()
        [[0.0, 2.5], [0.0, 0.0]]
        """
        from shoal.api.interchange import to_scipy

        return to_scipy(self._handle.collect())
