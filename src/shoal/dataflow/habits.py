"""What users of pandas, Polars and Spark try first on a Table, and what does that job here."""

from typing import TYPE_CHECKING, NoReturn

from shoal.errors import InputError

_INSTEAD = {
    "show display take first": "head()",
    "tail last": "sort(key, descending=True).head()",
    "collect compute execute fetchall": "to_arrow(), to_pandas() or to_polars()",
    "toPandas to_df df describe iloc loc plot": "to_pandas()",
    "to_csv write_csv sink_csv": 'write("name.csv")',
    "to_parquet write_parquet sink_parquet": 'write("name.parquet")',
    "to_dict to_dicts to_pylist to_pydict iterrows iter_rows itertuples rows": "to_arrow().to_pylist()",
    "shape height num_rows": "count() and columns",
    "dtypes printSchema": "schema",
    "where query": "filter(condition)",
    "groupby groupBy value_counts agg": 'group_by(key).agg(size="count(*)")',
    "sort_values sort_by orderBy order_by nlargest top_k": "sort(key, descending=True)",
    "assign withColumn with_column": "with_columns(name=expression)",
    "withColumnRenamed": 'rename(new="old")',
    "merge": "join(other, on)",
    "drop_duplicates dropDuplicates unique": "distinct()",
    "unnest": "flatten()",
}


class UnsupportedError(InputError, TypeError):
    """A Table was used as a sequence. Other libraries expect a TypeError for that."""


class NotASequence:
    """Refuses, without running the job, what an object with a length is otherwise expected to do."""

    def __bool__(self) -> bool:
        return True

    if not TYPE_CHECKING:  # or a type checker would accept all of these

        def __iter__(self, *wanted: object) -> NoReturn:
            raise UnsupportedError(
                "a Table cannot be iterated; to_arrow().to_pylist() gives a dict for each row"
            )

        __contains__ = __iter__

        def __array__(self, *arguments: object, **options: object) -> NoReturn:
            raise UnsupportedError("a Table is not an array; to_pandas() and to_arrow() give its rows")

        def __getitem__(self, key: object) -> NoReturn:
            name = repr(key if isinstance(key, str) else "name")
            raise UnsupportedError(
                f"a Table cannot be indexed; to_arrow()[{name}] gives a column's values, "
                "and select, filter and limit give a smaller Table"
            )

        def __setitem__(self, key: object, value: object) -> NoReturn:
            raise UnsupportedError("a Table never changes; with_columns(name=expression) gives a new one")

        def __getattr__(self, name: str) -> NoReturn:
            hints = [f"; use {instead}" for names, instead in _INSTEAD.items() if name in names.split()]
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}{''.join(hints)}")
