"""Sum by a Decimal key."""

from decimal import Decimal


def mapper(_, line):
    key, amount = line.split("\t")
    yield Decimal(key), int(amount)


def reducer(key, amounts):
    yield key, sum(amounts)


combiner = reducer
