"""The name and age of each user's oldest follower from another domain, after the GraphX guide."""

from literature.inputs import random_graph

import shoal


def domain(address):
    _, _, host = address.partition("@")
    return host.lower()


def introduce(follower, edge, user):
    if domain(follower.data.email) != domain(user.data.email):
        return follower.data.age, follower.data.email.split("@")[0].title()


def check(compile):
    g = random_graph(40, 90)
    hosts = ["example.org", "EXAMPLE.org", "example.com"]
    for v in g:
        g.nodes[v].update(age=20 + v * 7 % 11, email=f"user{v}@{hosts[v % 3]}")
    result = shoal.Graph(g).aggregate_messages(
        introduce, lambda a, b: a if a > b else b, message_type=tuple[int, str], compile=compile
    )
    for row in result.to_arrow().to_pylist():
        v = row.pop("id")
        others = [(g.nodes[u]["age"], f"User{u}") for u in g.pred[v] if (u % 3 == 2) != (v % 3 == 2)]
        fields = row.get("value", row)
        found = tuple(fields.values() if isinstance(fields, dict) else fields or (None, None))
        assert found == max(others, default=(None, None))
