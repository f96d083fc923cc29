"""Random plans against the same query written for plain DuckDB, however the rows are partitioned."""

import itertools
import random
from collections import Counter
from typing import NamedTuple

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from effort import scaled

import shoal

# Every step gives the columns k, s and v again, so that any step can follow any other.
FILTERS = ["v > 3", "k <= 4 AND v < 40", "s >= 'b'", "k = 2 OR v IS NULL", "v BETWEEN -5 AND 30", "7 > k"]
VALUES = ["v + k", "coalesce(v, 0) % 7", "length(s) * v", "sum(v) OVER (PARTITION BY k)", "unnest([v, k])"]
AGGREGATES = [
    "count(*)",
    "sum(v) % 1000",
    "max(v) - min(v)",
    "count(DISTINCT v)",
    "quantile_disc(v, 0.5)",
    "floor(avg(v))::BIGINT",
    "count(v) FILTER (v > 10) + count(*)",
    "list(v ORDER BY v)[1]",
]


class Plan(NamedTuple):
    table: shoal.Table
    name: str


class Builder:
    def __init__(self, seed, folder):
        self.random, self.folder = random.Random(seed), folder
        self.reference = duckdb.connect(config={"threads": 1})
        self.numbers, self.made = itertools.count(), []

    def note(self, table, sql):
        name = f"t{next(self.numbers)}"
        self.reference.execute(f"CREATE TABLE {name} AS {sql}")
        self.made.append(Plan(table, name))
        return self.made[-1]

    def source(self):
        choice, count = self.random.choice, self.random.choice([0, 1, 12, 40, 40, 40])
        keys = choice([[None, *range(9)], [1] * 12 + [2, 3, None]])
        rows = pa.table(
            {
                "k": pa.array([choice(keys) for _ in range(count)], choice([pa.int32(), pa.int64()])),
                "s": pa.array([choice([None, "", "a", "b", "ü", "long" * 5]) for _ in range(count)], "str"),
                "v": pa.array([choice([None, *range(-9, 50)]) for _ in range(count)], pa.int64()),
            }
        )
        self.reference.register("given", rows)
        if choice([True, False]):
            return self.note(shoal.table(rows), "FROM given")
        path = self.folder / f"{next(self.numbers)}.parquet"
        pq.write_table(rows, path, row_group_size=7)
        return self.note(shoal.read(path), "FROM given")

    def plan(self, depth):
        if self.made and self.random.random() < 0.1:
            return self.random.choice(self.made)
        if depth == 0:
            return self.source()
        steps = [self.filter, self.select, self.group, self.distinct, self.top, self.move, self.apply]
        step = self.random.choice([*steps, self.reshape, self.sample, self.join, self.join, self.union])
        return self.note(*step(*self.plan(depth - 1), depth - 1))

    def filter(self, table, name, _):
        condition = self.random.choice(FILTERS)
        return table.filter(condition), f"FROM {name} WHERE {condition}"

    def select(self, table, name, _):
        if self.random.random() < 0.3:
            return table.select("s", k="v", v="k"), f"SELECT v AS k, s, k AS v FROM {name}"
        value = self.random.choice(VALUES)
        return table.select("k", "s", v=value), f"SELECT k, s, {value} AS v FROM {name}"

    def reshape(self, table, name, _):
        value = self.random.choice(VALUES)
        ways = [
            (table.rename(k="v", v="k"), "v AS k, s, k AS v"),
            (
                table.with_columns(w=value, K="k + 1").drop("v").rename(v="w", k="K"),
                f"k + 1 AS k, s, {value} AS v",
            ),
            (table.select("s", p="{'k': k, 'q': {'v': v}}").flatten().rename(k="p_k", v="p_q_v"), "k, s, v"),
        ]
        reshaped, items = self.random.choice(ways)
        return reshaped, f"SELECT {items} FROM {name}"

    def sample(self, table, name, _):
        """The reference is the sample of the same rows in one piece, once it is known to be among them."""
        count, seed = self.random.choice([0, 5, 30]), self.random.randrange(9)
        typed = {"k": "k::BIGINT", "s": "s", "v": "v::BIGINT"}
        rows = self.reference.sql(f"SELECT k, s, v FROM {name}").to_arrow_table()
        drawn = shoal.table(rows).select(**typed).sample(count, seed=seed).to_arrow()
        self.reference.register("drawn", drawn)
        assert len(drawn) == min(count, len(rows))
        assert not self.reference.sql(f"FROM drawn EXCEPT ALL SELECT k, s, v FROM {name}").fetchall()
        return table.select(**typed).sample(count, seed=seed), "FROM drawn"

    def group(self, table, name, _):
        keys = self.random.choice([["k"], ["s"], ["k", "s"], []])
        named = {it: f"min({it})" for it in "ks" if it not in keys} | {"v": self.random.choice(AGGREGATES)}
        items = ", ".join([*keys, *(f"{value} AS {it}" for it, value in named.items())])
        return table.group_by(*keys).agg(**named), f"SELECT {items} FROM {name} GROUP BY ALL"

    def distinct(self, table, name, _):
        return table.distinct(), f"SELECT DISTINCT * FROM {name}"

    def top(self, table, name, _):
        count = self.random.choice([0, 3, 25])
        ordered, order = self.sorted(table)
        if self.random.random() < 0.5:
            ordered = ordered.select("k", "s", "v")
        return ordered.limit(count), f"FROM {name} ORDER BY {order} LIMIT {count}"

    def sorted(self, table):
        keys, down = self.random.sample("ksv", 3), self.random.choices([False, True], k=3)
        order = ", ".join(key + " DESC" * it for key, it in zip(keys, down, strict=True))
        return table.sort(*keys, descending=down), order

    def move(self, table, name, _):
        count, key = self.random.choice([1, 2, 3, 5]), self.random.choice("ksv")
        ways = [
            lambda: table.repartition(count),
            lambda: table.repartition(count, by=key),
            lambda: table.repartition(by=[key, "k + 1"]),
            lambda: table.repartition(count, by=key, ranges=True),
            lambda: table.repartition(count, by=key, sort_by="v", channel="files"),
            table.broadcast,
            table.cache,
        ]
        return self.random.choice(ways)(), f"FROM {name}"

    def apply(self, table, name, _):
        stream = self.random.random() < 0.5
        schema = {"k": pa.int64(), "s": pa.string(), "v": pa.int64()} if self.random.random() < 0.5 else None
        return table.map_partitions(lambda rows: rows, schema=schema, stream=stream), f"FROM {name}"

    def join(self, table, name, depth):
        other = self.plan(self.random.randint(0, depth))
        how = self.random.choice(["inner", "left", "right", "full", "semi", "anti"])
        on = self.random.choice([{"k": "j"}, {"k": "j", "s": "t"}, {"v": "w"}])
        right = f"(SELECT k AS j, s AS t, v AS w FROM {other.name} WHERE v % 3 = 0 OR v IS NULL)"
        theirs = other.table.filter("v % 3 = 0 OR v IS NULL").select(j="k", t="s", w="v")
        suffix = None
        if "v" not in on and how not in ("semi", "anti") and self.random.random() < 0.5:
            theirs, suffix = theirs.rename(v="w"), "_r"
        joined = table.join(theirs, on, how, suffix=suffix)
        joined = joined.rename(w="v_r") if suffix else joined
        values = {it: it for it in "ksv"}
        if how in ("right", "full"):
            values |= {ours: f"coalesce({ours}, {it})" for ours, it in on.items()}
        extra = "0" if how in ("semi", "anti") else f"coalesce({'j' if 'v' in on else 'w'}, 0)"
        condition = " AND ".join(f"{ours} = {it}" for ours, it in on.items())
        return (
            joined.select("k", "s", v=f"v + {extra}"),
            f"SELECT {values['k']} AS k, {values['s']} AS s, {values['v']} + {extra} AS v "
            f"FROM {name} {how} JOIN {right} ON {condition}",
        )

    def union(self, table, name, depth):
        other = self.plan(self.random.randint(0, depth))
        return table.union(other.table), f"FROM {name} UNION ALL BY NAME FROM {other.name}"


def check(seed, folder):
    builder = Builder(seed, folder)
    table, name = builder.plan(builder.random.randint(1, 4))
    columns = builder.random.choice(["ksv", "ksv", "v", "sk"])
    order = None
    if builder.random.random() < 0.3:
        table, order = builder.sorted(table)
    table = table.select(*columns)
    sql = f"SELECT {', '.join(columns)} FROM {name}" + (f" ORDER BY {order}" if order else "")
    arranged = list if order else Counter
    found = zip(*table.to_arrow().to_pydict().values(), strict=True)
    assert arranged(found) == arranged(builder.reference.sql(sql).fetchall()), table
    ((count,),) = builder.reference.sql(f"SELECT count(*) FROM {name}").fetchall()
    assert table.count() == count if seed % 2 else len(table.head(3)) == min(count, 3), table


def seeds(first, count):
    return range(first, first + scaled(count))


@pytest.mark.parametrize("seed", seeds(0, 25))
def test_on_one_machine(seed, tmp_path):
    check(seed, tmp_path)


@pytest.mark.parametrize("seed", seeds(10_000, 24))
def test_in_stages_of_any_size(seed, tmp_path, staged):
    staged(most_bytes=[300, 1500, 10_000, 1 << 20][seed % 4], fan_in=2 + seed % 3)
    check(seed, tmp_path)


@pytest.mark.parametrize("seed", seeds(20_000, 4))
def test_on_a_cluster(seed, tmp_path, staged, ray_cluster):
    staged(most_bytes=[600, 3000][seed % 2])
    with shoal.Engine(cluster=ray_cluster.address):
        check(seed, tmp_path)
