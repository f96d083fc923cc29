"""Three steps: tuples for keys and values, a step with no mapper, and one with only a combiner."""

from itertools import pairwise

from mrjob.job import MRJob
from mrjob.step import MRStep


class Job(MRJob):
    def steps(self):
        return [
            MRStep(mapper=self.neighbours, reducer=self.count),
            MRStep(reducer=self.best),
            MRStep(combiner=self.kinds),
        ]

    def neighbours(self, _, line):
        return [(pair, 1) for pair in pairwise(line.split())]

    def count(self, pair, ones):
        self.increment_counter("keys", type(pair).__name__)
        yield len(pair[0]), (sum(ones), pair)

    def best(self, length, counted):
        yield length, max(counted)

    def kinds(self, length, best):
        for count, pair in best:
            self.increment_counter("values", type(pair).__name__)
            yield length, {count: pair}


if __name__ == "__main__":
    Job.run()
