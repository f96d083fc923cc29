"""Keys and values that Python and JSON tell apart differently, and a list that changes once yielded."""

from enum import IntEnum

from mrjob.job import MRJob

Level = IntEnum("Level", "LOW")
ODD = [1, True, "1", Level.LOW, None, float("nan"), -0.0, 10**30, (1, 2), [1, 2], {1: 2}, {"1": 2}]
ODD += ["\ud83d\ude00", "\U0001f600", "a\tb\n", "é", "", 0.1]


class Job(MRJob):
    def mapper(self, _, line):
        reused = []
        for at, key in enumerate(ODD):
            reused[:] = [at]
            yield key, ODD[(at + len(line)) % len(ODD)]
            yield key, reused

    def reducer(self, key, values):
        yield ascii([key, len(key) if isinstance(key, str) else 0]), [repr(value) for value in values]


if __name__ == "__main__":
    Job.run()
