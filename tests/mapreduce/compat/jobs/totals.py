"""Init and final hooks, with state in a class attribute and in a module beside the job."""

import sys

import tally
from mrjob.job import MRJob


class Job(MRJob):
    lines = []

    def mapper_init(self):
        yield None, ("nothing", 0)

    def mapper(self, _, line):
        self.lines.append(line)
        tally.add(line)

    def mapper_final(self):
        sys.stderr.write(f"reporter:counter:read,lines,{len(self.lines)}\n")
        for letter, count in tally.letters.items():
            yield None, (letter, count)

    def combiner_final(self):
        yield None, ("seen by a combiner", len(self.lines) + len(tally.letters))

    def reducer_init(self):
        self.sums = {}

    def reducer(self, _, counts):
        for letter, count in counts:
            self.sums[letter] = self.sums.get(letter, 0) + count

    def reducer_final(self):
        yield "letters", sorted(self.sums.items())


if __name__ == "__main__":
    Job.run()
