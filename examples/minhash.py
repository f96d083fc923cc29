"""Near-duplicate removal with MinHash and locality-sensitive hashing.

python examples/minhash.py examples/notices.csv unique.csv

The input has the columns id and text. Of each group of similar texts, the row with the smallest id is kept.
docs/deduplication.md explains the steps.
"""

import re
import sys
import zlib

import numpy as np
import pyarrow as pa

import shoal

THRESHOLD = 0.7
# Texts of similarity s share a bucket with probability 1 - (1 - s**ROWS)**BANDS: 99.98% at the threshold.
BANDS, ROWS = 32, 4
# Seeded, because every worker must hash alike.
SCALE, SHIFT, MIX = np.random.default_rng(0).integers(2**64, size=(3, BANDS, ROWS), dtype=np.uint64)


def shingles(text: str | None) -> set[str]:
    """Each run of three words. A shorter text is one run."""
    words = re.findall(r"\w+", (text or "").lower())
    return {" ".join(words[at : at + 3]) for at in range(max(1, len(words) - 2))}


def buckets_of(text: str | None) -> np.ndarray:
    hashes = np.array([zlib.crc32(shingle.encode()) for shingle in shingles(text)], np.uint64)
    signature = ((hashes[:, None, None] * SCALE + SHIFT) >> 32).min(axis=0)
    return (signature * MIX).sum(axis=1)


def bucketed(texts: pa.Table) -> pa.Table:
    """A row for each text and band."""
    buckets = np.array([buckets_of(text) for text in texts["text"].to_pylist()], np.uint64)
    return pa.table({"id": texts["id"].take(np.arange(buckets.size) // BANDS), "bucket": buckets.ravel()})


def scored(pairs: pa.Table) -> pa.Table:
    """The exact Jaccard similarity, so that a shared bucket alone removes nothing."""
    ours, theirs = (map(shingles, pairs[side].to_pylist()) for side in ("ours", "theirs"))
    scores = [len(a & b) / len(a | b) for a, b in zip(ours, theirs, strict=True)]
    return pairs.select(["source", "target"]).append_column("score", pa.array(scores, pa.float64()))


def candidates(texts: shoal.Table) -> shoal.Table:
    buckets = texts.map_partitions(bucketed)
    pairs = buckets.select("bucket", source="id").join(buckets.select("bucket", target="id"), on="bucket")
    return pairs.filter("source < target").select("source", "target").distinct()


def scored_pairs(pairs: shoal.Table, texts: shoal.Table) -> shoal.Table:
    ours, theirs = texts.select(source="id", ours="text"), texts.select(target="id", theirs="text")
    return pairs.join(ours, on="source").join(theirs, on="target").map_partitions(scored)


def deduplicate(documents: shoal.Table) -> shoal.Table:
    # Exact copies go first, as n of them would make n * n pairs.
    texts = documents.group_by("text").agg(id="min(id)").cache()
    matches = scored_pairs(candidates(texts), texts).filter(f"score >= {THRESHOLD}")
    groups = shoal.Graph(matches, vertices=texts.select("id")).components()
    return documents.join(groups.filter("id = component"), on="id", how="semi")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    deduplicate(shoal.read(sys.argv[1])).sort("id").write(sys.argv[2])
