"""Text protocols, in which a tab or a line's end in a key moves the borders, and printed output."""

from mrjob.job import MRJob
from mrjob.protocol import TextProtocol


class Commas:
    def write(self, key, value):
        return f"{key},{value}".encode()

    read = None


class Job(MRJob):
    INPUT_PROTOCOL = INTERNAL_PROTOCOL = TextProtocol
    OUTPUT_PROTOCOL = Commas

    def mapper(self, line, rest):
        # mrjob may give one key to two reducers if only some of its lines have a tab.
        yield line.replace(" ", "\t", 1).replace(", ", "\t\n"), rest or ""
        if "!" in line:
            print("!\tprinted")

    def reducer(self, word, rests):
        rests = list(rests)
        if len(rests) > 5:
            self.stdout.write(b"common: ")
        yield word, rests


if __name__ == "__main__":
    Job.run()
