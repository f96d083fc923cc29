"""The lazy table that every model reads and returns."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from shoal.dataflow import arguments
from shoal.dataflow.habits import NotASequence
from shoal.dataflow.plan.nodes import Node, Scan, postorder
from shoal.errors import InputError
from shoal.formats.fs.apart import check_apart
from shoal.formats.fs.paths import PathName, absolute
from shoal.formats.source import MemorySource, Source
from shoal.formats.write.encoders import DELIMITERS
from shoal.formats.write.writers import Output
from shoal.runtime.engine import current_engine
from shoal.runtime.lazy import LazyModule, cached_property
from shoal.runtime.monitor.watching import watched

if TYPE_CHECKING:
    from shoal.dataflow import preview, sources
    from shoal.dataflow.execution.job import QueryJob
    from shoal.dataflow.plan import operators, relational, reshaping, sampling
    from shoal.dataflow.sql import numerals
    from shoal.runtime.scheduler.futures import Future
else:
    # A table that is only read or written needs no operator.
    operators = LazyModule("shoal.dataflow.plan.operators")
    relational = LazyModule("shoal.dataflow.plan.relational")
    reshaping = LazyModule("shoal.dataflow.plan.reshaping")
    sampling = LazyModule("shoal.dataflow.plan.sampling")
    preview = LazyModule("shoal.dataflow.preview")
    sources = LazyModule("shoal.dataflow.sources")
    numerals = LazyModule("shoal.dataflow.sql.numerals")


class Table(NotASequence):
    """Rows with named columns, made by `shoal.read` or `shoal.table`.

    Operators return a new Table and compute nothing. The work is done each time that rows are asked
    for, as by `head`, `count`, `to_pandas` or `write`. `len(table)` is `table.count()`, and a Table is
    true even if it has no rows.

    Where a column or an expression is taken, a column's exact name means that column, and any other
    text is DuckDB SQL, in which odd names need double quotes. Expressions are code, so do not build
    them from text that you do not trust.

    Examples
    --------
    >>> people = shoal.table({"name": ["Ash", "Birch", "Cedar"], "age": [31, 58, 24]})
    >>> people.filter("age > 30").sort("age", descending=True).head()
    name   age
    -----  ---
    Birch   58
    Ash     31
    (2 rows)
    """

    def __init__(self, node: Node) -> None:
        if not isinstance(node, Node):
            raise InputError("make a Table with shoal.table(...) or shoal.read(...)")
        self._given = node

    @cached_property
    def _node(self) -> Node:
        """Found late, so that a chain of unions looks for codes only once."""
        given = self._given
        if len(given.inputs) > 1 and isinstance(given, relational.Union):
            return numerals.with_codes_of_all_inputs(given)
        return given

    @property
    def columns(self) -> list[str]:
        """The names of the columns, as a list.

        After `map_partitions` with no schema, finding them runs the function.

        Examples
        --------
        >>> people = shoal.table({"name": ["Ash", "Birch", "Cedar"], "age": [31, 58, 24]})
        >>> people.columns
        ['name', 'age']
        """
        if self._node.known:
            return list(self._node.columns)
        with self._job() as job:
            return list(job.plan.columns)

    @property
    def schema(self) -> pa.Schema:
        """The names and types of the columns, as an Arrow schema.

        Finding the types of a text file reads it once. No query runs, except for a `map_partitions` with no
        schema.

        Examples
        --------
        >>> people = shoal.table({"name": ["Ash", "Birch", "Cedar"], "age": [31, 58, 24]})
        >>> people.schema
        name: string
        age: int64
        """
        if isinstance(self._node, Scan):
            return self._node.source.schema
        if self._node.known:
            return self._node.output_schema
        with self._job() as job:
            return job.plan.output_schema

    @watched()
    def count(self) -> int:
        """Count the rows.

        Parquet files, tables in memory and the answers of graph algorithms know their count. Any other
        table is computed, with only the columns that the count needs.

        Returns
        -------
        int
            The number of rows, which `len(table)` gives too.

        Examples
        --------
        >>> people = shoal.table({"name": ["Ash", "Birch", "Cedar"], "age": [31, 58, 24]})
        >>> people.filter("age > 30").count()
        2
        """
        if isinstance(self._node, Scan) and (known := self._node.source.count_rows()) is not None:
            return known
        return int(self.group_by().agg(rows="count(*)").to_arrow()["rows"][0].as_py())

    def __len__(self) -> int:
        return self.count()

    @watched()
    def head(self, n: int = 10) -> Table:
        """Compute the first rows now, to look at them.

        Unlike `limit`, it runs at once, and its result shows all its rows in a terminal or a notebook.

        Parameters
        ----------
        n
            The most rows to give.

        Returns
        -------
        Table
            The rows, in memory.

        Raises
        ------
        InputError
            If `n` is not a whole number, 0 or more.

        Examples
        --------
        >>> people = shoal.table({"name": ["Ash", "Birch", "Cedar"], "age": [31, 58, 24]})
        >>> people.head(2)
        name   age
        -----  ---
        Ash     31
        Birch   58
        (2 rows)
        """
        return from_source(preview.head_of(self._node, arguments.whole_number(n, "n", 0, math.inf)))

    def select(self, /, *columns: str, **named: str) -> Table:
        """Keep some columns, and compute new ones.

        Parameters
        ----------
        *columns
            Names or SQL expressions. `"*"` is every column, and `"id.*"` is every field of the struct `id`.
        **named
            The name and the SQL expression of each further column.

        Returns
        -------
        Table
            These columns, with the rows in their order.

        Raises
        ------
        InputError
            If two columns would have one name, in any letter case, or an expression is not valid.

        Examples
        --------
        >>> people = shoal.table({"name": ["Ash", "Birch", "Cedar"], "age": [31, 58, 24]})
        >>> people.select("name", months="age * 12").head()
        name   months
        -----  ------
        Ash       372
        Birch     696
        Cedar     288
        (3 rows)
        """
        arguments.expressions(*columns, *named.values())
        return Table(relational.Select(self._node, columns, named))

    def with_columns(self, /, **expressions: str) -> Table:
        """Add or replace columns, and keep all others.

        A column that the table has, in any letter case, is replaced where it stands. New columns come last.
        In an expression, such a name means the column as it was.

        Parameters
        ----------
        **expressions
            The name and the SQL expression of each column.

        Returns
        -------
        Table
            The same rows, in their order.

        Raises
        ------
        InputError
            If an expression is not valid SQL over these columns. That may show only when rows are asked
            for.

        Examples
        --------
        >>> people = shoal.table({"name": ["Ash", "Birch", "Cedar"], "age": [31, 58, 24]})
        >>> people.with_columns(name="upper(name)", is_young="age < 30").head()
        name   age  is_young
        -----  ---  --------
        ASH     31  false
        BIRCH   58  false
        CEDAR   24  true
        (3 rows)
        """
        sql = arguments.expressions(*expressions.values())
        build = partial(reshaping.with_columns, expressions)
        return Table(
            reshaping.once_known(f"with columns {', '.join(expressions)}", build, self._node, sql=sql)
        )

    def rename(self, /, **new_to_old: str) -> Table:
        """Give columns other names, and keep their order.

        Parameters
        ----------
        **new_to_old
            Each new name, with the old one as its value. For an odd name, write `**{"new name": "old"}`.

        Returns
        -------
        Table
            The same rows, in their order.

        Raises
        ------
        InputError
            If an old name is not a column, or two columns would have one name, in any letter case.

        Examples
        --------
        >>> people = shoal.table({"name": ["Ash", "Birch", "Cedar"], "age": [31, 58, 24]})
        >>> people.rename(years="age").columns
        ['name', 'years']
        """
        old = arguments.names(*new_to_old.values())
        build = partial(reshaping.renamed, new_to_old)
        return Table(reshaping.once_known(f"rename {', '.join(old)}", build, self._node))

    def drop(self, *names: str) -> Table:
        """Leave out some columns.

        Parameters
        ----------
        *names
            The columns to leave out.

        Returns
        -------
        Table
            The other columns, with the rows in their order.

        Raises
        ------
        InputError
            If a name is not a column, or no column would be left.

        Examples
        --------
        >>> people = shoal.table({"name": ["Ash", "Birch", "Cedar"], "age": [31, 58, 24]})
        >>> people.drop("age").columns
        ['name']
        """
        build = partial(reshaping.without, arguments.names(*names))
        return Table(reshaping.once_known(f"drop {', '.join(names)}", build, self._node))

    def flatten(self) -> Table:
        """Spread every struct column into a column for each of its fields.

        The field `row` of `id` becomes `id_row`, in the struct's place. Structs inside structs are spread
        too, and lists stay as they are. A null struct gives a null in each of its columns.

        Returns
        -------
        Table
            The same rows, in their order.

        Raises
        ------
        InputError
            If two columns would have one name, in any letter case.

        Examples
        --------
        >>> ranks = shoal.table({"id": [{"file": "a.csv", "row": 7}], "rank": [0.5]})
        >>> ranks.flatten().head()
        id_file  id_row  rank
        -------  ------  ----
        a.csv         7   0.5
        (1 row)
        """
        return Table(reshaping.once_known("flatten", reshaping.flattened, self._node))

    def filter(self, condition: str) -> Table:
        """Keep the rows for which a condition is true.

        Parameters
        ----------
        condition
            An SQL expression. A row for which it is null is dropped.

        Returns
        -------
        Table
            Those rows.

        Raises
        ------
        InputError
            If an expression is not valid SQL over these columns. That may show only when rows are asked
            for.

        Examples
        --------
        >>> people = shoal.table({"name": ["Ash", "Birch", "Cedar"], "age": [31, 58, 24]})
        >>> people.filter("age < 40 AND name LIKE 'C%'").head()
        name   age
        -----  ---
        Cedar   24
        (1 row)
        """
        arguments.expressions(condition)
        return Table(relational.Filter(self._node, condition))

    def join(
        self,
        other: Any,
        on: str | Sequence[str] | Mapping[str, str],
        how: str = "inner",
        *,
        suffix: str | None = None,
    ) -> Table:
        """Match the rows of two tables whose keys are equal.

        A null key matches nothing. Keys of different types are compared so that no two values become one:
        the integer 7 matches the text `7`, but not `007`.

        Parameters
        ----------
        other
            A Table, or anything that `shoal.table` takes.
        on
            The name of the key, a list of names, or `{"ours": "theirs"}` where the names differ.
        how
            `"inner"`, `"left"`, `"right"`, `"full"`, `"semi"` or `"anti"`. The last two keep the rows of
            this table that have a match, or have none, and add no column.
        suffix
            Text to add to the name of each column of `other` that this table has too, except for its keys.

        Returns
        -------
        Table
            This table's columns and then the other's, with each key once, under this table's name. The rows
            have no order.

        Raises
        ------
        InputError
            If a key is not a column, the keys' types cannot be compared, or two columns would have one
            name.

        Examples
        --------
        >>> people = shoal.table({"name": ["Ash", "Birch", "Cedar"], "age": [31, 58, 24]})
        >>> later = {"name": ["Ash", "Elm"], "age": [32, 9]}
        >>> people.join(later, on="name", suffix="_later").head()
        name  age  age_later
        ----  ---  ---------
        Ash    31         32
        (1 row)
        """
        pairs = list(on.items()) if isinstance(on, Mapping) else [(key, key) for key in arguments.keys(on)]
        arguments.expressions(*(name for pair in pairs for name in pair))
        right = _node_of(other)
        if suffix is not None and how not in ("semi", "anti"):
            build = partial(reshaping.suffixed, arguments.suffix(suffix), [theirs for _, theirs in pairs])
            right = reshaping.once_known(f"add the suffix {suffix}", build, self._node, right)
        return Table(relational.Join(self._node, right, pairs, how))

    def group_by(self, *keys: str) -> Grouping:
        """Put rows with equal keys into groups, for `agg`.

        Parameters
        ----------
        *keys
            Names or SQL expressions. With none, the whole table is one group.

        Returns
        -------
        Grouping
            Its method `agg` gives a row for each group.

        Examples
        --------
        >>> people = shoal.table({"name": ["Ash", "Birch", "Cedar"], "age": [31, 58, 24]})
        >>> people.group_by().agg(oldest="max(age)").head()
        oldest
        ------
            58
        (1 row)
        """
        return Grouping(self._node, arguments.expressions(*keys))

    def sort(self, *by: str, descending: bool | Sequence[bool] = False) -> Table:
        """Order the rows, with nulls last.

        Parameters
        ----------
        *by
            Names or SQL expressions. Each later one breaks the ties of those before it.
        descending
            One flag for all keys, or one for each.

        Returns
        -------
        Table
            The same rows, in order.

        Raises
        ------
        InputError
            If there is no key, or `descending` is a list of another length.

        Examples
        --------
        >>> people = shoal.table({"name": ["Ash", "Birch", "Cedar"], "age": [31, 58, 24]})
        >>> people.sort("age").head()
        name   age
        -----  ---
        Cedar   24
        Ash     31
        Birch   58
        (3 rows)
        """
        if not by:
            raise InputError("sort needs at least one key")
        return Table(relational.Sort(self._node, arguments.expressions(*by), arguments.flags(descending, by)))

    def distinct(self) -> Table:
        """Keep one of each set of equal rows.

        Returns
        -------
        Table
            Those rows, in no order.

        Examples
        --------
        >>> shoal.table({"n": [1, 2, 1]}).distinct().count()
        2
        """
        return Table(relational.Distinct(self._node))

    def union(self, other: Any) -> Table:
        """Put the rows of two tables together, repeats included.

        Parameters
        ----------
        other
            A Table, or anything that `shoal.table` takes. Columns are matched by name.

        Returns
        -------
        Table
            The rows of both.

        Raises
        ------
        InputError
            If the tables have different columns, or no type holds a column of both.

        Examples
        --------
        >>> people = shoal.table({"name": ["Ash", "Birch", "Cedar"], "age": [31, 58, 24]})
        >>> people.union({"age": [9], "name": ["Elm"]}).count()
        4
        """
        theirs = other._given if isinstance(other, Table) else _node_of(other)
        return Table(relational.Union(self._given, theirs))

    def limit(self, count: int) -> Table:
        """Keep the first rows.

        It computes nothing yet, whereas `head` runs at once.

        Parameters
        ----------
        count
            The most rows to keep.

        Returns
        -------
        Table
            Those rows, in their order.

        Raises
        ------
        InputError
            If `count` is not a whole number, 0 or more.

        Examples
        --------
        >>> people = shoal.table({"name": ["Ash", "Birch", "Cedar"], "age": [31, 58, 24]})
        >>> people.sort("age").limit(1).to_arrow().to_pylist()
        [{'name': 'Cedar', 'age': 24}]
        """
        return Table(relational.Limit(self._node, arguments.whole_number(count, "limit", 0, math.inf)))

    def sample(self, n: int, *, seed: int = 0) -> Table:
        """Choose rows uniformly at random, without replacement.

        The choice depends on the seed and on the rows' values and types. It does not depend on their order,
        or on the number of workers or partitions. It costs about as much as `distinct`.

        Parameters
        ----------
        n
            How many rows to choose. A table with fewer gives them all.
        seed
            The same seed gives the same rows.

        Returns
        -------
        Table
            The chosen rows, in random order.

        Raises
        ------
        InputError
            If `n` or `seed` is not a whole number, 0 or more.

        Examples
        --------
        >>> numbers = shoal.table({"n": range(6)})
        >>> numbers.sample(4, seed=1).count()
        4
        """
        count = arguments.whole_number(n, "n", 0, math.inf)
        build = partial(sampling.sampled, count, arguments.whole_number(seed, "seed", 0, 2**64 - 1))
        return Table(reshaping.once_known(f"sample {count}", build, self._node))

    def cache(self) -> Table:
        """Keep the rows once they are computed, so that later uses need not compute them again.

        They are computed at their first use, and kept in scratch space or on the cluster.

        Returns
        -------
        Table
            The same rows.

        Examples
        --------
        >>> draws = shoal.table({"n": [1, 2]}).select(x="random()").cache()
        >>> draws.to_arrow() == draws.to_arrow()
        True
        """
        return Table(operators.Cache(self._node))

    def map_partitions(
        self,
        fn: Callable[..., Any],
        /,
        *others: Any,
        schema: pa.Schema | Mapping[str, Any] | None = None,
        stream: bool = False,
        cpus: int = 1,
        memory: int | str | None = None,
    ) -> Table:
        """Call a function with each partition, as an Arrow table.

        The function may be called twice for one partition, and must then give the same rows.

        Parameters
        ----------
        fn
            It returns anything that `shoal.table` takes, or None for no rows, or it yields such pieces.
        *others
            More tables. `fn` also gets the partition of the same number of each, so give all of them
            `repartition(n, by=...)` with one `n`, or `broadcast()`.
        schema
            The result's columns, as an Arrow schema or a dict of types. It lets `fn` be fused with what
            follows.
        stream
            Give `fn` readers of batches in the place of whole tables.
        cpus, memory
            What one call needs.

        Returns
        -------
        Table
            The rows that the calls return.

        Raises
        ------
        InputError
            If `fn` is not a function, or the partitions of the tables cannot be paired.

        Examples
        --------
        >>> numbers = shoal.table({"n": range(6)})
        >>> numbers.repartition(2).map_partitions(lambda rows: {"size": [len(rows)]}).head()
        size
        ----
           3
           3
        (2 rows)
        """
        if not callable(fn):
            raise InputError(f"map_partitions needs a function, not {fn!r}")
        inputs = [self._node, *map(_node_of, others)]
        return Table(
            operators.MapPartitions(
                inputs, fn, arguments.schema(schema), bool(stream), arguments.needs(cpus, memory)
            )
        )

    def pipe(
        self,
        command: str | Sequence[str | os.PathLike[str]],
        *,
        success: Sequence[int] = (0,),
        cpus: int = 1,
        memory: int | str | None = None,
    ) -> Table:
        """Run a program on each partition, with no shell.

        The program reads a line for each row, with tabs between the values.

        Parameters
        ----------
        command
            The program and its arguments, as a list or as one string.
        success
            The exit statuses that are no error.
        cpus, memory
            What one run of the program needs.

        Returns
        -------
        Table
            The lines that it prints, as the column `line`.

        Raises
        ------
        InputError
            If the command is empty, or holds a shell's marks such as `|`.

        Examples
        --------
        >>> shoal.table({"word": ["ash", "elm"]}).pipe("tr a-z A-Z").head()
        line
        ----
        ASH
        ELM
        (2 rows)
        """
        statuses = [
            arguments.whole_number(status, "an exit status", 0) for status in arguments.several(success)
        ]
        return Table(
            operators.Pipe(self._node, arguments.words(command), statuses, arguments.needs(cpus, memory))
        )

    def repartition(
        self,
        n: int | None = None,
        *,
        by: str | Sequence[str] = (),
        ranges: bool = False,
        partitioner: Callable[[pa.Table], Any] | None = None,
        sort_by: str | Sequence[str] = (),
        descending: bool | Sequence[bool] = False,
        channel: str | None = None,
    ) -> Table:
        """Cut the rows into partitions anew.

        They are even runs, unless `by` or `partitioner` says where each row goes.

        Parameters
        ----------
        n
            The number of partitions. By default the planner chooses.
        by
            Names or SQL expressions. Rows with equal keys share a partition.
        ranges
            Also put the partitions in the order of the keys.
        partitioner
            A function from an Arrow table to a partition's number for each row.
        sort_by, descending
            Sort each partition, by merging what its senders have sorted.
        channel
            `"memory"`, `"network"` or `"files"`. By default the planner chooses.

        Returns
        -------
        Table
            The same rows.

        Raises
        ------
        InputError
            If the options contradict each other, or none is given.

        Examples
        --------
        >>> numbers = shoal.table({"n": range(6)})
        >>> [len(part.result()) for part in numbers.repartition(3).partitions()]
        [2, 2, 2]
        """
        order = arguments.keys(sort_by)
        count = None if n is None else arguments.whole_number(n, "n", 1)
        how = operators.Partitioning(
            count, arguments.keys(by), ranges, partitioner, order, arguments.flags(descending, order), channel
        )
        return Table(operators.Repartition(self._node, how))

    def broadcast(self) -> Table:
        """Mark a small table to be given whole to each partition of a `join` or a `map_partitions`.

        Returns
        -------
        Table
            The same rows.

        Examples
        --------
        >>> numbers = shoal.table({"n": range(6)})
        >>> names = shoal.table({"n": [1], "name": ["one"]})
        >>> numbers.repartition(2).join(names.broadcast(), on="n").head()
        n  name
        -  ----
        1  one
        (1 row)
        """
        return Table(operators.Broadcast(self._node))

    @watched()
    def partitions(self) -> list[Future[pa.Table]]:
        """Compute the table now, and give its partitions, to pass to tasks.

        Returns
        -------
        list of Future
            A future of an Arrow table for each partition.

        Examples
        --------
        >>> numbers = shoal.table({"n": range(6)})
        >>> first, second = numbers.repartition(2).partitions()
        >>> second.result().to_pydict()
        {'n': [3, 4, 5]}
        """
        with self._job() as job:
            return job.partitions()

    @watched()
    def to_arrow(self) -> pa.Table:
        """Compute all rows, as an Arrow table.

        Returns
        -------
        pyarrow.Table
            The rows, in memory.

        Examples
        --------
        >>> people = shoal.table({"name": ["Ash", "Birch", "Cedar"], "age": [31, 58, 24]})
        >>> people.to_arrow().to_pydict()
        {'name': ['Ash', 'Birch', 'Cedar'], 'age': [31, 58, 24]}
        """
        if isinstance(self._node, Scan):
            return pa.Table.from_batches(list(self._node.source.batches()), self._node.source.schema)
        with self._job() as job:
            return pa.Table.from_batches(job.collect(list), job.plan.output_schema)

    def to_pandas(self) -> Any:
        """Compute all rows, as a pandas DataFrame.

        An integer column that holds nulls gets a nullable type, never float. A sum of integers is int64 if
        every value fits.

        Returns
        -------
        pandas.DataFrame
            The rows, in memory.

        Examples
        --------
        >>> people = shoal.table({"name": ["Ash", "Birch", "Cedar"], "age": [31, 58, 24]})
        >>> people.to_pandas()["age"].tolist()
        [31, 58, 24]
        """
        from shoal.dataflow.frames import pandas_frame

        return pandas_frame(self.to_arrow())

    def to_polars(self) -> Any:
        """Compute all rows, as a Polars DataFrame.

        UUIDs become binary. A sum of integers is int64 if every value fits.

        Returns
        -------
        polars.DataFrame
            The rows, in memory.

        Examples
        --------
        >>> people = shoal.table({"name": ["Ash", "Birch", "Cedar"], "age": [31, 58, 24]})
        >>> people.to_polars()["age"].to_list()
        [31, 58, 24]
        """
        from shoal.dataflow.frames import polars_frame

        return polars_frame(self.to_arrow())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        from shoal.dataflow.execution.streams import arrow_reader

        source = self._source()
        return arrow_reader(source.schema, source.batches)().__arrow_c_stream__(requested_schema)

    @watched()
    def write(
        self,
        path: PathName,
        *,
        format: str | None = None,
        overwrite: bool = False,
        escape_formulas: bool | None = None,
        compression: str | None = None,
        partition_by: str | Sequence[str] | None = None,
    ) -> None:
        """Write the rows to a file, or to a folder of part files.

        The output appears whole or not at all, and a file that is there already is replaced.

        Parameters
        ----------
        path
            A file or an `s3://` URL, whose ending gives the format. A trailing slash means part files.
        format
            `"parquet"`, `"csv"`, `"tsv"`, `"jsonl"`, `"arrow"` or `"xlsx"`, where the name does not show
            it.
        overwrite
            Replace a folder that is not empty.
        escape_formulas
            By default, text such as `=1+1` in CSV and TSV gets an apostrophe, so that no spreadsheet runs
            it. False writes exact text, and True escapes all that starts like a formula.
        compression
            For Parquet: `"snappy"`, which is the default, `"zstd"`, `"gzip"`, `"lz4"`, `"brotli"` or
            `"none"`.
        partition_by
            Columns whose values name Hive folders, such as `day=2024-05-01/`, below `path`.

        Raises
        ------
        InputError
            If the format is unknown, or the output is an input of the table, holds one, or lies in an input
            folder.

        Examples
        --------
        >>> people = shoal.table({"name": ["Ash", "Birch", "Cedar"], "age": [31, 58, 24]})
        >>> people.write("people.parquet")
        >>> shoal.read("people.parquet").count()
        3
        """
        check_apart(path, read_from(self))
        output = Output(
            path,
            format=format,
            overwrite=overwrite,
            escape_formulas=escape_formulas,
            compression=compression,
            partition_by=() if partition_by is None else arguments.keys(partition_by),
        )
        is_for_tasks = output.is_folder and current_engine().cluster
        plan = self._node
        # With `escape_formulas`, -0.5 as text would get an apostrophe.
        may_have_numerals = not isinstance(plan, Scan) or plan.source.numerals
        if output.format in DELIMITERS and not escape_formulas and may_have_numerals:
            plan = numerals.with_numerals_as_text(plan)
        if isinstance(plan, Scan) and (plan.source.write_where_held or not is_for_tasks):
            output.write(plan.source)
            return
        with Table(plan)._job() as job:
            job.write(output)

    def explain(self, *, format: str = "text", run: bool = False) -> str:
        """Describe the operators that compute the table, and how rows pass between them.

        Parameters
        ----------
        format
            `"text"`, or `"dot"` for Graphviz.
        run
            Run the job, and show its stages with their sizes and the planner's choices.

        Returns
        -------
        str
            The description.

        Raises
        ------
        InputError
            If the format is unknown.

        Examples
        --------
        >>> people = shoal.table({"name": ["Ash", "Birch", "Cedar"], "age": [31, 58, 24]})
        >>> print(people.filter("age > 30").explain().splitlines()[0])
        filter age > 30
        """
        from shoal.dataflow.plan.explain import explained, explained_run

        if format not in ("text", "dot"):
            raise InputError(f"format must be text or dot, not {format!r}")
        return (explained_run if run else explained)(self._node, format)

    def __repr__(self) -> str:
        if self._is_in_memory():
            return preview.as_text(self._node)
        return f"Table: {self._node.outline()}"

    def __str__(self) -> str:
        return repr(self) if self._is_in_memory() else f"{self!r}\n{preview.NOT_RUN}"

    def _repr_html_(self) -> str:
        return (
            preview.as_html(self._node) if isinstance(self._node, Scan) else preview.plan_as_html(self._node)
        )

    def _is_in_memory(self) -> bool:
        return isinstance(self._node, Scan) and isinstance(self._node.source, MemorySource)

    def _job(self) -> QueryJob:
        # DuckDB is slow to import, and a table that is only read or written does not need it.
        from shoal.dataflow.execution.job import QueryJob

        return QueryJob(self._node)

    def _source(self) -> Source:
        if isinstance(self._node, Scan) or not self._node.known:
            return as_source(self)
        return sources.PlanSource(self._node)


class Grouping:
    """The groups that `Table.group_by` returns. `agg` makes a Table of them.

    Examples
    --------
    >>> numbers = shoal.table({"n": range(6)})
    >>> numbers.group_by("n % 2").agg(size="count(*)").count()
    2
    """

    def __init__(self, node: Node, keys: Sequence[str]) -> None:
        self._node = node
        self._keys = keys

    def agg(self, /, **aggregates: str) -> Table:
        """Compute aggregates of each group.

        An aggregate that needs an order must state it, as in `first(x ORDER BY time)`.

        Parameters
        ----------
        **aggregates
            The name and the SQL of each, which may be any aggregate of DuckDB.

        Returns
        -------
        Table
            A row for each group, in no order, with its keys and then the aggregates.

        Raises
        ------
        InputError
            If an expression uses a column that is neither a key nor inside an aggregate.

        Examples
        --------
        >>> sales = shoal.table({"shop": ["a", "b", "a"], "price": [3, 5, 4]})
        >>> sales.group_by("shop").agg(sales="count(*)", total="sum(price)").sort("shop").head()
        shop  sales  total
        ----  -----  -----
        a         2      7
        b         1      5
        (2 rows)
        """
        arguments.expressions(*aggregates.values())
        return Table(relational.Select(self._node, self._keys, aggregates, groups=len(self._keys)))


def from_source(source: Source) -> Table:
    return Table(Scan(source))


def read_from(rows: Table | Source | None) -> frozenset[str]:
    """The files and folders that the rows come from."""
    if not isinstance(rows, Table):
        return rows.read_from if rows else frozenset()
    nodes = list(postorder(rows._node))
    paths = frozenset().union(*(node.read_from for node in nodes))
    for text in (text for node in nodes for text in node.expressions()):
        from shoal.dataflow.sql.expressions import paths_in

        with suppress(InputError):  # it is a column's name, or the job will refuse it
            paths |= {absolute(os.path.expanduser(path)) for path in paths_in([text])}
    return paths


def as_source(table: Table) -> Source:
    """A table's rows in the same order on every pass. A query is run now, once."""
    if isinstance(table._node, Scan):
        return table._node.source
    return sources.SpooledSource(table._node)


def job_of(table: Table) -> QueryJob:
    return table._job()


def _node_of(other: Any) -> Node:
    from shoal.dataflow.foreign import foreign_source

    return other._node if isinstance(other, Table) else Scan(foreign_source(other))
