from collections import Counter

letters = Counter()


def add(line):
    letters.update(line)
