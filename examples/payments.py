"""Make a week of payments with laundering rings hidden in it: python examples/payments.py payments.parquet

docs/fraud.md finds the rings. The same arguments give the same payments.
"""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import shoal

START = np.datetime64("2026-03-02T00:00:00")
HOUR, WEEK = 3600, 7 * 24 * 3600


def generate(count: int = 200_000, *, skew: float = 0.6, rings: int = 12) -> tuple[pa.Table, list[list[str]]]:
    """`count` ordinary payments and those of the rings, in order of time; and each ring's accounts.

    There is an account for every four payments. The nth busiest has a share of them in proportion to
    1 / n ** skew, so a skew of 0 makes no hubs.
    """
    random, accounts = np.random.default_rng(0), count // 4
    activity = random.permutation(np.arange(1, accounts + 1) ** -float(skew))
    payers, payees = random.choice(accounts, (2, count), p=activity / activity.sum())
    payees = np.where(payers == payees, (payees + 1) % accounts, payees)
    parts = [(payers, payees, random.lognormal(4.5, 1.5, count), random.integers(WEEK, size=count))]

    # A ring passes a large sum through three to five accounts within hours, and each takes a small cut.
    members = [row[: random.integers(3, 6)] for row in random.choice(accounts, (rings, 5), replace=False)]
    for ring in members:
        amounts = random.uniform(6000, 9900) * random.uniform(0.97, 0.995, len(ring)).cumprod()
        seconds = random.integers(WEEK - 24 * HOUR) + random.integers(60, 4 * HOUR, len(ring)).cumsum()
        parts.append((ring, np.roll(ring, -1), amounts, seconds))

    payers, payees, amounts, seconds = map(np.concatenate, zip(*parts, strict=True))
    payments = {"payer": _names(payers), "payee": _names(payees), "amount": amounts.round(2)}
    payments["time"] = (START + seconds).astype("datetime64[us]")
    return pa.table(payments).sort_by("time"), [_names(ring).to_pylist() for ring in members]


def _names(numbers: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise("AC", pc.utf8_lpad(pc.cast(numbers, pa.string()), 6, "0"), "")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    shoal.table(generate()[0]).write(sys.argv[1])
