"""Frequent pairs of adjacent Chinese characters."""

MIN_COUNT = 5


def is_chinese(ch):
    return "\u4e00" <= ch <= "\u9fff"


def mapper(_, line):
    line = line.strip()
    for i in range(len(line) - 1):
        if is_chinese(line[i]) and is_chinese(line[i + 1]):
            yield line[i : i + 2], 1


def combiner(pair, counts):
    yield pair, sum(counts)


def reducer(pair, counts):
    total = sum(counts)
    if total >= MIN_COUNT:
        yield pair, total
