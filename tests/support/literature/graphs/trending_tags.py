"""The hashtags that each user's neighbours post, counted by `aggregate_messages`."""

import random
from collections import Counter

from literature.inputs import as_dict, column, random_graph

import shoal


def hashtags(author, edge, reader):
    words = author.data.post.lower().split()
    return Counter(word[1:].rstrip(".,!") for word in words if word.startswith("#")) or None


def check(compile):
    g = random_graph(30, 70)
    rng = random.Random(1)
    meanings = {"#Graphs": "graphs", "#graphs!": "graphs", "#python,": "python", "hello": None, "a#b": None}
    words = {v: rng.choices(list(meanings), k=rng.randint(0, 4)) for v in g}
    for v in g:
        g.nodes[v]["post"] = " ".join(words[v])
    result = shoal.Graph(g).aggregate_messages(
        hashtags, lambda a, b: a + b, message_type=Counter[str], compile=compile
    )
    for v, counts in column(result).items():
        tags = [meanings[word] for u in g.pred[v] for word in words[u] if meanings[word]]
        assert as_dict(counts) == {tag: tags.count(tag) for tag in tags}
