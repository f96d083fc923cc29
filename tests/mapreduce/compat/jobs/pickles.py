"""Objects of the job's own class between tasks, and a protocol that a method chooses."""

from dataclasses import dataclass

from mrjob import protocol
from mrjob.job import MRJob


@dataclass
class Span:
    least: int
    most: int


class Job(MRJob):
    INPUT_PROTOCOL = protocol.BytesValueProtocol
    INTERNAL_PROTOCOL = protocol.PickleProtocol

    def output_protocol(self):
        return protocol.ReprProtocol()

    def mapper(self, _, line):
        yield (line[:1], len(line) % 2), Span(len(line), len(line))

    def combiner(self, key, spans):
        spans = list(spans)
        yield key, Span(min(it.least for it in spans), max(it.most for it in spans))

    def reducer(self, key, spans):
        [(_, span)] = self.combiner(key, spans)
        yield key, (span.least, span.most)


if __name__ == "__main__":
    Job.run()
