"""The highest score in each course. Rows with no number, such as the header, are counted.

mrfast run examples/highest_score.py examples/data/scores.csv
"""

import mrfast


def mapper(offset, line):
    course, _, score = line.split(",")
    try:
        yield course, int(score)
    except ValueError:
        mrfast.count("rows without a score")


def reducer(course, scores):
    yield course, max(scores)


combiner = reducer
