"""For each word, the conditional probability of each frequent next word."""

import re
from collections import defaultdict

WORD_RE = re.compile(r"[\w']+")


def mapper(_, line):
    words = [w.lower() for w in WORD_RE.findall(line)]
    for first, second in zip(words, words[1:]):
        yield first, second


def reducer(word, followers):
    counts = defaultdict(int)
    for follower in followers:
        counts[follower] += 1
    total = sum(counts.values())
    for follower, n in sorted(counts.items()):
        if n >= 3:
            yield (word, follower), round(n / total, 5)
