"""Plain, sequential answers for `components` with `unique`, `apart` and `previous`.

Each starts from SciPy's components, and loops in Python over only those that the option can affect.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.harness import references
from benchmarks.inputs import linkage
from benchmarks.inputs.edges import Edges


@references.kept
def with_unique(edges: Edges) -> pa.Table:
    return _best_links(edges, pq.read_table(linkage.records(edges)).rename_columns({"dataset": "token"}))


@references.kept
def with_apart(edges: Edges) -> pa.Table:
    pairs = pq.read_table(linkage.apart(edges))
    holders = [pa.table({"id": ids, "token": np.arange(len(pairs))}) for ids in pairs.columns]
    return _best_links(edges, pa.concat_tables(holders))


@references.kept
def with_previous(edges: Edges) -> pa.Table:
    plain = _plain(edges)
    old = pq.read_table(linkage.yesterday(edges)).rename_columns({"component": "old"})
    both = plain.join(old, "id", join_type="full outer")
    moved = both.filter(pc.not_equal(both["value"], both["old"]).fill_null(True))
    touched = pc.unique(pa.chunked_array(moved["value"].chunks + moved["old"].chunks)).drop_null()
    both = both.filter(pc.field("value").isin(touched) | pc.field("old").isin(touched)).sort_by("id")

    members, votes, parts = defaultdict(list), defaultdict(Counter), defaultdict(Counter)
    for record, cluster, label in _rows(both, "id", "value", "old"):
        members[cluster].append(record)
        if cluster and label:
            votes[cluster][label] += 1
            parts[label][cluster] += 1
    members.pop(None, None)
    old_labels, kept_labels, labels = set(both["old"].to_pylist()), set(), {}
    # The cluster with the smallest id comes first, and so wins a tie.
    for cluster, records in members.items():
        label = min(votes[cluster], key=lambda old: (-votes[cluster][old], old), default=None)
        if label is None or label in kept_labels or parts[label][cluster] < max(parts[label].values()):
            label = next(record for record in records if record not in old_labels)
        kept_labels.add(label)
        labels |= dict.fromkeys(records, label)
    return _relabelled(plain, labels)


def _best_links(edges: Edges, holders: pa.Table) -> pa.Table:
    """Take pairs by falling score, but none whose cluster would hold a `token` twice."""
    plain = _plain(edges)
    holders = holders.join(plain, "id")
    counts = holders.group_by(["value", "token"]).aggregate([([], "count_all")])
    is_broken = pc.field("value").isin(counts.filter(pc.field("count_all") > 1)["value"])
    records = plain.filter(is_broken)["id"]
    pairs = pq.read_table(edges.file, filters=pc.field("source").isin(records))
    pairs = pairs.sort_by([("score", "descending")])

    clusters, tokens = {record: [record] for record in records.to_pylist()}, defaultdict(set)
    for record, token in _rows(holders.filter(is_broken), "id", "token"):
        tokens[record].add(token)
    for source, target in _rows(pairs, "source", "target"):
        one, other = clusters[source], clusters[target]
        if one is not other and tokens[one[0]].isdisjoint(tokens[other[0]]):
            tokens[one[0]] |= tokens.pop(other[0])
            one += other
            clusters |= dict.fromkeys(other, one)
    return _relabelled(plain, {record: min(cluster) for record, cluster in clusters.items()})


def _rows(table: pa.Table, *columns: str) -> Iterator[tuple]:
    return zip(*(table[column].to_pylist() for column in columns), strict=True)


def _plain(edges: Edges) -> pa.Table:
    return references.components(edges).cast(pa.schema({"id": pa.string(), "value": pa.string()}))


def _relabelled(plain: pa.Table, labels: dict[str, str]) -> pa.Table:
    found = pa.array(labels.values()).take(pc.index_in(plain["id"], pa.array(labels.keys())))
    return plain.set_column(1, "value", pc.coalesce(found, plain["value"]))
