"""Count the keys that have each total."""

import mrfast


def parse_amount(_, line):
    key, amount = line.split("\t")
    yield key, int(amount)


def emit_total(_, total):
    yield total, 1


def sum_values(key, numbers):
    yield key, sum(numbers)


steps = [
    mrfast.Job(mapper=parse_amount, combiner=sum_values, reducer=sum_values),
    mrfast.Job(mapper=emit_total, combiner=sum_values, reducer=sum_values),
]
