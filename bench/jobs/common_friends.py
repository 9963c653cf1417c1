"""Pairs of people with several friends in common."""

from itertools import combinations


def mapper(_, line):
    _person, rest = line.split(":")
    friends = sorted(set(map(int, rest.strip().split(","))))
    for pair in combinations(friends, 2):
        yield pair, 1


def reducer(pair, counts):
    common = sum(counts)
    if common > 1:
        yield pair, common
