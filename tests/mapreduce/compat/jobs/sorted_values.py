"""Values are sorted as JSON text, in which 10 is before 9."""

from mrjob.job import MRJob


class Job(MRJob):
    SORT_VALUES = True

    def mapper(self, _, line):
        for word in line.split()[:2]:
            yield word[0], len(line)
            yield word[0], word
            yield word[0], [len(word), None]

    def reducer(self, letter, values):
        yield letter, list(values)


if __name__ == "__main__":
    Job.run()
