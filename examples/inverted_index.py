"""The files in which each word occurs.

mrfast run examples/inverted_index.py examples/data/lighthouse.txt examples/data/tide.txt
"""

import os

import mrfast


def mapper(offset, line):
    name = os.path.basename(mrfast.task().input_file)
    for word in line.lower().split():
        yield word, name


def reducer(word, names):
    yield word, sorted(set(names))
