"""An ordinary mrjob job, which both runners get unchanged."""

import re
from collections.abc import Iterable, Iterator

from mrjob.job import MRJob

WORD = re.compile(r"[a-z']+")


class WordCount(MRJob):
    def mapper(self, _: None, line: str) -> Iterator[tuple[str, int]]:
        for word in WORD.findall(line.lower()):
            yield word, 1

    def combiner(self, word: str, counts: Iterable[int]) -> Iterator[tuple[str, int]]:
        yield word, sum(counts)

    reducer = combiner


if __name__ == "__main__":
    WordCount.run()
