"""Count words.

mrfast run examples/wordcount.py examples/data/lighthouse.txt
"""


def mapper(offset, line):
    for word in line.lower().split():
        yield word, 1


def reducer(word, counts):
    yield word, sum(counts)
