"""PageRank as a loop: each iteration's result is the next iteration's input.

python examples/pagerank.py examples/data/links.txt
"""

import sys

import mrfast

DAMPING = 0.85
ITERATIONS = 20


def read_link(offset, line):
    source, target = line.split()
    yield source, target
    yield target, None


def initialize_rank(page, targets):
    yield page, (1.0, [target for target in targets if target is not None])


def distribute_rank(page, state):
    rank, links = state
    yield page, (0.0, links)
    for target in links:
        yield target, (rank / len(links), [])


def sum_contributions(page, contributions):
    total, links = 0.0, []
    for contribution, targets in contributions:
        total += contribution
        links += targets
    yield page, (1 - DAMPING + DAMPING * total, links)


def compute_pagerank(path):
    """Return the ranks, which average 1 if every page has an outgoing link."""
    ranks = mrfast.run(mrfast.Job(mapper=read_link, reducer=initialize_rank), path)
    for _ in range(ITERATIONS):
        with ranks as previous:
            ranks = mrfast.run(
                mrfast.Job(mapper=distribute_rank, reducer=sum_contributions), previous
            )
    return ranks


if __name__ == "__main__":
    for page, (rank, _) in compute_pagerank(sys.argv[1]):
        print(f"{page}\t{rank:.2f}")
