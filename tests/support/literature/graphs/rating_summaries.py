"""The count, mean and variance of each film's ratings, by Chan's merge in `aggregate_messages`."""

import random
import statistics
from dataclasses import dataclass

import pytest

import shoal


@dataclass(frozen=True)
class Moments:
    count: int
    mean: float
    squares: float = 0.0

    def __add__(self, other):
        count, gap = self.count + other.count, other.mean - self.mean
        squares = self.squares + other.squares + gap**2 * self.count * other.count / count
        return Moments(count, self.mean + gap * other.count / count, squares)


def rating_of(user, edge, film):
    if "spam" in edge.data.flags:
        return None
    try:
        stars, out_of = map(float, edge.data.rating.split("/"))
    except ValueError:
        return None
    return Moments(1, stars / out_of)


def check(compile):
    rng = random.Random(1)
    meanings = {"3/5": 0.6, "7.5/10": 0.75, "1/4": 0.25, "great": None, "4": None}
    edges = [
        {
            "source": user,
            "target": film,
            "rating": rng.choice(list(meanings)),
            "flags": rng.sample(["spam", "new", "long", "edited"], user % 3),
        }
        for user in range(30)
        for film in rng.sample(range(30, 35), 3)
    ]
    result = shoal.Graph(edges).aggregate_messages(
        rating_of, lambda a, b: a + b, message_type=Moments, default=Moments(0, 0.0), compile=compile
    )
    for row in result.to_arrow().to_pylist()[30:]:
        given = [
            meanings[e["rating"]] for e in edges if e["target"] == row["id"] and "spam" not in e["flags"]
        ]
        given = [share for share in given if share is not None]
        want = len(given), statistics.mean(given), statistics.pvariance(given)
        assert (row["count"], row["mean"], row["squares"] / row["count"]) == pytest.approx(want)
