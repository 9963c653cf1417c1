"""Sum by a float key."""


def mapper(_, line):
    key, amount = line.split("\t")
    yield float(key), int(amount)


def reducer(key, amounts):
    yield key, sum(amounts)


combiner = reducer
