"""Sum by a bytes key."""


def mapper(_, line):
    key, amount = line.split("\t")
    yield key.encode(), int(amount)


def reducer(key, amounts):
    yield key, sum(amounts)


combiner = reducer
