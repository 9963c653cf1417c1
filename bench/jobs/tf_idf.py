"""The five documents with the highest tf-idf for each word."""

import math
from collections import Counter

TOTAL_DOCS = 300_000


def mapper(_, line):
    doc_id, _, text = line.partition("\t")
    words = text.lower().split()
    for word, n in Counter(words).items():
        yield word, (doc_id, n / len(words))


def reducer(word, postings):
    postings = list(postings)
    idf = math.log(TOTAL_DOCS / (1 + len(postings)))
    scored = [(doc_id, round(tf * idf, 4)) for doc_id, tf in postings]
    scored.sort(key=lambda posting: posting[1], reverse=True)
    yield word, scored[:5]
