"""Sum by an int key."""


def mapper(_, line):
    key, amount = line.split("\t")
    yield int(key), int(amount)


def reducer(key, amounts):
    yield key, sum(amounts)


combiner = reducer
