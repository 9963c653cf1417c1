"""Sum by a date key."""

from datetime import date


def mapper(_, line):
    key, amount = line.split("\t")
    yield date.fromisoformat(key), int(amount)


def reducer(key, amounts):
    yield key, sum(amounts)


combiner = reducer
