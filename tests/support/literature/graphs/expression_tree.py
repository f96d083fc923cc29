"""Evaluates an expression tree from the leaves up, and writes it out as text."""

import random
from dataclasses import dataclass, field
from typing import NamedTuple

from literature.inputs import column

import shoal


class Operand(NamedTuple):
    side: int
    number: int
    text: str


@dataclass
class Term:
    text: str = ""
    number: int | None = None
    operands: list[Operand] = field(default_factory=list)


class Evaluate(shoal.VertexProgram[Term, Operand]):
    def initial(self, vertex):
        return Term()

    def compute(self, vertex, messages):
        term, token = vertex.value, vertex.data.token
        term.operands.extend(messages)
        if token.isdigit():
            term.number, term.text = int(token), token
        elif len(term.operands) == 2:
            left, right = sorted(term.operands)
            if token == "+":
                term.number = left.number + right.number
            elif token == "-":
                term.number = left.number - right.number
            elif token == "*":
                term.number = left.number * right.number
            else:
                raise ValueError(f"unknown operator {token!r}")
            term.text = "({} {} {})".format(left.text, token, right.text)
        if term.number is not None:
            for edge in vertex.edges:
                edge.send(Operand(edge.data.side, term.number, term.text))
        vertex.vote_to_halt()


def check(compile):
    rng = random.Random(1)
    tokens = {v: rng.choice("+-*") if v < 11 else str(rng.randint(1, 20)) for v in range(1, 22)}
    edges = [{"source": v, "target": v // 2, "side": v % 2} for v in range(2, 22)]
    graph = shoal.Graph(edges, vertices={"id": list(tokens), "token": list(tokens.values())})
    result = graph.run(Evaluate(), compile=compile)

    def text(v):
        return f"({text(2 * v)} {tokens[v]} {text(2 * v + 1)})" if v < 11 else tokens[v]

    assert column(result, "text") == {v: text(v) for v in tokens}
    assert column(result, "number") == {v: eval(text(v)) for v in tokens}
