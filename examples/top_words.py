"""The ten most frequent words, in two steps. The first step is imported from wordcount.py.

mrfast run examples/top_words.py examples/data/lighthouse.txt --param top=3
"""

import heapq

import wordcount

import mrfast


def negate_count(word, count):
    yield None, (-count, word)


def select_top_words(_, ranked):
    for negated, word in heapq.nsmallest(int(mrfast.task().params.get("top", 10)), ranked):
        yield word, -negated


steps = [wordcount, mrfast.Job(mapper=negate_count, reducer=select_top_words)]
