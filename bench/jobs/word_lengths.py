"""Totals of lines, words and characters, and the longest word of each line as a histogram."""


def mapper(_, line):
    words = line.split()
    yield "lines", 1
    yield "words", len(words)
    yield "chars", len(line)
    longest = 0
    for word in words:
        if len(word) > longest:
            longest = len(word)
    yield "longest " + str(longest), 1


def reducer(key, values):
    yield key, sum(values)
