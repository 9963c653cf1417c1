"""Sum by a datetime key."""

from datetime import datetime


def mapper(_, line):
    key, amount = line.split("\t")
    yield datetime.fromisoformat(key), int(amount)


def reducer(key, amounts):
    yield key, sum(amounts)


combiner = reducer
