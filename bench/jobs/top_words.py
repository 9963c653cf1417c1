"""The hundred most frequent words, in two steps."""

import heapq
import re

import mrfast


def get_words(_, line):
    for word in re.findall(r"[a-z]+", line.lower()):
        yield word, 1


def add_counts(word, counts):
    yield word, sum(counts)


def count_word(word, counts):
    yield None, (sum(counts), word)


def select_top_words(_, pairs):
    for count, word in heapq.nlargest(100, pairs):
        yield word, count


steps = [
    mrfast.Job(mapper=get_words, combiner=add_counts, reducer=count_word),
    mrfast.Job(reducer=select_top_words),
]
