"""Sum by a (str, int) key."""


def mapper(_, line):
    name, number, amount = line.split("\t")
    yield (name, int(number)), int(amount)


def reducer(key, amounts):
    yield key, sum(amounts)


combiner = reducer
