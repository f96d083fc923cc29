"""An mrjob job of two steps: how many words occur once, how many twice, and so on."""

import re
from collections.abc import Iterable, Iterator

from mrjob.job import MRJob
from mrjob.step import MRStep

WORD = re.compile(r"[a-z']+")


class Spectrum(MRJob):
    def steps(self) -> list[MRStep]:
        return [
            MRStep(mapper=self.words, combiner=self.total, reducer=self.by_count),
            MRStep(reducer=self.total),
        ]

    def words(self, _: None, line: str) -> Iterator[tuple[str, int]]:
        for word in WORD.findall(line.lower()):
            yield word, 1

    def by_count(self, _: str, counts: Iterable[int]) -> Iterator[tuple[int, int]]:
        yield sum(counts), 1

    def total(self, key: object, counts: Iterable[int]) -> Iterator[tuple[object, int]]:
        yield key, sum(counts)


if __name__ == "__main__":
    Spectrum.run()
