"""One iteration of PageRank. Each page emits its links, and a fraction of its rank per link."""

import ast

DAMPING = 0.85


def mapper(_, line):
    page, rank, links = line.split("\t")
    links = ast.literal_eval(links)
    yield page, links
    for link in links:
        yield link, float(rank) / len(links)


def reducer(page, values):
    links = []
    total = 0
    for value in values:
        if isinstance(value, list):
            links = value
        else:
            total += value
    yield page, f"{1 - DAMPING + DAMPING * total:.6f}\t{links}"
